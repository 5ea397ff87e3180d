// The function that `execute` and `simulate` run on each worker.
#pragma once

#include <millrace/operators/worker.hpp>

namespace millrace {

/// A function of a `Worker&`, or of a `Scheduler&` or `Fabric&` to use only the lower layers.
template <class F>
concept WorkerFunction = std::invocable<F&, Worker&> || std::invocable<F&, Fabric&>;

namespace detail {

template <class F>
auto call_worker_function(F& function, Fabric& fabric, const WorkerOptions& options) {
  if constexpr (std::invocable<F&, Worker&>) {
    Worker worker(fabric, options);
    return function(worker);
  } else {
    return function(fabric);
  }
}

}  // namespace detail
}  // namespace millrace
