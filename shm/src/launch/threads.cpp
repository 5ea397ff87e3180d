#include <millrace/numa/binding.hpp>

#include "fabric/shm_fabric.hpp"
#include "launch/run.hpp"
#include "status/observatory.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace millrace::detail {
namespace {

/// Like `std::latch`, whose waiters in g++ 12 can miss their wake-up.
class Latch {
 public:
  explicit Latch(std::size_t count) : count_(count) {}

  /// Returns whether it was the last.
  bool count_down(std::size_t count = 1) {
    const std::lock_guard lock(mutex_);
    count_ -= count;
    if (count_ == 0) {
      zero_.notify_all();
    }
    return count_ == 0;
  }
  bool done() {
    const std::lock_guard lock(mutex_);
    return count_ == 0;
  }
  void wait() {
    std::unique_lock lock(mutex_);
    zero_.wait(lock, [this] { return count_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable zero_;
  std::size_t count_;
};

void take_seat(const Run& run, const Seat& seat) {
  const std::size_t number = run.job.part_of_group().value_or(Numbering{}).worker + seat.index;
  ::pthread_setname_np(::pthread_self(), fmt::format("worker {}", number).c_str());
  const Bound bound = bind_thread(run.topology, run.config.placement, seat);
  Site site;
  if (bound.cpu) {
    site.cpu = seat.cpu;
  }
  if (bound.memory && run.part_bound[seat.index]) {
    site.node = seat.node;
  }
  run.group.set_site(seat.index, site);
  const bool only_part_refused = bound.memory && !site.node;
  if (run.config.warnings && (!bound.refusal.empty() || only_part_refused)) {
    // What is refused to one worker is mostly refused to all, so only the first says so.
    const unsigned kind = 1U << ((bound.cpu ? 1 : 0) + (site.node ? 2 : 0));
    if ((run.refusals_told->fetch_or(kind, std::memory_order_relaxed) & kind) == 0) {
      warn(fmt::format("worker {}: {}", number,
                       bound.refusal.empty() ? "memory not bound: its pool and rings were refused"
                                             : bound.refusal));
    }
  }
}

std::vector<std::uint8_t> distances_from(const Run& run, const Seat& seat) {
  std::vector<std::uint8_t> distances;
  if (seat.cpu >= 0) {
    const int from = seat.cpu_node >= 0 ? seat.cpu_node : seat.node;
    for (const Seat& other : run.plan.workers) {
      distances.push_back(
          static_cast<std::uint8_t>(std::min(run.topology.node_distance(from, other.node), 255)));
    }
  }
  return distances;
}

void work(const Run& run, WorkerOutcome& outcome, Latch& stopped) {
  const Seat& seat = run.plan.workers[outcome.worker];
  const auto failed = [&](std::string_view message, bool consequence) {
    outcome.exception = std::current_exception();
    run.group.fail(seat.index, message, consequence);
  };
  WorkerMonitor& monitor = run.observatory.monitor(seat.index);
  std::optional<ShmFabric> fabric;
  try {
    take_seat(run, seat);
    fabric.emplace(run.group, seat.index, distances_from(run, seat));
    monitor.begin(*fabric);
    outcome.result =
        run.job.run(*fabric, {.memory_bytes = run.config.memory_bytes, .monitor = &monitor});
    monitor.returned();
    fabric->finish();
  } catch (const PeerError& error) {
    failed(error.what(), true);
  } catch (const std::exception& error) {
    failed(error.what(), false);
  } catch (...) {
    failed("an exception that is no std::exception", false);
  }
  monitor.returned();
  // After a failure, another thread may still be reading what this one lent it.
  if (stopped.count_down()) {
    run.observatory.call_attendants();
  }
  stopped.wait();
}

}  // namespace

std::vector<WorkerOutcome> run_threads(const Run& run, std::size_t process) {
  std::vector<WorkerOutcome> outcomes;
  for (const Seat& seat : run.plan.workers) {
    if (seat.process == process) {
      outcomes.push_back({seat.index});
    }
  }
  Latch stopped(outcomes.size());
  std::vector<std::jthread> threads;
  threads.reserve(outcomes.size());
  try {
    for (WorkerOutcome& outcome : outcomes) {
      threads.emplace_back([&] { work(run, outcome, stopped); });
    }
  } catch (const std::system_error& error) {
    run.group.fail(outcomes[threads.size()].worker,
                   fmt::format("cannot start its thread: {}", error.what()), false);
    stopped.count_down(outcomes.size() - threads.size());
  }
  run.observatory.attend(run.group, process, [&] { return stopped.done(); });
  threads.clear();
  return outcomes;
}

}  // namespace millrace::detail
