// State that waits for its time, and is then sent in as many runs as the output's credit demands.
// `Notifications` cannot stop in the middle of a time.
#pragma once

#include <millrace/operators/stream_base.hpp>

#include <map>

namespace millrace::detail {

/// Tells an operator when to return. It is then run again.
template <class Output>
class Pace {
 public:
  explicit Pace(Output& output) : output_(&output) {}

  /// Ask before each piece of work.
  [[nodiscard]] bool pause() {
    if (left_ == 0) [[unlikely]] {
      output_->activator().activate();
      return true;
    }
    --left_;
    return output_->throttled();
  }

 private:
  Output* output_;
  // Inlined readers take no credit, so this is what lets the worker's other tasklets run.
  std::size_t left_ = std::size_t{1} << 16;
};

template <class Key, class Value>
using ArenaMap = std::map<Key, Value, std::less<>, ArenaAllocator<std::pair<const Key, Value>>>;

/// A `State` and a capability for each open time. `State` has `size` and `clear`.
///
/// A finished time's state serves a later one. Memory that `kPatience` times in a row have not
/// needed is freed.
template <class Time, class State>
class Pending {
 public:
  struct Entry {
    Capability<Time> capability;
    State state;
    std::size_t done = 0;  // How far its owner has come with sending it.
    std::size_t peak_size = 0;
    std::size_t lean_times = 0;
  };

  /// The state for `time`, which is not before the batch's.
  State& at(const Time& time, auto& output, const auto& batch) {
    auto place = entries_.lower_bound(time);
    if (place == entries_.end() || place->first != time) {
      Capability<Time> capability = output.retain(batch, time);
      place = insert(place, time);
      place->second.capability = std::move(capability);
    }
    return place->second.state;
  }

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  /// The first time in sorted order.
  [[nodiscard]] const Time& first() const { return entries_.begin()->first; }

  /// Calls `send(entry)` for `time`, and frees it unless that returns false to pause.
  bool finish(Time time, auto&& send) {
    const auto place = entries_.find(time);
    if (!send(place->second)) {
      return false;
    }
    recycle(entries_.extract(place));
    return true;
  }

  /// The same for each time that is `complete`, in order, until one pauses.
  bool finish_each(auto&& complete, auto&& send) {
    for (auto next = entries_.begin(); next != entries_.end();) {
      const Time time = (next++)->first;
      if (complete(time)) {
        if (!finish(time, send)) {
          return false;
        }
      } else if constexpr (TotallyOrderedTime<Time>) {
        break;
      }
    }
    return true;
  }

 private:
  using Entries = ArenaMap<Time, Entry>;
  static constexpr std::size_t kPatience = 256;
  static constexpr std::size_t kSmallSize = 4096;

  auto insert(typename Entries::iterator before, const Time& time) {
    if (spares_.empty()) {
      return entries_.try_emplace(before, time);
    }
    spares_.back().key() = time;
    const auto place = entries_.insert(before, std::move(spares_.back()));
    spares_.pop_back();
    unused_spares_ = std::min(unused_spares_, spares_.size());
    return place;
  }

  void recycle(typename Entries::node_type node) {
    Entry& entry = node.mapped();
    entry.capability.drop();
    entry.done = 0;
    entry.peak_size = std::max(entry.peak_size, entry.state.size());
    const bool lean = entry.peak_size > std::max(kSmallSize, 8 * entry.state.size());
    entry.lean_times = lean ? entry.lean_times + 1 : 0;
    if (entry.lean_times < kPatience) {
      entry.state.clear();
      spares_.push_back(std::move(node));
    }
    if (++finished_ % kPatience == 0) {
      // One is kept in hand, because how many times are open at once depends on timing.
      const std::size_t surplus = std::max<std::size_t>(unused_spares_, 1) - 1;
      spares_.erase(spares_.begin(), spares_.begin() + surplus);
      unused_spares_ = spares_.size();
    }
  }

  Entries entries_;
  Vec<typename Entries::node_type> spares_;
  std::size_t unused_spares_ = 0;  // The fewest there have been since the last were freed.
  std::size_t finished_ = 0;
};

}  // namespace millrace::detail
