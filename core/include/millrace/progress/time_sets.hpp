// The two collections of untyped times that progress tracking is made of. Neither remembers its
// domain: there are several for each location, and the location knows.
#pragma once

#include <millrace/containers/arena.hpp>
#include <millrace/progress/time_domain.hpp>

namespace millrace::detail {

/// Times of which none comes before another, in sorted order.
class TimeAntichain {
 public:
  [[nodiscard]] bool empty() const { return words_.empty(); }
  [[nodiscard]] std::span<const Word> words() const { return words_; }
  void clear() { words_.clear(); }
  void swap(TimeAntichain& other) noexcept { words_.swap(other.words_); }

  /// Adds `time` unless an element is at or before it, and drops those after it.
  bool insert(const TimeDomain& domain, const Word* time) {
    if (!domain.scalar) {
      return insert_general(domain, time);
    }
    if (words_.empty()) {
      words_.push_back(*time);
      return true;
    }
    return *time < words_[0] && (words_[0] = *time, true);
  }

  [[nodiscard]] bool contains(const TimeDomain& domain, const Word* time) const;
  [[nodiscard]] bool same_as(const TimeDomain& domain, const TimeAntichain& other) const {
    if (words_.size() != other.words_.size()) {
      return false;
    }
    return domain.scalar ? empty() || words_[0] == other.words_[0] : same_general(domain, other);
  }

  /// For a scalar domain: becomes `*time`, or empty. Returns whether that is a change.
  bool set_scalar(const Word* time) {
    if (time != nullptr && !empty()) [[likely]] {
      return std::exchange(words_[0], *time) != *time;
    }
    const bool changes = time != nullptr || !empty();
    words_.assign(time, time != nullptr ? time + 1 : time);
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
  [[nodiscard]] bool same_general(const TimeDomain& domain, const TimeAntichain& other) const;

  Vec<Word> words_;
};

/// A count for each time, sorted by time, with no zeros. Changes at either end cost O(1).
class TimeCounts {
 public:
  [[nodiscard]] bool empty() const { return words_.empty(); }
  void clear() {
    words_.clear();
    first_ = 0;
  }

  /// Adds `delta`, which is not zero, and returns the count before.
  std::int64_t update(const TimeDomain& domain, const Word* time, std::int64_t delta) {
    if (domain.scalar) [[likely]] {
      const Word wanted = *time;
      if (empty() || words_.back() < wanted) {
        words_.push_back(static_cast<Word>(delta));
        words_.push_back(wanted);
        return 0;
      }
      if (words_[first_ + 1] == wanted) {
        const auto before = static_cast<std::int64_t>(words_[first_]);
        words_[first_] += static_cast<Word>(delta);
        if (words_[first_] == 0) {
          drop_first(2);
        }
        return before;
      }
    }
    return update_anywhere(domain, time, delta);
  }

  /// Calls `visit(time, count)` in order until it returns false.
  template <class Visit>
  void for_each(const TimeDomain& domain, Visit&& visit) const {
    for (std::size_t at = first_; at < words_.size(); at += 1 + domain.words) {
      if (!visit(&words_[at + 1], static_cast<std::int64_t>(words_[at]))) {
        return;
      }
    }
  }

 private:
  void drop_first(std::size_t stride) {
    first_ += stride;
    if (first_ == words_.size()) {
      clear();
    } else if (first_ >= 16 * stride && first_ * 2 > words_.size()) {
      words_.erase(words_.begin(),
                   words_.begin() + static_cast<std::ptrdiff_t>(std::exchange(first_, 0)));
    }
  }
  std::int64_t update_anywhere(const TimeDomain& domain, const Word* time, std::int64_t delta);
  template <class Order>
  std::int64_t update_in(Order order, const Word* time, std::int64_t delta);

  Vec<Word> words_;        // For each entry, its count and then its time.
  std::size_t first_ = 0;  // Entries before this word are gone.
};

}  // namespace millrace::detail
