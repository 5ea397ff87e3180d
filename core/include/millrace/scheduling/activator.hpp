// Handles that ask for a tasklet to run. Once the tasklet has finished they do nothing.
#pragma once

#include <millrace/fabric/fabric.hpp>
#include <millrace/scheduling/activations.hpp>

#include <memory>

namespace millrace {

namespace detail {
struct RemoteTarget;
}

/// Activates one address from any thread. It may outlive the worker. While one exists, the worker
/// expects to be woken from outside, and so never reports a stall.
class RemoteActivator {
 public:
  RemoteActivator() = default;
  /// Asks for a run, and wakes the worker. It never allocates.
  void activate() const;

 private:
  friend class Scheduler;
  std::shared_ptr<detail::RemoteTarget> target_;
};

/// Activates one address, without looking it up, from the worker's own thread.
class Activator {
 public:
  Activator() = default;
  Activator(const Activator& other) : Activator(other.scheduler_, other.node_) {}
  Activator(Activator&& other) noexcept
      : scheduler_(other.scheduler_), node_(std::exchange(other.node_, nullptr)) {}
  Activator& operator=(Activator other) noexcept {
    std::swap(scheduler_, other.scheduler_);
    std::swap(node_, other.node_);
    return *this;
  }
  ~Activator() {
    if (node_ != nullptr) {
      node_->release();
    }
  }

  /// Asks for a run. Several requests before it happens are one.
  void activate() const {
    if (node_ != nullptr) {
      node_->activate();
    }
  }
  /// Asks for a run once `time` has come.
  void activate_at(Clock::time_point time) const;
  /// Asks for a run after `delay`.
  void activate_after(Clock::duration delay) const;
  /// A handle on the same address for other threads.
  [[nodiscard]] RemoteActivator remote() const;

  /// Whether a run has been asked for, now or by a timer.
  [[nodiscard]] bool pending() const { return live() && (node_->queued_ || node_->timers_ != 0); }
  /// @private Whether a run has been asked for without a timer.
  [[nodiscard]] bool queued() const { return live() && node_->queued_; }

 private:
  friend class Scheduler;

  Activator(Scheduler* scheduler, Activations* node) : scheduler_(scheduler), node_(node) {
    if (node_ != nullptr) {
      ++node_->references_;
    }
  }
  [[nodiscard]] bool live() const { return node_ != nullptr && node_->parent_ != nullptr; }

  Scheduler* scheduler_ = nullptr;
  Activations* node_ = nullptr;
};

}  // namespace millrace
