// What a layer that is built on a scheduler needs of it, beyond what programs do.
#pragma once

#include <millrace/scheduling/scheduler.hpp>

namespace millrace::detail {

class SchedulerControl {
 public:
  using Outcome = Scheduler::Outcome;
  using Cue = Scheduler::Cue;

  explicit SchedulerControl(Scheduler& scheduler) : scheduler_(scheduler) {}

  /// As `run_until`, but a stall is a result.
  [[nodiscard]] Outcome drive(FunctionRef<bool()> done, Clock::time_point deadline) const {
    return scheduler_.drive(done, deadline);
  }
  /// Destroys all tasklets.
  void remove_all() const { scheduler_.remove_all(); }
  /// Activates `target` once a worker that congests the fabric has caught up.
  void activate_when_clear(const Activator& target) const {
    scheduler_.activate_when_clear(target);
  }

  /// As `Activator::remote`, but no wait relies on it, so stalls are still reported.
  [[nodiscard]] RemoteActivator unexpected_remote(const Activator& target) const {
    return scheduler_.add_remote(target, false);
  }
  /// An error that could not be thrown where it happened. The next step throws it.
  [[nodiscard]] std::exception_ptr& deferred_error() const { return scheduler_.deferred_error_; }
  /// How many tasklets hold records back for a moment. Until they are gone, a step has work.
  [[nodiscard]] std::size_t& holding_back() const { return scheduler_.holding_back_; }

  [[nodiscard]] Vitals& vitals() const { return *scheduler_.vitals_; }
  /// Has it show itself in `vitals`, and call `on_cue` with what those ask to be told.
  void show(Vitals& vitals, std::function<void(Cue)> on_cue) const {
    scheduler_.vitals_ = &vitals;
    scheduler_.on_cue_ = std::move(on_cue);
  }

 private:
  Scheduler& scheduler_;
};

}  // namespace millrace::detail
