// Notifications: work that waits until its time is complete.
#pragma once

#include <millrace/dataflow/capability.hpp>
#include <millrace/progress/open_times.hpp>
#include <millrace/support/reset.hpp>

#include <map>
#include <variant>

namespace millrace {

/// The times that an operator waits for, each with its capability and, if wanted, a `State`.
///
/// A finished time's state is emptied with `clear()`, or else by assignment, and used again for a
/// later time, so a steady flow of times allocates nothing.
template <Timestamp Time = Epoch, std::default_initializable State = std::monostate>
class Notifications {
 public:
  /// Asks to be told when the capability's time is complete. Asking twice is asking once.
  State& request(Capability<Time> capability) {
    Entry& entry = find_or_add(capability.time());
    if (!entry.capability) {
      entry.capability = std::move(capability);
    }
    return entry.state;
  }
  /// The same without a capability, for an operator that will send nothing.
  State& request(const Time& time) { return find_or_add(time).state; }

  /// Calls `handler(capability)` or `handler(capability, state)` for each requested time that is
  /// complete at `input`, in order; `capability.time()` is that time. The handler may request later
  /// times. It stops early when the operator's outputs run out of credit.
  template <class Input, class Handler>
  void for_each_complete(const Input& input, Handler&& handler) {
    for_each_complete(input, input, handler);
  }

  /// The same for times that are complete at both inputs.
  template <class First, class Second, class Handler>
  void for_each_complete(const First& first, const Second& second, Handler&& handler) {
    static_assert(std::invocable<Handler&, Capability<Time>&> ||
                      std::invocable<Handler&, Capability<Time>&, State&>,
                  "the handler takes (Capability<Time>&) or (Capability<Time>&, State&)");
    const auto complete = [&](const Time& time) {
      return first.complete(time) && second.complete(time);
    };
    open_.for_each_complete(entries_, complete, [&](auto place) {
      if (first.throttled()) {
        return false;
      }
      const Time time = place->first;
      auto node = entries_.extract(place);
      open_.remove(time);
      Entry& entry = node.mapped();
      if (!entry.capability) {
        entry.capability = detail::CapabilityAccess::label(time);
      }
      if constexpr (std::invocable<Handler&, Capability<Time>&, State&>) {
        handler(entry.capability, entry.state);
      } else {
        handler(entry.capability);
      }
      recycle(std::move(node));
      return true;
    });
  }

  /// @private For the runtime: the state of a time that comes back from a checkpoint.
  State& restored(const Time& time, detail::OutputBase* output) {
    Entry& entry = find_or_add(time);
    if (output != nullptr && !entry.capability) {
      entry.capability = detail::CapabilityAccess::make<Time>(*output, time);
    }
    return entry.state;
  }
  /// @private For the runtime: calls `visit(time, output, state)` for each time.
  void for_each(FunctionRef<void(const Time&, const detail::OutputBase*, State&)> visit) {
    for (auto& [time, entry] : entries_) {
      visit(time, detail::CapabilityAccess::output_of(entry.capability), entry.state);
    }
  }

  /// Whether no time waits.
  [[nodiscard]] bool empty() const { return entries_.empty(); }
  /// The number of times that wait.
  [[nodiscard]] std::size_t size() const { return entries_.size(); }
  /// The memory of their states.
  [[nodiscard]] std::size_t bytes() const {
    std::size_t all = 0;
    for (const auto& [time, entry] : entries_) {
      all += detail::bytes_held_by(entry.state);
    }
    return all;
  }

 private:
  static constexpr std::size_t kMostSpares = 16;

  struct Entry {
    Capability<Time> capability;
    State state{};
  };
  using Entries =
      std::map<Time, Entry, std::less<>, detail::ArenaAllocator<std::pair<const Time, Entry>>>;

  Entry& find_or_add(const Time& time) {
    // Times mostly come in order.
    const bool latest = entries_.empty() || entries_.rbegin()->first < time;
    const auto place = latest ? entries_.end() : entries_.lower_bound(time);
    if (place != entries_.end() && place->first == time) {
      return place->second;
    }
    open_.add(time);
    if (spares_.empty()) {
      return entries_.try_emplace(place, time)->second;
    }
    spares_.back().key() = time;
    Entry& entry = entries_.insert(place, std::move(spares_.back()))->second;
    spares_.pop_back();
    return entry;
  }

  void recycle(typename Entries::node_type node) {
    node.mapped().capability.drop();
    if (spares_.size() < kMostSpares) {
      detail::reset(node.mapped().state);
      spares_.push_back(std::move(node));
    }
  }

  Entries entries_;
  [[no_unique_address]] detail::OpenTimes<Time> open_;
  detail::Vec<typename Entries::node_type> spares_;
};

}  // namespace millrace
