#include <millrace/operators/barrier.hpp>
#include <millrace/operators/scope.hpp>

namespace millrace {

struct Barrier::State {
  explicit State(Worker& own) : worker(own), flow(start()) {}

  // It has nothing that a checkpoint would need.
  Flow start() {
    const auto build = [this](Scope<>& scope) { scope.from(arrivals).probe(probe); };
    return worker.start<Epoch>("Barrier", build, false);
  }

  Worker& worker;
  Input<std::uint8_t> arrivals;  // Only its time is used.
  Probe<> probe;
  Flow flow;
};

Barrier::Barrier(Worker& worker) : state_(new State(worker)) {}

Barrier::~Barrier() noexcept(false) { delete state_; }

void Barrier::wait() {
  state_->arrivals.advance_to(state_->arrivals.time() + 1);
  state_->worker.run_until(state_->probe, state_->arrivals.time());
}

}  // namespace millrace
