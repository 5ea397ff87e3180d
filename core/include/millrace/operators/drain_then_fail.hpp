// How a source fails without losing what it has sent. Throwing at once would cancel that work too.
//
// The source keeps its capability and sends its message on a stream of faults. When that stream has
// ended, each worker waits until the operators after the source have finished the times that it
// completed, and have taken its other records. Once all workers have seen that, the dataflow fails.
// No timer is involved. An operator that has had all that the source can give it, and still keeps
// an early time, is waited for no further. If another input holds a time for good, the stall ends
// it.
#pragma once

#include <millrace/operators/stream.hpp>

namespace millrace::detail {

/// Whether `frontier` has completed all that `limit` has. Its times are of `domain`: a `Time`, or
/// the time of a nested scope, which starts with one.
template <Timestamp Time>
bool caught_up(const TimeAntichain& frontier, const TimeDomain& domain,
               const TimeAntichain& limit) {
  bool caught = true;
  frontier.for_each(domain, [&](const Word* words) {
    Time time;
    std::memcpy(static_cast<void*>(&time), words, sizeof(Time));
    caught &= !Frontier<Time>(limit).complete(domain.scalar ? decode<Time>(words) : time);
  });
  return caught;
}

/// One worker's view of the operators after a source that has stopped.
class Drain {
 public:
  using CaughtUp = bool (*)(const TimeAntichain&, const TimeDomain&, const TimeAntichain&);

  Drain(const StreamCore& source, CaughtUp compare);
  /// From now on `caller` is activated when frontiers move, and a stall is reported as `failure`.
  void start(const std::string& failure, const Activator& caller);
  /// Whether they have done all that they can. It activates `caller` if it must look again though
  /// no frontier moves.
  bool finished(const Activator& caller);

 private:
  void survey();
  [[nodiscard]] std::vector<bool> nodes_after(std::vector<bool> nodes) const;
  void watch_times_from(Location start, bool instead);
  [[nodiscard]] bool is_behind(Location location) const;
  [[nodiscard]] bool has_all_input(const Operator& reader) const;
  [[nodiscard]] std::vector<Location> early_times_of(const Operator& holder) const;
  bool has_finished(const Operator& reader, const Activator& caller);

  Dataflow* flow_;
  NodeId node_;
  Location source_;
  bool outermost_;
  CaughtUp caught_up_;
  Location stuck_;  // Its times are the locations at which some worker keeps a time for good.
  std::vector<bool> is_stuck_;
  std::vector<std::vector<Location>>
      limits_;                            // By location: the frontiers that its own must reach.
  std::vector<const Operator*> readers_;  // Those that no other source feeds.
};

/// Keeps the stream, and all that was built since, out of explanations.
void hide_from(const StreamCore& stream);

/// `faults` must be the newest output of the operator that sends `source`.
template <Timestamp Time>
void drain_then_fail(const StreamCore& source, const Stream<std::string, Time>& faults,
                     Where where) {
  // The output carries nothing. Its capabilities are a barrier: each worker drops its own when it
  // has caught up.
  const auto fault = std::make_shared<std::string>();
  const Stream<std::string, Time> everywhere = faults.broadcast(where);
  OperatorBuilder<Time> builder(faults.scope(), {"Drain", where});
  auto& input = builder.input(everywhere, Wake::never);
  auto barrier = builder.template output<std::string>();
  builder.own().reach = Reach::one_record;
  builder.build([=, &input, held = builder.capability(barrier.port),
                 drain = Drain(source, caught_up<Time>), finished = false]() mutable {
    for (const auto& batch : input) {
      for (const std::string_view message : batch) {
        if (fault->empty()) {
          *fault = message;
          drain.start(*fault, input.activator());
        }
      }
    }
    if (!input.frontier().empty() || !held) {
      return;
    }
    if (fault->empty() || finished) {
      return held.drop();
    }
    finished = drain.finished(input.activator());
    if (finished) {
      input.activator().activate();  // Operators with no output first get to see their frontiers.
    }
  });
  barrier.stream.sink(
      {"Fail", where},
      [fault](InputPort<std::string, Time>& ended) {
        if (ended.frontier().empty() && !fault->empty()) {
          fail(*fault);
        }
      },
      Wake::never);
  hide_from(*Access::core(faults));
}

template <class T, Timestamp Time>
void drain_then_fail(const Stream<T, Time>& source, const Stream<std::string, Time>& faults,
                     Where where) {
  drain_then_fail(*Access::core(source), faults, where);
}

}  // namespace millrace::detail
