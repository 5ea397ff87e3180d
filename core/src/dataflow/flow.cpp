#include <millrace/dataflow/flow.hpp>
#include <millrace/dataflow/worker_core.hpp>

namespace millrace {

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
    dataflow_->lifetime.cancel("an exception left the scope of its handle");
  } else if (!moved_) {
    wait();
  } else {
    try {
      wait();
    } catch (...) {
      dataflow_->worker().control.deferred_error() = std::current_exception();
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
    dataflow.lifetime.cancel();  // One that has stopped is freed now.
    dataflow.lifetime.throw_if_stopped(false);
  } catch (const std::exception& error) {
    reported_ = true;
    dataflow.lifetime.cancel(error.what());
    throw;
  } catch (...) {
    reported_ = true;
    dataflow.lifetime.cancel("an exception ended the wait for it");
    throw;
  }
  return finished();
}

void Flow::cancel() {
  if (dataflow_) {
    dataflow_->lifetime.cancel();
  }
}

bool Flow::finished() const {
  return dataflow_ && dataflow_->state() == detail::FlowState::finished;
}

bool Flow::cancelled() const {
  return dataflow_ && dataflow_->state() > detail::FlowState::finished;
}

}  // namespace millrace
