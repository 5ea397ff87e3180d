// Probes: how far a dataflow has come, seen from outside it.
#pragma once

#include <millrace/progress/frontier.hpp>
#include <millrace/progress/tracker.hpp>

namespace millrace {
namespace detail {

class Dataflow;

/// What a probe and the dataflows that it watches share. It outlives them.
struct ProbeState {
  struct Tap {
    std::shared_ptr<Dataflow> dataflow;
    Location location;
    TimeAntichain frontier;
  };

  /// One at the minimum time.
  static std::shared_ptr<ProbeState> make(const TimeDomain& domain);

  const TimeDomain* domain;
  std::vector<Tap> taps;
  TimeAntichain frontier;  // Of all taps together.
};

}  // namespace detail

/// Watches the frontier of one or more streams, over all workers. It moves only during steps, and
/// stays where it was if a dataflow is cancelled. Copies are the same probe.
template <Timestamp Time = Epoch>
class Probe {
 public:
  Probe() : state_(detail::ProbeState::make(detail::kDomain<Time>)) {}

  /// The earliest times that may still pass.
  [[nodiscard]] Frontier<Time> frontier() const { return Frontier<Time>(state_->frontier); }
  /// Whether every record of `time` has passed.
  [[nodiscard]] bool complete(const Time& time) const { return frontier().complete(time); }
  /// Whether every record of a time before `time` has passed.
  [[nodiscard]] bool reached(const Time& time) const { return frontier().reached(time); }
  /// Whether the streams have ended.
  [[nodiscard]] bool done() const { return frontier().empty(); }

  /// @private For the runtime.
  [[nodiscard]] const std::shared_ptr<detail::ProbeState>& state() const { return state_; }

 private:
  std::shared_ptr<detail::ProbeState> state_;
};

}  // namespace millrace
