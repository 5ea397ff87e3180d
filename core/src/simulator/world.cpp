#include "simulator/world.hpp"

#include "simulator/simulated_fabric.hpp"

#include <fmt/core.h>
#include <algorithm>

namespace millrace::detail {
namespace {

constexpr std::size_t kMostSimulatedWorkers = 64;
// In real time: how long a group that is all asleep waits for a thread that is no worker.
constexpr auto kThreadPatience = std::chrono::seconds(60);

}  // namespace

World::World(const Simulation& simulation)
    : simulation_(simulation), random_(Random::mix(simulation.seed)), actors_(simulation.workers) {
  const Weather weather = Weather::draw(random_);
  if (weather.kind == Weather::Kind::large_group && actors_.size() > 1) {
    hosts_ = std::make_unique<SimulatedHosts>(*this, weather.delay_ns);
  }
  for (std::size_t worker = 0; worker < actors_.size(); ++worker) {
    Actor& actor = actors_[worker];
    actor.fabric = std::make_unique<SimulatedFabric>(*this, worker, weather, hosts_.get(),
                                                     actor.memory.heap());
    actor.goes_on = now_ + actor.fabric->draw_cost();
  }
}

World::~World() = default;

void World::run(FunctionRef<void(Fabric&)> each) {
  for (std::size_t worker = 0; worker < actors_.size(); ++worker) {
    actors_[worker].fiber.emplace(actors_[worker].memory.stack(), [this, worker, each]() -> Fiber& {
      act(worker, each);
      actors_[worker].goes_on = kEndOfTime;
      return ++ended_ == actors_.size() ? caller_ : next_turn();
    });
  }
  caller_.switch_to(next_turn());
}

void World::act(std::size_t worker, FunctionRef<void(Fabric&)> each) {
  SimulatedFabric& own = fabric(worker);
  try {
    each(own);
    if (++returned_ == actors_.size()) {
      nudge_all();
    }
    // Its peers still need what it has to send, and their buffers back.
    own.drop_held_messages();
    while (returned_ != actors_.size()) {
      own.receive([](const Header&, Message&) {});
      own.flush();
      if (returned_ != actors_.size()) {
        own.wait({.only_peers_can_wake = true});
      }
    }
  } catch (const PeerError& error) {
    record({worker, error.what(), std::current_exception(), true});
  } catch (const std::exception& error) {
    record({worker, error.what(), std::current_exception()});
  } catch (...) {
    record({worker, "an exception that is no std::exception", std::current_exception()});
  }
}

void World::record(Failure failure) {
  if (!failure_ || (failure_->consequence && !failure.consequence)) {
    failure_ = std::move(failure);
  }
  nudge_all();
}

std::optional<std::size_t> World::clear() {
  // Dropping a borrowed buffer sends it home, and it may have been lent on.
  for (bool again = true; std::exchange(again, false);) {
    for (const Actor& actor : actors_) {
      again |= actor.fabric->drop_packets();
    }
  }
  for (std::size_t worker = 0; worker < actors_.size(); ++worker) {
    if (fabric(worker).pool().stats().used_bytes != 0) {
      return worker;
    }
  }
  return std::nullopt;
}

void World::spend(Clock::duration cost) {
  actors_[running_].goes_on = now_ + cost;
  hand_over();
}

Fabric::Wakeup World::sleep(Clock::time_point until, bool only_peers_can_wake) {
  Actor& own = actors_[running_];
  // A worker that waits for the rest to return has no reason to, if they did while it flushed.
  const bool over = failure_ || returned_ == actors_.size();
  own.goes_on = over || own.rung.load(std::memory_order_relaxed) ? now_ : std::max(until, now_);
  own.asleep = true;
  own.expects_thread = !only_peers_can_wake;
  hand_over();
  own.asleep = own.expects_thread = false;
  own.rung.exchange(false, std::memory_order_acquire);  // SYNC simulated-ring
  return std::exchange(own.stalled, false) ? Fabric::Wakeup::stalled : Fabric::Wakeup::look_again;
}

void World::nudge(std::size_t worker, Clock::time_point when) {
  if (Actor& actor = actors_[worker]; actor.asleep) {
    actor.goes_on = std::min(actor.goes_on, when);
  }
}

void World::nudge_all() {
  for (std::size_t worker = 0; worker < actors_.size(); ++worker) {
    nudge(worker, now_ + fabric(worker).draw_cost());
  }
}

void World::ring(std::size_t worker) {
  const std::lock_guard lock(mutex_);
  actors_[worker].rung.store(true, std::memory_order_release);  // SYNC simulated-ring
  any_rung_.store(true, std::memory_order_release);             // SYNC any-rung
  ringing_.notify_one();
}

void World::hand_over() {
  Fiber& own = *actors_[running_].fiber;
  if (Fiber& next = next_turn(); &next != &own) {
    own.switch_to(next);
  }
}

Fiber& World::next_turn() {
  if (turns_ == simulation_.crash_after_turns && returned_ != actors_.size()) {
    record({running_, fmt::format("crashed after {} turns, as asked", turns_)});
  }
  if (turns_++ == simulation_.max_turns) {
    record({running_,
            fmt::format("the run has not ended after {} turns; if it is only long, raise max_turns",
                        simulation_.max_turns)});
  }
  for (;; end_standstill()) {
    const bool rung = any_rung_.load(std::memory_order_relaxed) &&
                      any_rung_.exchange(false, std::memory_order_acquire);  // SYNC any-rung
    Clock::time_point earliest = kEndOfTime;
    std::size_t worker = 0;
    for (Actor& actor : actors_) {
      if (rung && actor.rung.load(std::memory_order_relaxed)) {
        nudge(worker, now_);
      }
      if (actor.goes_on < earliest) {
        earliest = actor.goes_on;
        running_ = worker;
      }
      ++worker;
    }
    if (earliest != kEndOfTime) {
      now_ = earliest;
      return *actors_[running_].fiber;
    }
  }
}

// Everyone sleeps without a deadline, and nothing is in flight.
void World::end_standstill() {
  const auto hopeful = std::ranges::find_if(actors_, &Actor::expects_thread);
  if (hopeful == actors_.end()) {
    for (Actor& actor : actors_) {
      actor.stalled = true;
    }
    return nudge_all();
  }
  std::unique_lock lock(mutex_);
  if (!ringing_.wait_for(lock, kThreadPatience,
                         [this] { return any_rung_.load(std::memory_order_relaxed); })) {
    record({static_cast<std::size_t>(hopeful - actors_.begin()),
            fmt::format("every worker sleeps, and no other thread has woken this one in {} s",
                        kThreadPatience.count())});
  }
}

void check_simulation(const Simulation& simulation) {
  if (simulation.workers < 1 || simulation.workers > kMostSimulatedWorkers) {
    fail(fmt::format("a simulation has from 1 to {} workers, not {}", kMostSimulatedWorkers,
                     simulation.workers));
  }
  check_memory_budget(simulation.memory_bytes);
}

void run_simulation(const Simulation& simulation, FunctionRef<void(Fabric&)> each) {
  auto world = std::make_unique<World>(simulation);
  world->run(each);
  std::optional<World::Failure> failure = world->failure();
  if (const auto owner = world->clear()) {
    if (!failure) {
      failure = {*owner,
                 "a batch outlived its worker's function: copy its records with "
                 "millrace::own"};
    }
    // The batch will go back to its pool some time, so that must stay.
    static auto* const haunted = new std::vector<std::unique_ptr<World>>;
    static std::mutex haunted_mutex;
    const std::lock_guard lock(haunted_mutex);
    haunted->push_back(std::move(world));
  }
  if (failure) {
    throw WorkerError(fmt::format("seed {} with {} workers: worker {}: {}", simulation.seed,
                                  simulation.workers, failure->worker, failure->message),
                      failure->worker, failure->cause);
  }
}

}  // namespace millrace::detail
