// How a worker sleeps and is woken, and how the group notices that everyone is asleep for good.
//
// No wake-up is lost: the sleeper stores its state, fences, and looks for news; a sender stores its
// news, fences, and looks at the state. Whichever fence comes second sees the other side's store.
//
// Workers sit in clusters, and sleepers are counted by cluster, so no word is written by all. News
// for a whole cluster wakes one of its sleepers, which passes it on to the others.
#pragma once

#include <millrace/fabric/machine.hpp>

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
};
static_assert(sizeof(Doorbell) == 2 * kApartBytes);

/// What a cluster's sleepers share.
struct alignas(kApartBytes) Dormitory {
  /// Those asleep for good, below a number that every change raises. A sleeper adds itself last,
  /// and its waker, who is awake, takes it off: so all counts are full at once only in a true
  /// stall.
  std::uint64_t asleep_for_good;
  std::uint32_t all_wanted;  // The next to wake is to wake the others.
};
static_assert(sizeof(Dormitory) == kApartBytes);

/// Where a worker sleeps.
struct Bed {
  Doorbell* bell;
  Dormitory* dormitory;
  std::size_t process = 0;
};

template <class M = Machine>
class Bells {
 public:
  /// Call it between writing news and ringing. One serves any number of rings.
  static void news_written() { M::fence(std::memory_order_seq_cst); }  // SYNC sleep

  /// Wakes the worker if it sleeps. Returns whether it did.
  static bool ring(const Bed& bed) {
    Doorbell& bell = *bed.bell;
    if (M::load(bell.state, std::memory_order_relaxed) == Doorbell::kAwake) [[likely]] {
      return false;
    }
    const std::uint32_t before =
        M::exchange(bell.state, Doorbell::kAwake, std::memory_order_seq_cst);
    if ((before & Doorbell::kAsleepForGood) != 0) {
      M::fetch_add(bed.dormitory->asleep_for_good, kOneLess, std::memory_order_seq_cst);
    }
    if (before != Doorbell::kAwake) {
      M::wake(bell.state);
    }
    return (before & ~Doorbell::kPoked) != Doorbell::kAwake;
  }

  /// Has all sleepers of a cluster woken, by waking one of each process: another's may be stopped.
  static void ring_cluster(std::span<const Bed> beds) {
    const Bed* woken = nullptr;
    for (const Bed& bed : beds) {
      if ((woken == nullptr || bed.process != woken->process) &&
          M::load(bed.bell->state, std::memory_order_relaxed) != Doorbell::kAwake) {
        M::exchange(bed.dormitory->all_wanted, 1, std::memory_order_release);  // SYNC all-wanted
        woken = ring(bed) ? &bed : woken;
      }
    }
  }
  /// After each sleep: does the rest of a `ring_cluster`.
  static void pass_on(std::span<const Bed> beds) {
    std::uint32_t& wanted = beds[0].dormitory->all_wanted;
    if (M::load(wanted, std::memory_order_relaxed) != 0 &&
        M::exchange(wanted, 0, std::memory_order_acquire) != 0) {  // SYNC all-wanted
      for (const Bed& bed : beds) {
        ring(bed);
      }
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

  /// Wakes the writers that sleep for want of room, after a reader has made some.
  static void ring_for_room(std::span<const Bed> writers) {
    news_written();
    for (const Bed& bed : writers) {
      if (M::load(bed.bell->wants_room, std::memory_order_relaxed) != 0) {
        ring(bed);
      }
    }
  }

  /// Sleeps until rung or `deadline`, unless `has_news()`. If `for_good`, it calls `counted` with
  /// the number of such sleepers in its cluster, this one included, before it sleeps.
  template <class HasNews, class Counted>
  static void sleep(const Bed& own, bool for_good, std::chrono::steady_clock::time_point deadline,
                    HasNews&& has_news, Counted&& counted) {
    const std::uint32_t state = for_good ? Doorbell::kAsleepForGood : Doorbell::kAsleep;
    std::uint64_t& asleep = own.dormitory->asleep_for_good;
    M::store(own.bell->state, state, std::memory_order_relaxed);
    M::fence(std::memory_order_seq_cst);  // SYNC sleep
    const bool sleeps = !has_news();
    if (sleeps) {
      if (for_good) {
        counted(sleepers_in(M::fetch_add(asleep, kOneMore, std::memory_order_seq_cst) + 1));
      }
      M::sleep(own.bell->state, state, deadline);
    }
    const bool rung =
        (M::exchange(own.bell->state, Doorbell::kAwake, std::memory_order_seq_cst) & state) == 0;
    if (for_good && sleeps != rung) {
      M::fetch_add(asleep, sleeps ? kOneLess : kOneMore, std::memory_order_seq_cst);
    }
  }

  /// For the sleeper that has counted its whole cluster: counts a stall and wakes everyone, unless
  /// someone is awake or about to wake. `clusters` has the beds of each.
  template <class Clusters>
  static void check_for_stall(const Bed& own, const Clusters& clusters, std::uint32_t& stalls) {
    // Counts that are read one by one are no snapshot, but twice the same ones are.
    const auto sum_if_full = [&](std::uint64_t& sum) {
      for (const std::span<const Bed> beds : clusters) {
        M::fence(std::memory_order_seq_cst);  // SYNC counted: with another cluster's last sleeper
        const auto word = M::load(beds[0].dormitory->asleep_for_good, std::memory_order_seq_cst);
        if (sleepers_in(word) < std::ssize(beds)) {
          return false;
        }
        sum += word;
      }
      return true;
    };
    std::uint64_t first = 0;
    if (!sum_if_full(first)) {
      return;
    }
    const std::uint32_t before = M::load(stalls, std::memory_order_seq_cst);
    for (const std::span<const Bed> beds : clusters) {
      for (const Bed& bed : beds) {
        if (M::load(bed.bell->state, std::memory_order_seq_cst) != Doorbell::kAsleepForGood) {
          return;
        }
      }
    }
    if (std::uint64_t second = 0; !sum_if_full(second) || second != first) {
      return;  // Whoever has changed a count looks for itself.
    }
    // It wakes itself first, or one who falls asleep again meanwhile would find a second stall.
    ring(own);
    M::store(stalls, before + 1, std::memory_order_seq_cst);  // Two may have found the same one.
    news_written();
    for (const std::span<const Bed> beds : clusters) {
      for (const Bed& bed : beds) {
        ring(bed);
      }
    }
  }

 private:
  static constexpr std::uint64_t kOneMore = (std::uint64_t{1} << M::kHalfWordBits) + 1;
  static constexpr std::uint64_t kOneLess = kOneMore - 2;

  static std::int32_t sleepers_in(std::uint64_t word) {
    constexpr int kOtherBits = 64 - M::kHalfWordBits;
    return static_cast<std::int32_t>(static_cast<std::int64_t>(word << kOtherBits) >> kOtherBits);
  }
};

}  // namespace millrace::detail
