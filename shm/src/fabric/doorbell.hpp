// How a worker sleeps and is woken, and how the group notices that everyone is asleep for good.
//
// No wake-up is lost: the sleeper stores its state, fences, and looks for news; a sender stores its
// news, fences, and looks at the state. Whichever fence comes second sees the other side's store.
#pragma once

#include "fabric/machine.hpp"

#include <array>
#include <bit>
#include <span>

namespace millrace::detail {

inline constexpr std::size_t kMaxWorkers = 1024;

/// A worker's doorbell, in shared memory.
struct Doorbell {
  static constexpr std::uint32_t kAwake = 0;
  static constexpr std::uint32_t kAsleep = 1;
  static constexpr std::uint32_t kAsleepForGood = 2;  // Only a peer can wake it.
  static constexpr std::uint32_t kPoked = 4;          // A bit that `ring_from_outside` adds.

  alignas(kApartBytes) std::uint32_t state;
  std::uint32_t wants_room;  // It sleeps with frames that did not fit a ring.
  alignas(kApartBytes) std::uint32_t rung_from_outside;
  alignas(kApartBytes) std::array<std::uint64_t, kMaxWorkers / 64> senders_with_news;
};
static_assert(sizeof(Doorbell) == 3 * kApartBytes);

template <class M = Machine>
class Bells {
 public:
  /// `asleep_for_good` counts the group's sleepers in that state. The sleeper adds itself last, and
  /// its waker, who is awake, takes it off: so it equals the group's size only in a true stall.
  explicit Bells(std::int32_t& asleep_for_good) : asleep_for_good_(&asleep_for_good) {}

  /// Call it between writing news and `mark` or `ring`. One serves any number of them.
  static void news_written() { M::fence(std::memory_order_seq_cst); }  // SYNC sleep

  /// Notes that `sender` has news, for groups too large to poll every ring.
  static void mark(Doorbell& bell, std::size_t sender) {
    std::uint64_t& word = bell.senders_with_news[sender / 64];
    const std::uint64_t bit = std::uint64_t{1} << (sender % 64);
    if ((M::load(word, std::memory_order_relaxed) & bit) == 0) {
      M::fetch_or(word, bit, std::memory_order_relaxed);
      news_written();
    }
  }

  /// Takes the marks of 64 senders. Their news is visible afterwards.
  static std::uint64_t take_marks(std::uint64_t& word) {
    if (M::load(word, std::memory_order_relaxed) == 0) {
      return 0;
    }
    const std::uint64_t marks = M::exchange(word, 0, std::memory_order_relaxed);
    M::fence(std::memory_order_seq_cst);  // SYNC sleep: with a sender that saw its mark still set
    return marks;
  }

  /// Wakes the bell's worker if it sleeps.
  void ring(Doorbell& bell) const {
    if (M::load(bell.state, std::memory_order_relaxed) == Doorbell::kAwake) [[likely]] {
      return;
    }
    const std::uint32_t before =
        M::exchange(bell.state, Doorbell::kAwake, std::memory_order_seq_cst);
    if ((before & Doorbell::kAsleepForGood) != 0) {
      M::fetch_add(*asleep_for_good_, -1, std::memory_order_seq_cst);
    }
    if (before != Doorbell::kAwake) {
      M::wake(bell.state);
    }
  }

  /// Ends the worker's current sleep, or else its next, from any thread. The count of sleepers is
  /// left to the worker: a thread that is late in correcting it would make a stall appear.
  static void ring_from_outside(Doorbell& bell) {
    // A plain store would hide what an earlier ringer has released.
    M::exchange(bell.rung_from_outside, 1, std::memory_order_release);  // SYNC rung
    news_written();
    if (M::load(bell.state, std::memory_order_relaxed) != Doorbell::kAwake) {
      M::fetch_or(bell.state, Doorbell::kPoked, std::memory_order_seq_cst);
      M::wake(bell.state);
    }
  }
  static bool is_rung_from_outside(Doorbell& own) {
    return M::load(own.rung_from_outside, std::memory_order_relaxed) != 0;
  }
  /// After a sleep: takes the rings from outside. Their news is visible afterwards.
  static void answer_outside(Doorbell& own) {
    if (is_rung_from_outside(own)) {
      M::exchange(own.rung_from_outside, 0, std::memory_order_acquire);  // SYNC rung
    }
  }

  /// Wakes a writer that sleeps for want of room, after a reader has made some.
  void ring_for_room(Doorbell& bell) const {
    news_written();
    if (M::load(bell.wants_room, std::memory_order_relaxed) != 0) {
      ring(bell);
    }
  }

  /// Sleeps until rung or `deadline`, unless `has_news()`. If `for_good`, it calls `counted` with
  /// the number of such sleepers, this one included, before it sleeps.
  template <class HasNews, class Counted>
  void sleep(Doorbell& own, bool for_good, std::chrono::steady_clock::time_point deadline,
             HasNews&& has_news, Counted&& counted) const {
    const std::uint32_t state = for_good ? Doorbell::kAsleepForGood : Doorbell::kAsleep;
    M::store(own.state, state, std::memory_order_relaxed);
    M::fence(std::memory_order_seq_cst);  // SYNC sleep
    const bool sleeps = !has_news();
    if (sleeps) {
      if (for_good) {
        counted(M::fetch_add(*asleep_for_good_, 1, std::memory_order_seq_cst) + 1);
      }
      M::sleep(own.state, state, deadline);
    }
    const bool rung =
        (M::exchange(own.state, Doorbell::kAwake, std::memory_order_seq_cst) & state) == 0;
    if (for_good && sleeps != rung) {
      M::fetch_add(*asleep_for_good_, sleeps ? -1 : 1, std::memory_order_seq_cst);
    }
  }

  /// For the sleeper that has counted the whole group: counts a stall and wakes everyone, unless
  /// one of them is about to wake anyway.
  template <class Workers, class BellOf>
  void check_for_stall(Doorbell& own, Workers& workers, BellOf bell_of,
                       std::uint32_t& stalls) const {
    const std::uint32_t before = M::load(stalls, std::memory_order_seq_cst);
    for (auto& worker : workers) {
      if (M::load(bell_of(worker).state, std::memory_order_seq_cst) != Doorbell::kAsleepForGood) {
        return;
      }
    }
    // It wakes itself first, or one who falls asleep again meanwhile would find a second stall.
    ring(own);
    M::store(stalls, before + 1, std::memory_order_seq_cst);  // Two may have found the same one.
    news_written();
    for (auto& worker : workers) {
      ring(bell_of(worker));
    }
  }

 private:
  std::int32_t* asleep_for_good_;
};

}  // namespace millrace::detail
