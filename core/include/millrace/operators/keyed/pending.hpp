// State that waits for its time, and is then sent in as many runs as the output's credit demands.
// `Notifications` cannot stop in the middle of a time.
#pragma once

#include <millrace/operators/stream_base.hpp>
#include <millrace/progress/open_times.hpp>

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

/// A `State` for each open time, and the right to send it. `State` has `size` and `clear`.
///
/// A finished time's state serves a later one. Memory that `kPatience` times in a row have not
/// needed is freed, or twice as many as there are states if that is more.
template <class Time, class State>
class Pending {
 public:
  struct Entry {
    Capability<Time> capability;  // In a total order, only the first is sure to have it yet.
    State state;
    std::size_t done = 0;  // How far its owner has come with sending it.
    std::size_t peak_size = 0;
    std::size_t lean_times = 0;
  };

  /// The state for `time`, which is not before the batch's.
  State& at(const Time& time, auto& output, const auto& batch) {
    auto place = lower_bound(time);
    if (place == entries_.end() || place->first != time) {
      Capability<Time> capability;
      if (!TotallyOrderedTime<Time> || place == entries_.begin()) {
        capability = output.retain(batch, time);
      }
      place = insert(place, time);
      place->second.capability = std::move(capability);
    }
    recent_ = place;
    return place->second.state;
  }

  [[nodiscard]] bool empty() const { return entries_.empty(); }
  /// The first time in sorted order.
  [[nodiscard]] const Time& first() const { return entries_.begin()->first; }

  /// Calls `send(entry)` for `time`, and frees it unless that returns false to pause.
  bool finish(Time time, auto&& send) { return finish_at(entries_.find(time), send); }

  /// The same for each time that is `complete`, in order, until one pauses.
  bool finish_each(auto&& complete, auto&& send) {
    return open_.for_each_complete(entries_, complete,
                                   [&](auto place) { return finish_at(place, send); });
  }

 private:
  using Entries = ArenaMap<Time, Entry>;
  static constexpr std::size_t kPatience = 256;
  static constexpr std::size_t kSmallSize = 4096;

  // Times mostly come in order, from each sender.
  typename Entries::iterator lower_bound(const Time& time) {
    if (entries_.empty() || entries_.rbegin()->first < time) {
      return entries_.end();
    }
    if (recent_ && !(time < (*recent_)->first)) {
      const auto near = (*recent_)->first == time ? *recent_ : std::next(*recent_);
      if (!(near->first < time)) {
        return near;
      }
    }
    return entries_.lower_bound(time);
  }

  bool finish_at(typename Entries::iterator place, auto& send) {
    Capability<Time>& capability = place->second.capability;
    if (!capability) {
      capability = entries_.begin()->second.capability.delayed(place->first);
    }
    if (!send(place->second)) {
      return false;
    }
    if (const auto next = std::next(place);
        place == entries_.begin() && next != entries_.end() && !next->second.capability) {
      capability.downgrade(next->first);
      next->second.capability = std::move(capability);
    }
    recent_.reset();
    open_.remove(place->first);
    recycle(entries_.extract(place));
    return true;
  }

  auto insert(typename Entries::iterator before, const Time& time) {
    open_.add(time);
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
    if (++finished_ >= std::max(kPatience, 2 * (entries_.size() + spares_.size()))) {
      finished_ = 0;
      // One is kept in hand, because how many times are open at once depends on timing.
      const std::size_t surplus = std::max<std::size_t>(unused_spares_, 1) - 1;
      spares_.erase(spares_.begin(), spares_.begin() + surplus);
      unused_spares_ = spares_.size();
    }
  }

  Entries entries_;
  std::optional<typename Entries::iterator> recent_;
  [[no_unique_address]] OpenTimes<Time> open_;
  Vec<typename Entries::node_type> spares_;
  std::size_t unused_spares_ = 0;  // The fewest there have been since the last were freed.
  std::size_t finished_ = 0;
};

}  // namespace millrace::detail
