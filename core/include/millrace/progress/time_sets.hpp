// The two collections of untyped times that progress tracking is made of. Neither remembers its
// domain: there are several for each location, and the location knows.
#pragma once

#include <millrace/containers/small_vec.hpp>
#include <millrace/progress/time_domain.hpp>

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

/// A count for each time, sorted by time, with no zeros. Changes at either end cost O(1).
class TimeCounts {
 public:
  TimeCounts() = default;
  TimeCounts(TimeCounts&& other) noexcept
      : words_(std::exchange(other.words_, nullptr)),
        first_(std::exchange(other.first_, 0)),
        end_(std::exchange(other.end_, 0)),
        capacity_(std::exchange(other.capacity_, 0)) {}
  ~TimeCounts() {
    if (words_ != nullptr) {
      ArenaAllocator<Word>().deallocate(words_, capacity_);
    }
  }

  [[nodiscard]] bool empty() const { return first_ == end_; }
  void clear() { first_ = end_ = 0; }

  /// Adds `delta`, which is not zero, and returns the count before.
  std::int64_t update(const TimeDomain& domain, const Word* time, std::int64_t delta);
  /// The same for a scalar domain.
  std::int64_t update_scalar(Word time, std::int64_t delta) {
    if (empty() || words_[end_ - 1] < time) {
      if (end_ + 2 > capacity_) [[unlikely]] {
        make_room(2);
      }
      words_[end_] = static_cast<Word>(delta);
      words_[end_ + 1] = time;
      end_ += 2;
      return 0;
    }
    const bool at_start = words_[first_ + 1] == time;
    if (!at_start && words_[end_ - 1] != time) [[unlikely]] {
      return update_scalar_anywhere(time, delta);
    }
    Word& count = words_[at_start ? first_ : end_ - 2];
    const auto before = static_cast<std::int64_t>(count);
    count += static_cast<Word>(delta);
    if (count == 0) {
      (at_start ? first_ += 2 : end_ -= 2);
    }
    return before;
  }

  /// For a scalar domain: the earliest time with a positive count.
  [[nodiscard]] Earliest earliest() const {
    for (std::uint32_t at = first_; at != end_; at += 2) {
      if (static_cast<std::int64_t>(words_[at]) > 0) [[likely]] {
        return {words_[at + 1], true};
      }
    }
    return {};
  }

  /// Calls `visit(time, count)` in order until it returns false.
  template <class Visit>
  void for_each(const TimeDomain& domain, Visit&& visit) const {
    for (std::size_t at = first_; at < end_; at += 1 + domain.words) {
      if (!visit(&words_[at + 1], static_cast<std::int64_t>(words_[at]))) {
        return;
      }
    }
  }

 private:
  /// Makes room for that many words after the last entry, and may move all entries.
  void make_room(std::size_t words);
  std::int64_t update_scalar_anywhere(Word time, std::int64_t delta);
  template <class Order>
  std::int64_t update_in(Order order, const Word* time, std::int64_t delta);

  Word* words_ = nullptr;  // For each entry, its count and then its time.
  std::uint32_t first_ = 0;
  std::uint32_t end_ = 0;
  std::uint32_t capacity_ = 0;
};

}  // namespace millrace::detail
