#include <millrace/dataflow/worker.hpp>

#include <fmt/core.h>
#include <algorithm>

namespace millrace {
namespace {

constexpr std::size_t kLeastCreditBytes = 2 * kBufferBytes;
constexpr std::size_t kMostMemoryBytes = std::size_t{1} << 40;
constexpr auto kNoDeadline = Clock::time_point::max();

}  // namespace

void detail::check_memory_budget(std::size_t bytes) {
  if (bytes < kLeastCreditBytes || bytes > kMostMemoryBytes) {
    fail(fmt::format("a worker's memory budget must be from 64 KiB to 1 TiB, not {} bytes", bytes));
  }
}

Worker::Worker(Fabric& fabric, const WorkerOptions& options)
    : Scheduler(fabric), options_(options) {
  detail::check_memory_budget(options.memory_bytes);
  attach_monitor();
}

Worker::~Worker() noexcept(false) {
  while (!dataflows_.empty()) {
    dataflows_.back()->cancel(fmt::format("its handle outlived worker {}", index()));
  }
  remove_all();
  if (deferred_error_ && std::uncaught_exceptions() == exceptions_) {
    std::rethrow_exception(deferred_error_);
  }
}

void Worker::count_edges(std::ptrdiff_t change) {
  edges_ += static_cast<std::size_t>(change);
  credit_share_bytes_ = std::min(
      fabric().shortcuts().tuning.most_credit,
      std::max(kLeastCreditBytes, options_.memory_bytes / std::max<std::size_t>(edges_, 1)));
}

Flow Worker::start(const Name& name, const detail::TimeDomain& domain,
                   FunctionRef<void(const detail::ScopeCore&)> build) {
  const auto dataflow = std::make_shared<detail::Dataflow>(*this, name, domain);
  dataflow->start();
  try {
    dataflow->enter([&] {
      build({dataflow.get(), detail::Shared(dataflow), &domain});
      dataflow->seal();
    });
  } catch (...) {
    dataflow->cancel();  // Frees it now, while what its operators refer to still exists.
    throw;
  }
  return Flow(dataflow);
}

void Worker::run_until(FunctionRef<bool()> done) {
  if (drive(done, kNoDeadline) == Outcome::stalled) {
    if (peer_failure_) {
      std::rethrow_exception(std::exchange(peer_failure_, nullptr));
    }
    fail_stalled(nullptr);
  }
}

void Worker::await(const detail::ProbeState& probe, FunctionRef<bool()> done) {
  if (probe.taps.empty()) {
    detail::fail(
        "this probe watches no stream: pass it to stream.probe when building the dataflow");
  }
  const auto done_or_stopped = [&] {
    if (done()) {
      return true;
    }
    for (const detail::ProbeState::Tap& tap : probe.taps) {
      if (!tap.dataflow->running() && !tap.frontier.empty()) [[unlikely]] {
        tap.dataflow->throw_if_stopped(true);
      }
    }
    return false;
  };
  if (drive(done_or_stopped, kNoDeadline) == Outcome::stalled) {
    fail_stalled(&probe);
  }
}

Flow::Flow(Flow&& other) noexcept
    : dataflow_(std::move(other.dataflow_)),
      exceptions_(other.exceptions_),
      moved_(true),
      reported_(other.reported_) {}

Flow& Flow::operator=(Flow&& other) noexcept {
  Flow incoming(std::move(other));
  dataflow_.swap(incoming.dataflow_);
  std::swap(reported_, incoming.reported_);
  return *this;
}

Flow::~Flow() noexcept(false) {
  if (!dataflow_ || reported_) {
    return;
  }
  if (std::uncaught_exceptions() > exceptions_) {
    dataflow_->cancel("an exception left the scope of its handle");
  } else if (!moved_) {
    wait();
  } else {
    try {
      wait();
    } catch (...) {
      dataflow_->worker().deferred_error_ = std::current_exception();
    }
  }
}

bool Flow::wait() {
  if (!dataflow_) {
    detail::fail("this dataflow handle was moved from");
  }
  detail::Dataflow& dataflow = *dataflow_;
  try {
    if (dataflow.running()) {
      dataflow.close_inputs();
      dataflow.worker().run_until([&] { return !dataflow.running(); });
    }
    dataflow.cancel();  // One that has stopped is freed now.
    dataflow.throw_if_stopped(false);
  } catch (const std::exception& error) {
    reported_ = true;
    dataflow.cancel(error.what());
    throw;
  } catch (...) {
    reported_ = true;
    dataflow.cancel("an exception ended the wait for it");
    throw;
  }
  return finished();
}

void Flow::cancel() {
  if (dataflow_) {
    dataflow_->cancel();
  }
}

bool Flow::finished() const {
  return dataflow_ && dataflow_->state() == detail::Dataflow::State::finished;
}

bool Flow::cancelled() const {
  return dataflow_ && dataflow_->state() > detail::Dataflow::State::finished;
}

}  // namespace millrace
