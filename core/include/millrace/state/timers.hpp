// Deadlines in logical time for the keys of one operator, under a single capability.
#pragma once

#include <millrace/dataflow/capability.hpp>

#include <set>

namespace millrace::detail {

/// For totally ordered times. A key is known by its index in a table.
template <class Time>
class Timers {
 public:
  using Timer = std::pair<Time, std::uint32_t>;

  /// `now` is a capability that is not after the timer's time.
  void add(const Timer& timer, const Capability<Time>& now) {
    if (!held_ || timer.first < held_.time()) {
      held_ = now.delayed(timer.first);
    }
    timers_.insert(timers_.end(), timer);
  }
  void remove(const Timer& timer) { timers_.erase(timer); }

  [[nodiscard]] std::size_t size() const { return timers_.size(); }
  [[nodiscard]] std::size_t bytes() const { return size() * std::bit_ceil(32 + sizeof(Timer)); }
  [[nodiscard]] bool empty() const { return timers_.empty(); }
  [[nodiscard]] const Time& next_time() const { return timers_.begin()->first; }

  /// Removes the first timer, and returns its key. `capability()` is then at its time.
  std::uint32_t pop() {
    const Timer first = *timers_.begin();
    timers_.erase(timers_.begin());
    held_.downgrade(first.first);
    return first.second;
  }
  [[nodiscard]] const Capability<Time>& capability() const { return held_; }

  /// Lets go of the times before the first timer. Call it at the end of each run.
  void settle() {
    if (empty()) {
      held_.drop();
    } else {
      held_.downgrade(next_time());
    }
  }

 private:
  std::set<Timer, std::less<>, ArenaAllocator<Timer>> timers_;
  Capability<Time> held_;
};

}  // namespace millrace::detail
