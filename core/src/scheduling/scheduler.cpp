#include <millrace/scheduling/scheduler.hpp>
#include <millrace/support/flag_guard.hpp>

#include "scheduling/mailbox.hpp"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

namespace millrace {
namespace {

// Spare buffers go back to the system when they have not been needed for this long.
constexpr auto kTrimInterval = std::chrono::milliseconds(500);
constexpr std::uint32_t kStepsPerClockLook = 4096;
constexpr auto kNever = Clock::time_point::max();

struct Timer {
  Clock::time_point time;
  Activator target;
  bool operator<(const Timer& other) const { return time > other.time; }  // Earliest on top.
};

/// The last result of a look-up, which is mostly the next one's too.
template <class T>
struct Recent {
  std::uint64_t key = ~std::uint64_t{0};
  T* value = nullptr;
};

struct RemoteEntry {
  std::shared_ptr<detail::RemoteSlot> slot;
  Activator target;
  bool expected;
};

}  // namespace

struct Scheduler::State {
  boost::unordered_flat_map<std::uint32_t, std::unique_ptr<Tasklet>> tasklets;
  std::uint32_t next_tasklet = 0;
  std::optional<std::uint32_t> running;
  bool running_removed = false;
  Recent<Tasklet> recent_tasklet;

  boost::unordered_flat_map<std::uint32_t, std::unique_ptr<Listener>> listeners;
  std::vector<std::unique_ptr<Listener>> stopped_listeners;  // One of them may be running.
  detail::Vec<std::uint32_t> new_listeners;
  Recent<Listener> recent_listener;  // Never a new one.

  detail::Vec<Timer> timers;
  detail::Vec<Activator> waiting_for_room;
  std::uint64_t waited_for = 0;              // The workers that were behind.
  std::shared_ptr<detail::Mailbox> mailbox;  // Made with the first remote activator.
  std::vector<RemoteEntry> remotes;

  std::uint32_t steps = 0;
  Clock::time_point next_trim;
};

void RemoteActivator::activate() const {
  if (target_ && !target_->slot->posted.exchange(true, std::memory_order_acq_rel)) {  // SYNC posted
    target_->mailbox->post(target_->slot.get(), false);
  }
}

void Activator::activate_at(Clock::time_point time) const {
  if (live()) {
    scheduler_->add_timer(*this, time);
  }
}

void Activator::activate_after(Clock::duration delay) const {
  if (live()) {
    const Clock::time_point now = scheduler_->fabric().now();
    activate_at(delay >= kNever - now ? kNever : now + delay);
  }
}

RemoteActivator Activator::remote() const {
  return live() ? scheduler_->add_remote(*this) : RemoteActivator();
}

Scheduler::Scheduler(Fabric& fabric) : fabric_(fabric), state_(new State()) {}

Scheduler::~Scheduler() {
  remove_all();
  if (state_->mailbox) {
    state_->mailbox->close();
  }
}

std::uint32_t Scheduler::spawn(std::unique_ptr<Tasklet> tasklet) {
  const std::uint32_t id = state_->next_tasklet++;
  state_->tasklets.emplace(id, std::move(tasklet));
  root_.child(id).activate();
  return id;
}

void Scheduler::remove(std::uint32_t tasklet) {
  const auto found = state_->tasklets.find(tasklet);
  if (found == state_->tasklets.end()) {
    return;
  }
  if (state_->running == tasklet) {
    state_->running_removed = true;
    return;
  }
  // Its destructor may use the scheduler, so it runs when the tables are in order again.
  const std::unique_ptr<Tasklet> removed = std::move(found->second);
  state_->tasklets.erase(found);
  state_->recent_tasklet = {};
  root_.remove(tasklet);
  if (std::erase_if(state_->timers, [](const Timer& timer) { return !timer.target.live(); }) != 0) {
    std::make_heap(state_->timers.begin(), state_->timers.end());
  }
}

void Scheduler::remove_all() {
  while (!state_->tasklets.empty()) {
    remove(state_->tasklets.begin()->first);
  }
}

Activator Scheduler::activator(Address address) {
  const auto path = address.path();
  if (path.empty() || path[0] >= state_->next_tasklet) {
    detail::fail("no tasklet has this address: its first number must be one that spawn returned");
  }
  Activations* node = root_.find(path[0]);
  for (std::size_t i = 1; node != nullptr && i < path.size(); ++i) {
    node = &node->child(path[i]);
  }
  return {this, node};
}

void Scheduler::listen(std::uint32_t channel, Listener listener) {
  stop_listening(channel);
  state_->listeners.emplace(channel, std::make_unique<Listener>(std::move(listener)));
  state_->new_listeners.push_back(channel);
}

void Scheduler::listen(std::uint32_t channel, Activator target) {
  listen(channel, [this, target = std::move(target)](const Header& header, Message& message) {
    fabric_.keep(header, message);
    target.activate();
  });
}

void Scheduler::stop_listening(std::uint32_t channel) {
  if (const auto found = state_->listeners.find(channel); found != state_->listeners.end()) {
    state_->stopped_listeners.push_back(std::move(found->second));
    state_->listeners.erase(found);
    state_->recent_listener = {};
  }
}

void Scheduler::activate_when_clear(Activator target) {
  auto& waiting = state_->waiting_for_room;
  state_->waited_for |= fabric_.workers_behind();
  const auto same = [&](const Activator& own) { return own.node_ == target.node_; };
  if (std::none_of(waiting.begin(), waiting.end(), same)) {
    waiting.push_back(std::move(target));
  }
}

inline bool Scheduler::has_room_again() const {
  return !state_->waiting_for_room.empty() &&
         (!fabric_.congested() || (state_->waited_for & ~fabric_.workers_behind()) != 0);
}

void Scheduler::add_timer(const Activator& target, Clock::time_point time) {
  ++target.node_->timers_;
  state_->timers.push_back({time, target});
  std::push_heap(state_->timers.begin(), state_->timers.end());
}

void Scheduler::fire_timers() {
  auto& timers = state_->timers;
  for (const auto now = fabric_.now(); !timers.empty() && timers.front().time <= now;) {
    std::pop_heap(timers.begin(), timers.end());
    --timers.back().target.node_->timers_;
    timers.back().target.activate();
    timers.pop_back();
  }
}

RemoteActivator Scheduler::add_remote(const Activator& target, bool expected) {
  if (!state_->mailbox) {
    state_->mailbox = std::make_shared<detail::Mailbox>(fabric_);
  }
  auto slot = std::make_shared<detail::RemoteSlot>();
  slot->number = static_cast<std::uint32_t>(state_->remotes.size());
  state_->remotes.push_back({slot, target, expected});
  RemoteActivator remote;
  remote.target_ = std::make_shared<detail::RemoteTarget>();
  remote.target_->mailbox = state_->mailbox;
  remote.target_->slot = std::move(slot);
  return remote;
}

void Scheduler::take_remote_activations() {
  auto& remotes = state_->remotes;
  state_->mailbox->drain([&](detail::RemoteSlot& slot, bool abandoned) {
    const std::uint32_t number = slot.number;
    if (abandoned) {
      std::swap(remotes[number], remotes.back());
      remotes[number].slot->number = number;
      remotes.pop_back();
    } else {
      slot.posted.exchange(false, std::memory_order_acq_rel);  // SYNC posted
      remotes[number].target.activate();
    }
  });
}

inline void Scheduler::dispatch(const Header& header, Message& message) {
  Recent<Listener>& recent = state_->recent_listener;
  if (recent.key != header.channel) [[unlikely]] {
    // A listener that was added during this receive has yet to get the channel's earlier messages.
    const auto& waiting = state_->new_listeners;
    const auto found = state_->listeners.find(header.channel);
    if (found == state_->listeners.end() || std::ranges::count(waiting, header.channel) != 0) {
      return fabric_.keep(header, message);
    }
    recent = {header.channel, found->second.get()};
  }
  (*recent.value)(header, message);
}

inline void Scheduler::run_tasklet(Activations& node) {
  const std::uint32_t id = node.index();
  if (state_->recent_tasklet.key != id) [[unlikely]] {
    state_->recent_tasklet = {id, state_->tasklets.find(id)->second.get()};
  }
  Tasklet& tasklet = *state_->recent_tasklet.value;
  state_->running = id;
  state_->running_removed = false;
  const auto settle = [&](bool unfinished) {
    state_->running.reset();
    if (!unfinished || state_->running_removed) {
      remove(id);
    }
  };
  bool unfinished = false;
  try {
    unfinished = tasklet.schedule(node);
  } catch (...) {
    settle(false);
    throw;
  }
  settle(unfinished);
}

bool Scheduler::step() {
  if (stepping_) {
    detail::fail(
        "a worker cannot step or wait inside an operator or tasklet: return, and ask for "
        "another activation");
  }
  if (deferred_error_) [[unlikely]] {
    std::rethrow_exception(std::exchange(deferred_error_, nullptr));
  }
  const detail::FlagGuard guard(stepping_);
  detail::Vitals& vitals = *vitals_;
  const detail::Doing doing(vitals, detail::Vitals::kStepping);
  State& state = *state_;
  const auto to_listener = [this](const Header& header, Message& message) {
    dispatch(header, message);
  };
  std::size_t received = 0;
  while (!state.new_listeners.empty()) {
    const std::uint32_t channel = state.new_listeners.back();
    state.new_listeners.pop_back();
    received += fabric_.receive(channel, to_listener);
  }
  received += fabric_.receive(to_listener);
  state.stopped_listeners.clear();
  if (state.mailbox && state.mailbox->has_news()) {
    take_remote_activations();
  }
  if (!state.timers.empty()) {
    fire_timers();
  }
  if (has_room_again()) {
    state.waited_for = 0;
    for (const Activator& target : state.waiting_for_room) {
      target.activate();
    }
    state.waiting_for_room.clear();
  }
  const bool any_active = active();
  if (any_active) {
    root_.for_each([this](Activations& node) { run_tasklet(node); });
  }
  fabric_.flush();
  if (++state.steps % kStepsPerClockLook == 0) {
    trim_now_and_then();
  }
  if (vitals.asked.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    on_cue_(Cue::asked);
  }
  return any_active || received != 0 || holding_back_ != 0;
}

void Scheduler::trim_now_and_then() {
  if (const auto now = fabric_.now(); now >= state_->next_trim) {
    fabric_.pool().trim();
    state_->next_trim = now + kTrimInterval;
  }
}

Fabric::Wakeup Scheduler::sleep(Clock::time_point deadline) {
  State& state = *state_;
  if (!state.timers.empty()) {
    deadline = std::min(deadline, state.timers.front().time);
  }
  const bool has_spares = fabric_.pool().stats().spare_bytes != 0;
  const bool trims = has_spares && state.next_trim < deadline;
  const bool outside =
      std::any_of(state.remotes.begin(), state.remotes.end(),
                  [](const RemoteEntry& entry) { return entry.expected && entry.target.live(); });
  const Fabric::Wait terms{trims ? state.next_trim : deadline, !outside};
  const detail::Doing doing(*vitals_, detail::Vitals::kWaiting);
  if (vitals_->observed == 0) [[likely]] {
    return fabric_.wait(terms);
  }
  on_cue_(Cue::wait_started);
  const Fabric::Wakeup wakeup = fabric_.wait(terms);
  on_cue_(Cue::wait_ended);
  return wakeup;
}

Scheduler::Outcome Scheduler::drive(FunctionRef<bool()> done, Clock::time_point deadline) {
  // Even if it is done already, what this worker has to tell its peers must go out.
  for (bool slept = false;;) {
    const bool worked = step();
    if (done()) {
      return Outcome::done;
    }
    if (deadline != kNever && fabric_.now() >= deadline) {
      return Outcome::timed_out;
    }
    if (slept && !worked) {
      trim_now_and_then();  // Only a wait that ended with no news is worth a look at the clock.
    }
    slept = !active() && !has_room_again() && state_->new_listeners.empty();
    if (slept && sleep(deadline) == Fabric::Wakeup::stalled) {
      return Outcome::stalled;
    }
  }
}

void Scheduler::run_until(FunctionRef<bool()> done) {
  if (drive(done, kNever) == Outcome::stalled) {
    detail::fail(
        "this wait can never end: every worker is asleep, nothing is in flight, and no "
        "timer or other thread can wake one");
  }
}

bool Scheduler::run_until(FunctionRef<bool()> done, Clock::time_point deadline) {
  if (deadline == kNever) {
    run_until(done);
    return true;
  }
  return drive(done, deadline) == Outcome::done;
}

void Scheduler::run() {
  run_until([this] { return state_->tasklets.empty(); });
}

}  // namespace millrace
