#include <millrace/dataflow/worker_core.hpp>

#include <fmt/core.h>

namespace millrace::detail {

void Lifetime::fail_with_current_exception() {
  try {
    throw;
  } catch (const std::exception& error) {
    cancel(fmt::format("on worker {}: {}", flow_.fabric().index(), error.what()));
  } catch (...) {
    cancel(fmt::format("an operator threw on worker {}", flow_.fabric().index()));
  }
}

void Lifetime::cancel(std::string_view failure) {
  const std::shared_ptr<Dataflow> alive = flow_.shared_from_this();
  if (state > FlowState::running) {
    if (flow_.activator().pending()) {
      flow_.remove_tasklet();  // It has stopped, and has not yet been freed.
    }
    return;
  }
  failure_ = failure;
  failed_here_ = true;
  flow_.wire.broadcast(Signal::cancel, std::as_bytes(std::span(failure)));
  flow_.fabric().flush();
  stop();
}

void Lifetime::on_cancel(std::string_view failure) {
  failure_ = failure;
  if (!failure_.empty()) {
    flow_.worker().peer_failure = std::make_exception_ptr(PeerError(failure_));
  }
  stop();
}

// From here on no progress is published, so what is dropped cannot look like a completion.
void Lifetime::stop() {
  state = failure_.empty() ? FlowState::cancelled : FlowState::failed;
  flow_.remove_tasklet();
}

void Lifetime::fail_later(const std::string& failure, const Activator& watcher) {
  pending_failure_ = failure;
  flow_.watchers.watch_all(watcher);
  for (const auto& own : flow_.operators()) {
    if (own->waits_for_outside) {
      own->activator.activate();  // It may stop listening, which lets a stall be found.
    }
  }
}

void Lifetime::throw_if_stopped(bool unexpected) const {
  if (state == FlowState::failed) {
    const std::string message = fmt::format("dataflow \"{}\" failed: {}", flow_.name(), failure_);
    if (failed_here_) {
      throw Error(message);
    }
    throw PeerError(message);
  }
  if (state == FlowState::cancelled && unexpected) {
    fail(fmt::format("dataflow \"{}\" was cancelled, so this wait can never end", flow_.name()));
  }
}

}  // namespace millrace::detail
