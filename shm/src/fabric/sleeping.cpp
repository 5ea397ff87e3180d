// How a worker waits for news: it spins or yields, and then sleeps at its doorbell.
#include "fabric/shm_fabric.hpp"

#include <sched.h>

namespace millrace::detail {
namespace {

constexpr int kSpinsPerClockLook = 128;
// Handing the CPU to a peer that shares it costs less than a sleep and a wake-up.
constexpr int kYieldsBeforeSleep = 3;
// But a busy stranger keeps it for a whole time slice, which a sleeper's wake-up would cut short.
constexpr auto kSlowYield = std::chrono::microseconds(500);  // For each worker on the CPU,
constexpr std::size_t kMostSharersAwaited = 4;               // up to this many.
// With this many, waking them all for each piece of news costs more than any stranger.
constexpr std::size_t kSharersOutweighingStranger = 16;
constexpr std::uint32_t kWaitsAfterSlowYield = 1024;
// A process that dies with a lock wakes nobody.
constexpr auto kLockNap = std::chrono::milliseconds(10);

}  // namespace

void ShmFabric::wake_all() {
  Bells<>::news_written();
  for (std::size_t cluster = 0; cluster < group_.clusters().size(); ++cluster) {
    wake_cluster(cluster);
  }
}

void ShmFabric::await_lock(std::uint32_t& word, std::uint32_t value) {
  if (group_.failed()) {
    throw_failure();
  }
  Machine::sleep(word, value, Clock::now() + kLockNap);
}

void ShmFabric::wake() { Bells<>::ring_from_outside(*bed_.bell); }

bool ShmFabric::has_news() const {
  if (group_.failed() || Bells<>::is_rung_from_outside(*bed_.bell) ||
      (finishing_ && group_.all_finished())) {
    return true;
  }
  return std::ranges::any_of(inlets_, [](const Inlet& inlet) { return inlet.ring.peek(); }) ||
         std::ranges::any_of(post_readers_, &RingReader<>::peek) || (tally_ && tally_->has_news());
}

bool ShmFabric::yield(FunctionRef<bool()> found) {
  while (bulk_yields_ != 0) {
    --bulk_yields_;
    ::sched_yield();
    if (found()) {
      return true;
    }
  }
  if (waits_without_yield_ != 0) {
    --waits_without_yield_;
    return false;
  }
  const std::size_t sharers = group_.options().workers_per_cpu;
  const Clock::duration slow = sharers >= kSharersOutweighingStranger
                                   ? Clock::duration::max()
                                   : kSlowYield * std::min(sharers, kMostSharersAwaited);
  for (int i = 0; i < kYieldsBeforeSleep && waits_without_yield_ == 0; ++i) {
    if (found()) {
      return true;
    }
    const Clock::time_point before = Clock::now();
    ::sched_yield();
    waits_without_yield_ = Clock::now() - before > slow ? kWaitsAfterSlowYield : 0;
  }
  return false;
}

bool ShmFabric::spin(Clock::time_point deadline) {
  const bool backlogged = !touched_.empty();
  const auto found = [&] { return has_news() || (backlogged && drain_backlogs()); };
  if (group_.options().spin == Clock::duration::zero()) {
    return false;
  }
  if (group_.options().oversubscribed) {
    return yield(found);
  }
  for (std::optional<Clock::time_point> start;;) {
    for (int i = 0; i < kSpinsPerClockLook; ++i) {
      if (found()) {
        return true;
      }
      Machine::pause();
    }
    const Clock::time_point now = Clock::now();
    start = start.value_or(now);
    if (now >= deadline || now - *start >= group_.options().spin) {
      return now >= deadline;
    }
  }
}

Fabric::Wakeup ShmFabric::sleep(const Wait& terms) {
  bool stalled = false;
  if (!spin(terms.deadline)) {
    const bool for_good = terms.only_peers_can_wake && terms.deadline == Clock::time_point::max();
    const bool backlogged = !touched_.empty();
    const std::uint32_t stalls = group_.stalls();
    const std::span<const Bed> neighbours = group_.beds(cluster_of[index()]);
    ++traffic_.sleeps;
    Machine::store(bed_.bell->wants_room, backlogged ? 1 : 0, std::memory_order_relaxed);
    Bells<>::sleep(
        bed_, for_good, terms.deadline, [&] { return has_news() || drain_backlogs(); },
        [&](std::int32_t asleep) {
          if (asleep >= std::ssize(neighbours)) {
            group_.check_for_stall(index());
          }
        });
    Machine::store(bed_.bell->wants_room, 0, std::memory_order_relaxed);
    Bells<>::pass_on(neighbours);
    stalled = for_good && group_.stalls() != stalls;
  }
  Bells<>::answer_outside(*bed_.bell);
  if (unannounced_) {
    flush();
  }
  return stalled ? Wakeup::stalled : Wakeup::look_again;
}

}  // namespace millrace::detail
