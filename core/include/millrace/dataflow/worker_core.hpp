// What the dataflows of one worker share: its scheduler, its memory budget, and those who watch it.
#pragma once

#include <millrace/dataflow/dataflow.hpp>
#include <millrace/dataflow/wiring.hpp>
#include <millrace/scheduling/control.hpp>

namespace millrace::detail {

class WorkerCore {
 public:
  /// `watcher` may be null.
  WorkerCore(Scheduler& own, std::size_t memory_bytes, Monitor* watcher);
  /// Cancels what still runs, and throws an error that a moved `Flow` could not.
  void shut_down();

  /// One that is not `saved` takes no checkpoints.
  std::shared_ptr<Dataflow> start(const Name& name, const TimeDomain& domain,
                                  FunctionRef<void(const ScopeCore&)> build, bool saved);
  void run_until(FunctionRef<bool()> done);
  void await(const ProbeState& probe, FunctionRef<bool()> done);
  /// For one probe, or for all dataflows.
  Explanation explain(const ProbeState* probe, Clock::duration patience);

  void add_listener(const std::shared_ptr<EventListener>& listener);
  void emit(Event event) noexcept;

  void count_edges(std::ptrdiff_t change);
  [[nodiscard]] std::size_t memory_bytes() const { return memory_bytes_; }
  /// Each edge's part of the budget.
  [[nodiscard]] std::size_t credit_share_bytes() const { return credit_share_bytes_; }

  Scheduler& scheduler;
  const SchedulerControl control;
  Monitor* const monitor;
  std::vector<Dataflow*> dataflows;
  std::exception_ptr peer_failure;  // Of the last dataflow that failed elsewhere.
  std::uint64_t operators_built = 0;
  std::unique_ptr<CheckpointFolder> folder;  // Null unless its dataflows take checkpoints.

 private:
  [[noreturn]] void fail_stalled(const ProbeState* probe);
  void attach_monitor();

  std::size_t memory_bytes_;
  std::size_t edges_ = 0;
  std::size_t credit_share_bytes_ = 0;
  std::vector<std::weak_ptr<EventListener>> listeners_;
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace millrace::detail
