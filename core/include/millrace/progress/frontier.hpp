// Frontiers: the earliest times that may still occur at some point of a dataflow.
#pragma once

#include <millrace/progress/time_sets.hpp>

#include <algorithm>
#include <vector>

namespace millrace {

/// A view of a frontier. It follows what it shows, and is valid while that is.
template <Timestamp Time = Epoch>
class Frontier {
 public:
  /// @private For the runtime.
  explicit Frontier(const detail::TimeAntichain& times) : times_(&times) {}

  /// Whether no time can occur any more.
  [[nodiscard]] bool empty() const { return times_->empty(); }
  /// The number of earliest times.
  [[nodiscard]] std::size_t size() const { return times_->words().size() / kWords; }
  /// One of the earliest times. A total order has at most one.
  Time operator[](std::size_t index) const {
    return detail::decode<Time>(&times_->words()[index * kWords]);
  }

  /// Whether `time` can no longer occur.
  [[nodiscard]] bool complete(const Time& time) const {
    if constexpr (detail::ScalarTime<Time>) {
      return empty() || detail::encode(time)[0] < times_->earliest().time;
    } else {
      return none_of([&](const Time& own) { return less_equal(own, time); });
    }
  }
  /// Whether no time before `time` can occur any more.
  [[nodiscard]] bool reached(const Time& time) const {
    if constexpr (detail::ScalarTime<Time>) {
      return detail::encode(time)[0] <= times_->earliest().time;
    } else {
      return none_of([&](const Time& own) { return own != time && less_equal(own, time); });
    }
  }

 private:
  static constexpr std::size_t kWords = detail::TimeWords<Time>().size();

  bool none_of(auto&& test) const {
    for (std::size_t i = 0; i < size(); ++i) {
      if (test((*this)[i])) {
        return false;
      }
    }
    return true;
  }

  const detail::TimeAntichain* times_;
};

/// A set of times of which none comes before another, in sorted order: a frontier to keep.
template <Timestamp Time = Epoch>
class Antichain {
 public:
  Antichain() = default;
  /// A copy of `frontier`.
  explicit Antichain(const Frontier<Time>& frontier) { assign(frontier); }

  /// Becomes a copy of `frontier`, reusing its own memory.
  void assign(const Frontier<Time>& frontier) {
    times_.clear();
    for (std::size_t i = 0; i < frontier.size(); ++i) {
      times_.push_back(frontier[i]);
    }
  }

  /// Adds `time` unless an element is at or before it, and drops those after it.
  bool insert(const Time& time) {
    if (!complete(time)) {
      return false;
    }
    std::erase_if(times_, [&](const Time& own) { return less_equal(time, own); });
    times_.insert(std::lower_bound(times_.begin(), times_.end(), time), time);
    return true;
  }
  void clear() { times_.clear(); }

  /// Whether no element is at or before `time`.
  [[nodiscard]] bool complete(const Time& time) const {
    return std::none_of(begin(), end(), [&](const Time& own) { return less_equal(own, time); });
  }
  [[nodiscard]] bool empty() const { return times_.empty(); }
  [[nodiscard]] std::size_t size() const { return times_.size(); }
  const Time& operator[](std::size_t index) const { return times_[index]; }
  [[nodiscard]] auto begin() const { return times_.begin(); }
  [[nodiscard]] auto end() const { return times_.end(); }
  bool operator==(const Antichain&) const = default;

 private:
  std::vector<Time> times_;
};

}  // namespace millrace
