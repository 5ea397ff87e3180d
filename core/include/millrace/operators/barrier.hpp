// A meeting point for all workers.
#pragma once

#include <millrace/operators/worker.hpp>

namespace millrace {

/// A barrier at which a worker keeps its dataflows running. It is a dataflow itself: all workers
/// make theirs in the same order, and its destructor waits for the others'.
class Barrier {
 public:
  /// Builds its dataflow on `worker`.
  explicit Barrier(Worker& worker);
  Barrier(const Barrier&) = delete;
  Barrier& operator=(const Barrier&) = delete;
  ~Barrier() noexcept(false);

  /// Steps until every worker has called `wait` as often as this one, or is destroying its barrier.
  void wait();

 private:
  struct State;
  State* state_;  // Its destructor may throw, which `std::unique_ptr` would make fatal.
};

}  // namespace millrace
