// Layer 2: runs the tasklets that were asked for, and sleeps when none is.
//
// It knows addresses and channels, and nothing of time or graphs. It belongs to one thread.
#pragma once

#include <millrace/scheduling/activator.hpp>
#include <millrace/scheduling/vitals.hpp>
#include <millrace/support/hidden.hpp>

#include <concepts>
#include <exception>
#include <functional>
#include <memory>

namespace millrace {

namespace detail {
class SchedulerControl;
}

/// One worker's event loop.
class Scheduler {
 public:
  /// Gets the messages of one channel as they are received.
  using Listener = std::function<void(const Header&, Message&)>;

  /// `fabric` must outlive the scheduler.
  explicit Scheduler(Fabric& fabric);
  Scheduler(const Scheduler&) = delete;
  Scheduler& operator=(const Scheduler&) = delete;
  ~Scheduler();

  /// The fabric that it receives from and sleeps on.
  [[nodiscard]] Fabric& fabric() const { return fabric_; }
  /// This worker's number, from 0.
  [[nodiscard]] std::size_t index() const { return fabric_.index(); }
  /// The number of workers, this one included.
  [[nodiscard]] std::size_t peers() const { return fabric_.peers(); }

  /// Adds a tasklet, activates it, and returns the first number of its addresses. It is destroyed
  /// when it finishes, or without another run when the worker ends.
  std::uint32_t spawn(std::unique_ptr<Tasklet> tasklet);
  /// The same for a function like `Tasklet::schedule`.
  template <std::predicate<Activations&> F>
  std::uint32_t spawn(F schedule) {
    struct Function final : Tasklet {
      explicit Function(F&& given) : function(std::move(given)) {}
      bool schedule(Activations& activations) override { return function(activations); }
      F function;
    };
    return spawn(std::make_unique<Function>(std::move(schedule)));
  }
  /// Destroys a tasklet without another run; one that is running goes when it returns.
  void remove(std::uint32_t tasklet);

  /// Asks for a run of `address`. That of a finished tasklet is ignored.
  void activate(Address address) { activator(address).activate(); }
  /// A handle on `address`, for repeated activations, timers and other threads.
  Activator activator(Address address);

  /// Sends the channel's messages to `listener`, starting with those that came earlier.
  void listen(std::uint32_t channel, Listener listener);
  /// Activates `target` whenever the channel has something to pull.
  void listen(std::uint32_t channel, Activator target);
  /// Undoes `listen`.
  void stop_listening(std::uint32_t channel);

  /// Receives, and runs each active tasklet once. Returns whether there was anything to do.
  bool step();
  /// Steps, sleeping whenever there is nothing to do, until `done()`. Throws if nothing is left
  /// that could make it true: what another thread changes must come with a `RemoteActivator`.
  void run_until(FunctionRef<bool()> done);
  /// Steps and sleeps until `done()`, which gives true, or the deadline, which gives false.
  bool run_until(FunctionRef<bool()> done, Clock::time_point deadline);
  /// Runs until all tasklets have finished.
  void run();

  /// Whether a step is under way, in which case no other may start.
  [[nodiscard]] bool stepping() const { return stepping_; }
  /// Whether a tasklet waits to be run.
  [[nodiscard]] bool active() const { return !root_.empty(); }

 private:
  friend class Activator;
  friend class detail::SchedulerControl;

  enum class Outcome : std::uint8_t { done, timed_out, stalled };
  Outcome drive(FunctionRef<bool()> done, Clock::time_point deadline);
  void remove_all();
  void activate_when_clear(Activator target);

  enum class Cue : std::uint8_t { asked, wait_started, wait_ended };
  std::exception_ptr deferred_error_;
  std::function<void(Cue)> on_cue_;
  std::size_t holding_back_ = 0;
  detail::Vitals* vitals_ = &own_vitals_;

  struct State;

  void add_timer(const Activator& target, Clock::time_point time);
  RemoteActivator add_remote(const Activator& target, bool expected = true);
  void dispatch(const Header& header, Message& message);
  void run_tasklet(Activations& node);
  [[nodiscard]] bool has_room_again() const;
  void fire_timers();
  void take_remote_activations();
  void trim_now_and_then();
  Fabric::Wakeup sleep(Clock::time_point deadline);

  Fabric& fabric_;
  Activations root_{nullptr, 0};
  detail::Hidden<State> state_;
  bool stepping_ = false;
  detail::Vitals own_vitals_;
};

}  // namespace millrace
