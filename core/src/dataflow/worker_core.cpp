#include <millrace/dataflow/worker_core.hpp>

#include <fmt/core.h>
#include <algorithm>

namespace millrace::detail {
namespace {

constexpr std::size_t kLeastCreditBytes = 2 * kBufferBytes;
constexpr std::size_t kMostMemoryBytes = std::size_t{1} << 40;
constexpr auto kNoDeadline = Clock::time_point::max();
constexpr auto kStallPatience = std::chrono::seconds(1);

}  // namespace

void check_memory_budget(std::size_t bytes) {
  if (bytes < kLeastCreditBytes || bytes > kMostMemoryBytes) {
    fail(fmt::format("a worker's memory budget must be from 64 KiB to 1 TiB, not {} bytes", bytes));
  }
}

WorkerCore::WorkerCore(Scheduler& own, std::size_t memory_bytes, Monitor* watcher)
    : scheduler(own), control(own), monitor(watcher), memory_bytes_(memory_bytes) {
  check_memory_budget(memory_bytes);
  attach_monitor();
}

void WorkerCore::shut_down() {
  while (!dataflows.empty()) {
    dataflows.back()->lifetime.cancel(
        fmt::format("its handle outlived worker {}", scheduler.index()));
  }
  control.remove_all();
  if (control.deferred_error() && std::uncaught_exceptions() == exceptions_) {
    std::rethrow_exception(control.deferred_error());
  }
}

void WorkerCore::count_edges(std::ptrdiff_t change) {
  edges_ += static_cast<std::size_t>(change);
  credit_share_bytes_ =
      std::min(scheduler.fabric().shortcuts().tuning.most_credit,
               std::max(kLeastCreditBytes, memory_bytes_ / std::max<std::size_t>(edges_, 1)));
}

std::shared_ptr<Dataflow> WorkerCore::start(const Name& name, const TimeDomain& domain,
                                            FunctionRef<void(const ScopeCore&)> build, bool saved) {
  std::unique_ptr<Checkpoints> checkpoints = folder && saved ? folder->open() : nullptr;
  const auto dataflow = std::make_shared<Dataflow>(*this, name, domain);
  dataflow->checkpoints = std::move(checkpoints);
  dataflow->start();
  try {
    dataflow->enter([&] {
      build({dataflow.get(), Shared(dataflow), &domain});
      dataflow->seal();
    });
  } catch (...) {
    dataflow->lifetime.cancel();  // Frees it now, while what its operators refer to still exists.
    throw;
  }
  return dataflow;
}

void WorkerCore::run_until(FunctionRef<bool()> done) {
  if (control.drive(done, kNoDeadline) == SchedulerControl::Outcome::stalled) {
    if (peer_failure) {
      std::rethrow_exception(std::exchange(peer_failure, nullptr));
    }
    fail_stalled(nullptr);
  }
}

void WorkerCore::await(const ProbeState& probe, FunctionRef<bool()> done) {
  if (probe.taps.empty()) {
    fail("this probe watches no stream: pass it to stream.probe when building the dataflow");
  }
  const auto done_or_stopped = [&] {
    if (done()) {
      return true;
    }
    for (const ProbeState::Tap& tap : probe.taps) {
      if (!tap.dataflow->running() && !tap.frontier.empty()) [[unlikely]] {
        tap.dataflow->lifetime.throw_if_stopped(true);
      }
    }
    return false;
  };
  if (control.drive(done_or_stopped, kNoDeadline) == SchedulerControl::Outcome::stalled) {
    fail_stalled(&probe);
  }
}

Explanation WorkerCore::explain(const ProbeState* probe, Clock::duration patience) {
  scheduler.step();
  for (Dataflow* dataflow : dataflows) {
    dataflow->progress.refresh_counts();
  }
  scheduler.step();
  std::vector<std::shared_ptr<Dataflow>> asked;
  for (Dataflow* dataflow : dataflows) {
    std::vector<Location> targets;
    for (std::size_t i = 0; probe != nullptr && i < probe->taps.size(); ++i) {
      if (probe->taps[i].dataflow.get() == dataflow) {
        targets.push_back(probe->taps[i].location);
      }
    }
    if (dataflow->running() && (probe == nullptr || !targets.empty())) {
      dataflow->diagnosis.ask(targets);
      asked.push_back(dataflow->shared_from_this());
    }
  }
  std::ignore = control.drive(
      [&] {
        return std::ranges::all_of(asked,
                                   [](const auto& own) { return own->diagnosis.all_answered(); });
      },
      scheduler.fabric().now() + patience);
  Explanation explanation;
  for (const auto& dataflow : asked) {
    dataflow->diagnosis.report(explanation);
  }
  return explanation;
}

void WorkerCore::fail_stalled(const ProbeState* probe) {
  for (Dataflow* dataflow : dataflows) {
    if (!dataflow->lifetime.pending_failure().empty()) {
      dataflow->enter([&] { fail(dataflow->lifetime.pending_failure()); });
    }
  }
  const std::exception_ptr earlier = peer_failure;
  std::string text = explain(probe, kStallPatience).text();
  // A peer that had its answers sooner has ended the dataflow, and only its report is whole.
  if (peer_failure && peer_failure != earlier) {
    std::rethrow_exception(std::exchange(peer_failure, nullptr));
  }
  text.pop_back();
  fail(
      "this wait can never end: every worker is asleep, nothing is in flight, and no timer or "
      "other thread can wake one. Advance or close the input, or drop the capability, named "
      "here:\n" +
      text);
}

}  // namespace millrace::detail
