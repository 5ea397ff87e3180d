// Probes: how far a dataflow has come, seen from outside it.
#pragma once

#include <millrace/dataflow/dataflow.hpp>
#include <millrace/progress/frontier.hpp>

namespace millrace {

template <Record T, Timestamp Time>
class Stream;

/// Watches the frontier of one or more streams, over all workers. It moves only during steps, and
/// stays where it was if a dataflow is cancelled. Copies are the same probe.
template <Timestamp Time = Epoch>
class Probe {
 public:
  Probe() : state_(std::make_shared<detail::ProbeState>(&detail::kDomain<Time>)) {
    state_->frontier.insert(*state_->domain,
                            detail::encode(TimestampTraits<Time>::minimum()).data());
  }

  /// The earliest times that may still pass.
  [[nodiscard]] Frontier<Time> frontier() const { return Frontier<Time>(state_->frontier); }
  /// Whether every record of `time` has passed.
  [[nodiscard]] bool complete(const Time& time) const { return frontier().complete(time); }
  /// Whether every record of a time before `time` has passed.
  [[nodiscard]] bool reached(const Time& time) const { return frontier().reached(time); }
  /// Whether the streams have ended.
  [[nodiscard]] bool done() const { return frontier().empty(); }

 private:
  friend class Worker;
  template <Record, Timestamp>
  friend class Stream;

  std::shared_ptr<detail::ProbeState> state_;
};

}  // namespace millrace
