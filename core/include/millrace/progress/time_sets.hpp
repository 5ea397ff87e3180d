// The two collections of untyped times that progress tracking is made of. Neither remembers its
// domain: there are several for each location, and the location knows.
#pragma once

#include <millrace/progress/time_domain.hpp>
#include <millrace/support/function_ref.hpp>
#include <millrace/support/small_vec.hpp>

namespace millrace::detail {

/// The frontier of a scalar domain: one time, or none.
struct Earliest {
  Word time = ~Word{0};
  bool exists = false;

  /// Takes the earlier of the two. Without a time, `time` is the latest, so this needs no branch.
  void meet(const Earliest& other) {
    time = other.time < time ? other.time : time;
    exists |= other.exists;
  }
  bool operator==(const Earliest&) const = default;
};

/// Times of which none comes before another, in sorted order. All are of one domain, for life.
class TimeAntichain {
 public:
  [[nodiscard]] bool empty() const { return words_.empty(); }
  [[nodiscard]] std::span<const Word> words() const { return words_; }
  void clear() { words_.clear(); }
  /// Becomes what `words()` once was.
  void assign(std::span<const Word> words) { words_.assign(words); }

  /// Adds `time` unless an element is at or before it, and drops those after it.
  bool insert(const TimeDomain& domain, const Word* time) {
    if (!domain.scalar) {
      return insert_general(domain, time);
    }
    const bool earlier = empty() || *time < words_.inner();
    if (earlier) {
      words_.set_inner(*time, true);
    }
    return earlier;
  }

  [[nodiscard]] bool contains(const TimeDomain& domain, const Word* time) const;
  [[nodiscard]] bool same_as(const TimeDomain& domain, std::span<const Word> other) const;

  /// For a scalar domain.
  [[nodiscard]] Earliest earliest() const {
    return empty() ? Earliest() : Earliest{words_.inner(), true};
  }
  /// For a scalar domain. Returns whether that is a change.
  bool set(const Earliest& now) {
    const bool changes = earliest() != now;
    words_.set_inner(now.time, now.exists);
    return changes;
  }

  template <class Visit>
  void for_each(const TimeDomain& domain, Visit&& visit) const {
    for (std::size_t at = 0; at < words_.size(); at += domain.words) {
      visit(&words_[at]);
    }
  }

 private:
  bool insert_general(const TimeDomain& domain, const Word* time);

  SmallVec<Word> words_;
};

/// A short array of counts, sorted by time, with no zeros. Changes at either end cost O(1).
class CountRun {
 public:
  /// A longer one must be split. Its room, of up to four times as much, counts in 16 bits.
  static constexpr int kMostEntries = 120;
  static_assert(4 * (kMostEntries + 2) * (1 + kMaxTimeWords) <= UINT16_MAX);

  CountRun() = default;
  CountRun(CountRun&& other) noexcept { swap(other); }
  ~CountRun() {
    if (words_ != nullptr) {
      ArenaAllocator<Word>().deallocate(words_, capacity_);
    }
  }
  void swap(CountRun& other) noexcept {
    std::swap(words_, other.words_);
    std::swap(first_, other.first_);
    std::swap(end_, other.end_);
    std::swap(capacity_, other.capacity_);
  }

  [[nodiscard]] bool empty() const { return first_ == end_; }
  /// For each entry, its count and then its time.
  [[nodiscard]] std::span<const Word> words() const { return {words_ + first_, words_ + end_}; }
  void clear() { first_ = end_ = 0; }

  /// Adds `delta`, which is not zero, and returns the count before.
  std::int64_t update(const TimeDomain& domain, const Word* time, std::int64_t delta);
  std::int64_t update_scalar(Word time, std::int64_t delta);
  /// The same, if that moves no entry. Returns whether it did.
  [[gnu::always_inline]] bool update_at_end(Word time, std::int64_t delta, std::int64_t& before) {
    if (empty() || words_[end_ - 1] < time) {
      if (end_ + 2 > capacity_ || end_ - first_ >= 2 * kMostEntries) [[unlikely]] {
        return false;
      }
      words_[end_] = static_cast<Word>(delta);
      words_[end_ + 1] = time;
      end_ += 2;
      before = 0;
      return true;
    }
    const bool at_start = words_[first_ + 1] == time;
    if (!at_start && words_[end_ - 1] != time) [[unlikely]] {
      return false;
    }
    Word& count = words_[at_start ? first_ : end_ - 2];
    before = static_cast<std::int64_t>(count);
    count += static_cast<Word>(delta);
    if (count == 0) {
      (at_start ? first_ += 2 : end_ -= 2);
    }
    return true;
  }
  /// Takes that many words off its end, as a run of their own.
  CountRun split(std::size_t words);

  /// Calls `visit(time, count)` in order. Returns false as soon as that does.
  template <class Visit>
  bool for_each(const TimeDomain& domain, Visit&& visit) const {
    for (std::size_t at = first_; at < end_; at += 1 + domain.words) {
      if (!visit(&words_[at + 1], static_cast<std::int64_t>(words_[at]))) {
        return false;
      }
    }
    return true;
  }

 private:
  /// Makes room for that many words after the last entry, and may move all entries.
  void make_room(std::size_t words);
  template <class Order>
  std::int64_t update_in(Order order, const Word* time, std::int64_t delta);

  Word* words_ = nullptr;
  std::uint16_t first_ = 0;
  std::uint16_t end_ = 0;
  std::uint16_t capacity_ = 0;
};

/// A count for each time, sorted by time, with no zeros. A change costs O(log n).
///
/// The earliest counts, and mostly all, are one run. The others are runs in a search tree.
class TimeCounts {
 public:
  TimeCounts() = default;
  TimeCounts(TimeCounts&& other) noexcept
      : first_(std::move(other.first_)), later_(std::exchange(other.later_, nullptr)) {}
  ~TimeCounts() { clear(); }

  [[nodiscard]] bool empty() const { return first_.empty(); }
  /// Whether its counts and times take at least that many words.
  [[nodiscard]] bool has_words(std::size_t words) const {
    return later_ != nullptr || first_.words().size() >= words;
  }
  void clear() {
    first_.clear();
    if (later_ != nullptr) [[unlikely]] {
      drop_later();
    }
  }

  /// Adds `delta`, which is not zero, and returns the count before.
  std::int64_t update(const TimeDomain& domain, const Word* time, std::int64_t delta);
  /// The same for a scalar domain.
  [[gnu::always_inline]] std::int64_t update_scalar(Word time, std::int64_t delta) {
    if (std::int64_t before = 0; later_ == nullptr && first_.update_at_end(time, delta, before))
        [[likely]] {
      return before;
    }
    return update_among_many(time, delta);
  }

  /// For a scalar domain: the earliest time with a positive count.
  [[nodiscard]] Earliest earliest() const {
    if (empty()) {
      return {};
    }
    const Word* entry = first_.words().data();
    return static_cast<std::int64_t>(entry[0]) > 0 ? Earliest{entry[1], true} : first_positive();
  }
  /// Adds the earliest times with a positive count to `times`. Of a partial order's runs in
  /// the tree, it looks through only those that have changed.
  void add_earliest(const TimeDomain& domain, TimeAntichain& times);

  /// Calls `visit(time, count)` in order until it returns false.
  template <class Visit>
  void for_each(const TimeDomain& domain, Visit&& visit) const {
    if (first_.for_each(domain, visit) && later_ != nullptr) {
      for_each_later(domain, visit);
    }
  }

 private:
  struct Later;

  std::int64_t update_among_many(Word time, std::int64_t delta);
  [[nodiscard]] Earliest first_positive() const;
  void for_each_later(const TimeDomain& domain,
                      FunctionRef<bool(const Word*, std::int64_t)> visit) const;
  void split(const TimeDomain& domain, CountRun& run, const Word* newest);
  void drop_later();

  CountRun first_;          // Empty only if there is no count at all.
  Later* later_ = nullptr;  // It has at least one run, and none is empty.
};

}  // namespace millrace::detail
