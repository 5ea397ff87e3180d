// The simulator: runs a group of workers on the calling thread, in an order that a seed decides.
//
// The scheduler, the tracker and the operators are the real ones; only the fabric and the clock are
// played. The same seed gives the same run, as long as the workers start no thread and use no other
// clock than `fabric().now()`.
#pragma once

#include <millrace/checkpoint/options.hpp>
#include <millrace/worker_function.hpp>

#include <optional>
#include <vector>

namespace millrace {

/// What to simulate.
struct Simulation {
  /// Decides how fast each worker and each link is, who pauses when, how small the pools are,
  /// how soon broadcasts congest, and whether the group works as a small or as a large one does.
  std::uint64_t seed = 0;
  /// From 1 to 64.
  std::size_t workers = 2;
  /// Each worker's budget for data in flight: from 64 KiB to 1 TiB.
  std::size_t memory_bytes = kDefaultMemoryBytes;
  /// Plays a process for each worker: only portable records travel, and a dry pool's are copied.
  bool as_processes = false;
  /// The run fails as endless after this many receives, flushes and waits, of all workers together.
  std::uint64_t max_turns = 100'000'000;
  /// A folder for checkpoints, as for `execute`; empty for none.
  std::string checkpoint{};
  /// The time between them, by the simulated clock.
  std::chrono::nanoseconds checkpoint_every = std::chrono::milliseconds(1);
  /// After this many turns all workers crash, unless they have ended: `simulate` then throws.
  std::optional<std::uint64_t> crash_after_turns{};
  /// @private For tests of the runtime.
  detail::Disk* disk = &detail::Disk::real();
};

namespace detail {

void check_simulation(const Simulation& simulation);
void run_simulation(const Simulation& simulation, FunctionRef<void(Fabric&)> each);

}  // namespace detail

/// Runs `function` on every worker, as `execute` does, and returns their results by index, if it
/// has any. Workers take turns whenever they use their fabric or a dataflow does, so they may share
/// variables without locks, and must not block on each other in any other way.
///
/// If a worker throws or the run does not end, it throws a `WorkerError` that names the seed.
template <WorkerFunction F>
auto simulate(const Simulation& simulation, F function) {
  detail::check_simulation(simulation);
  const detail::CheckpointOptions checkpoints{.folder = simulation.checkpoint,
                                              .every = simulation.checkpoint_every,
                                              .disk = simulation.disk,
                                              .simulated = true};
  const auto call = [&](Fabric& fabric) {
    return detail::call_worker_function(
        function, fabric,
        {.memory_bytes = simulation.memory_bytes,
         .checkpoints = simulation.checkpoint.empty() ? nullptr : &checkpoints});
  };
  using Result = std::invoke_result_t<decltype(call), Fabric&>;
  if constexpr (std::is_void_v<Result>) {
    detail::run_simulation(simulation, call);
  } else {
    std::vector<std::optional<Result>> slots(simulation.workers);
    detail::run_simulation(simulation,
                           [&](Fabric& fabric) { slots[fabric.index()].emplace(call(fabric)); });
    std::vector<Result> results;
    results.reserve(slots.size());
    for (std::optional<Result>& slot : slots) {
      results.push_back(std::move(*slot));
    }
    return results;
  }
}

}  // namespace millrace
