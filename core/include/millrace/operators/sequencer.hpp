// One order of events for all workers.
#pragma once

#include <millrace/operators/scope.hpp>

namespace millrace {

/// Gives every worker all events that any worker sends, in the same order, in which those of one
/// worker stay as they were sent. Worker 0 decides the order, so it must keep stepping.
///
/// It is a dataflow: all workers make theirs in the same order, and its destructor waits for the
/// others'. Events that have arrived are kept until they are taken. An idle one sends nothing.
template <Record T>
class Sequencer {
 public:
  /// Builds its dataflow on `worker`.
  explicit Sequencer(Worker& worker)
      : worker_(&worker), flow_(worker.dataflow("Sequencer", [this](Scope<>& scope) {
          scope.from(events_).gather().broadcast().sink(
              "Order",
              [this](InputPort<T>& input) {
                for (auto& batch : input) {
                  for (std::size_t i = 0; i < batch.size(); ++i) {
                    ordered_.push(batch.take(i));
                  }
                }
              },
              Wake::never);
        })) {}
  Sequencer(const Sequencer&) = delete;
  Sequencer& operator=(const Sequencer&) = delete;

  /// Adds an event, given as to `Input::send`. It sets out at the worker's next step.
  template <class... Args>
  void send(Args&&... args) {
    events_.send(std::forward<Args>(args)...);
  }

  /// The next event, if it has arrived. It does not step.
  std::optional<T> try_receive() {
    return ordered_.empty() ? std::nullopt : std::optional<T>(ordered_.pop());
  }

  /// Steps until the next event has arrived. Throws if all workers wait and none can come.
  T receive() {
    worker_->run_until([this] { return !ordered_.empty(); });
    return ordered_.pop();
  }

 private:
  Worker* worker_;
  detail::Fifo<T> ordered_;
  Input<T> events_;
  Flow flow_;
};

}  // namespace millrace
