// A simulated group: its clock, and whose turn it is.
//
// Every worker has a time at which it goes on, and the earliest one runs. Random costs and delays
// therefore decide the order, and no worker or message is passed over for ever.
#pragma once

#include <millrace/simulate.hpp>

#include "simulator/fiber.hpp"
#include "simulator/random.hpp"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>

namespace millrace::detail {

class SimulatedFabric;
struct SimulatedHosts;

class World {
 public:
  static constexpr Clock::time_point kEndOfTime = Clock::time_point::max();

  struct Failure {
    std::size_t worker;
    std::string message;
    std::exception_ptr cause;
    bool consequence = false;
  };

  explicit World(const Simulation& simulation);
  ~World();

  /// Runs `each` on all workers, until all have returned or thrown.
  void run(FunctionRef<void(Fabric&)> each);
  /// Drops all messages. Returns a worker some of whose buffers are still in use then, if any.
  std::optional<std::size_t> clear();

  [[nodiscard]] const Simulation& simulation() const { return simulation_; }
  [[nodiscard]] const std::optional<Failure>& failure() const { return failure_; }
  [[nodiscard]] Random& random() { return random_; }
  [[nodiscard]] SimulatedFabric& fabric(std::size_t worker) { return *actors_[worker].fabric; }
  [[nodiscard]] Clock::time_point now() const { return now_; }

  /// The running worker lets `cost` pass, and others run meanwhile.
  void spend(Clock::duration cost);
  /// The running worker sleeps until `until`, a `nudge` or a `ring`.
  Fabric::Wakeup sleep(Clock::time_point until, bool only_peers_can_wake);
  /// If `worker` sleeps, it does so until `when` at the latest.
  void nudge(std::size_t worker, Clock::time_point when);
  /// Ends the worker's current sleep, or else its next. Any thread may call it.
  void ring(std::size_t worker);

 private:
  struct Actor {
    FiberMemory memory;
    std::unique_ptr<SimulatedFabric> fabric;
    std::optional<Fiber> fiber;
    Clock::time_point goes_on;
    bool asleep = false;
    bool expects_thread = false;
    bool stalled = false;
    std::atomic<bool> rung{false};
  };

  void act(std::size_t worker, FunctionRef<void(Fabric&)> each);
  void record(Failure failure);
  void nudge_all();
  void hand_over();
  Fiber& next_turn();
  void end_standstill();

  Simulation simulation_;
  Random random_;
  Clock::time_point now_ = Clock::time_point(std::chrono::hours(1));
  std::unique_ptr<SimulatedHosts> hosts_;
  std::deque<Actor> actors_;
  Fiber caller_;
  std::size_t running_ = 0;
  std::size_t returned_ = 0;
  std::size_t ended_ = 0;
  std::uint64_t turns_ = 0;
  std::optional<Failure> failure_;

  std::mutex mutex_;
  std::condition_variable ringing_;
  std::atomic<bool> any_rung_{false};
};

}  // namespace millrace::detail
