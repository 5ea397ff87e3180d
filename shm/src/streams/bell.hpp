// How the two sides of a lane sleep and wake each other, with no fence while neither sleeps. The
// fabric's doorbell fences for every message, and belongs to one sleeper of one group.
//
// A sleeper marks the lane's bell as asked, fences, and looks for news. A ringer stores its news
// and loads the bell. If that is not zero it fences and loads it again, so whichever fence comes
// second sees the other side's store; and it leaves the bell fenced, which keeps it fencing until
// no one has slept for a while.
//
// A ringer that did not fence may have crossed with the sleeper. Its news is then already on its
// way, so the sleep is short, and the sleeper looks again. A long sleep is safe in two cases:
//
// - The bell was fenced, and has only one ringer, which made it so and therefore knows.
// - A short sleep has run out, and the futex shows that nobody has answered since.
#pragma once

#include <millrace/fabric/machine.hpp>

#include <optional>

namespace millrace::detail::streams {

/// Lanes share a futex, and a wake-up reaches the sleepers that have the lane's bit.
constexpr std::uint32_t futex_bit(std::size_t lane) { return std::uint32_t{1} << (lane % 32); }

inline constexpr std::uint32_t kBellAsked = 1;
inline constexpr std::uint32_t kBellFenced = 2;

template <class M>
class BasicRinger {
 public:
  BasicRinger() = default;
  BasicRinger(std::uint32_t& bell, std::uint32_t& futex, std::size_t lane)
      : bell_(&bell), futex_(&futex), bit_(futex_bit(lane)) {}

  /// Call it after storing news.
  void ring() {
    M::compiler_fence();
    if (M::load(*bell_, std::memory_order_relaxed) != 0) [[unlikely]] {
      ring_with_fence();
    }
  }

  static void wake(std::uint32_t& futex, std::uint32_t bits) {
    M::fetch_add(futex, 1, std::memory_order_release);  // SYNC rung
    M::wake_all(futex, bits);
  }

 private:
  [[gnu::noinline]] void ring_with_fence() {
    M::fence(std::memory_order_seq_cst);  // SYNC stream-sleep
    if (std::uint32_t state = M::load(*bell_, std::memory_order_relaxed);
        (state & kBellAsked) != 0) {
      unheard_ = 0;
      M::exchange(*bell_, kBellFenced, std::memory_order_seq_cst);
      wake(*futex_, bit_);
    } else if (++unheard_ == M::kFencedRings) {
      unheard_ = 0;
      M::compare_exchange(*bell_, state, 0);
    }
  }

  std::uint32_t* bell_ = nullptr;
  std::uint32_t* futex_ = nullptr;
  std::uint32_t bit_ = 0;
  std::uint32_t unheard_ = 0;
};

/// The futex's value before the last sleep, if that ran its full time.
using Unanswered = std::optional<std::uint32_t>;
enum class Ringers : std::uint8_t { one, several };

/// One sleep. Make it, `ask` at each lane, look for news, and only then `sleep`.
template <class M>
class BasicNap {
 public:
  explicit BasicNap(std::uint32_t& futex) : futex_(&futex), ticket_(take_ticket(futex)) {}

  void ask(std::uint32_t& bell, std::size_t lane, Ringers ringers) {
    const std::uint32_t before = M::fetch_or(bell, kBellAsked, std::memory_order_seq_cst);
    M::fence(std::memory_order_seq_cst);  // SYNC stream-sleep
    fenced_ &= ringers == Ringers::one && (before & kBellFenced) != 0;
    bits_ |= futex_bit(lane);
  }

  void sleep(std::chrono::steady_clock::time_point deadline, Unanswered& last) const {
    const bool briefly = !fenced_ && last != ticket_;
    const bool ran_out =
        M::nap(*futex_, ticket_, bits_ != 0 ? bits_ : futex_bit(31), briefly, deadline);
    last = ran_out ? Unanswered(ticket_) : std::nullopt;
  }

 private:
  static std::uint32_t take_ticket(std::uint32_t& futex) {
    return M::load(futex, std::memory_order_acquire);  // SYNC rung
  }

  std::uint32_t* futex_;
  std::uint32_t ticket_;
  std::uint32_t bits_ = 0;
  bool fenced_ = true;
};

}  // namespace millrace::detail::streams
