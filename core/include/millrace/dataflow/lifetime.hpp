// Whether a dataflow runs, and how it stops: by cancellation or failure, here or on another worker.
#pragma once

#include <millrace/scheduling/activator.hpp>

#include <string>

namespace millrace::detail {

class Dataflow;

enum class FlowState : std::uint8_t { building, running, finished, cancelled, failed };

class Lifetime {
 public:
  explicit Lifetime(Dataflow& flow) : flow_(flow) {}

  /// Stops it on all workers. With a `failure`, their waits on it throw.
  void cancel(std::string_view failure = {});
  void fail_with_current_exception();
  void on_cancel(std::string_view failure);

  /// Notes that an operator will fail it once other work is done. From now on a stall is reported
  /// as `failure`, and `watcher` is activated whenever any frontier may have moved.
  void fail_later(const std::string& failure, const Activator& watcher);
  [[nodiscard]] const std::string& pending_failure() const { return pending_failure_; }

  /// Throws if it has failed, and also if it was cancelled when that is `unexpected`.
  void throw_if_stopped(bool unexpected) const;

  FlowState state = FlowState::building;

 private:
  void stop();

  bool failed_here_ = false;
  Dataflow& flow_;
  std::string failure_;
  std::string pending_failure_;
};

}  // namespace millrace::detail
