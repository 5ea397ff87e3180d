// How a reader or a writer waits for the other side: on its own thread, or by one that sleeps for
// it.
//
// Every sleep ends after `kLivenessInterval`, since the dead ring no bells.
#pragma once

#include "streams/bell.hpp"
#include "streams/layout.hpp"

#include <millrace/shm/streams/raw.hpp>

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace millrace::detail::streams {

using Instant = std::chrono::steady_clock::time_point;

inline constexpr Timeout kLivenessInterval = std::chrono::milliseconds(25);
/// How long a program that is already attached waits for the control lock before it tries later.
inline constexpr Timeout kBriefly = std::chrono::milliseconds(5);

inline Instant now() { return std::chrono::steady_clock::now(); }
inline Instant deadline_after(Timeout timeout, Instant start = now()) {
  return timeout >= Instant::max() - start ? Instant::max() : start + std::max(timeout, Timeout{});
}

struct BellMachine : Machine {
  static constexpr std::uint32_t kFencedRings = 256;

  static void compiler_fence() { std::atomic_signal_fence(std::memory_order_seq_cst); }
  static void wake_all(std::uint32_t& futex, std::uint32_t bits);
  /// Sleeps while `futex` is `ticket`. Returns whether it had its full time, before `deadline`.
  static bool nap(std::uint32_t& futex, std::uint32_t ticket, std::uint32_t bits, bool briefly,
                  Instant deadline);
};
using Ringer = BasicRinger<BellMachine>;
using Nap = BasicNap<BellMachine>;

inline void wake_sleepers(std::uint32_t& futex, std::uint32_t bits = ~std::uint32_t{0}) {
  Ringer::wake(futex, bits);
}

/// A reader or a writer, as the thread that waits on its behalf sees it.
class Watchable {
 public:
  /// Prepares a sleep, or gives none if the owner has something to do.
  virtual std::optional<Nap> prepare_nap() = 0;
  /// Whether the owner should look after a peer that died, or a deadline.
  virtual bool needs_tending() = 0;

 protected:
  ~Watchable() = default;
};

/// A thread that sleeps for an owner that cannot, because it waits in `epoll` or is a worker. The
/// thread touches its subject only between `arm` and `disarm`, when the owner does not.
class Watcher {
 public:
  Watcher(Watchable& subject, std::uint32_t& futex, std::function<void()> notify);
  Watcher(const Watcher&) = delete;
  Watcher& operator=(const Watcher&) = delete;
  ~Watcher();

  /// Has `notify` called once, when there is something to do.
  void arm();
  void disarm() {
    if (may_be_armed_) {
      const std::lock_guard lock(mutex_);
      armed_ = may_be_armed_ = false;
    }
  }

 private:
  void run();

  Watchable& subject_;
  std::uint32_t& futex_;
  std::function<void()> notify_;
  bool may_be_armed_ = false;  // The owner's own.
  std::mutex mutex_;
  std::condition_variable changed_;
  bool armed_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

/// A watcher that makes a descriptor readable. It starts readable.
class PollDescriptor {
 public:
  PollDescriptor(Watchable& subject, std::uint32_t& futex);
  PollDescriptor(const PollDescriptor&) = delete;
  PollDescriptor& operator=(const PollDescriptor&) = delete;
  ~PollDescriptor();

  [[nodiscard]] int number() const { return number_; }
  /// Makes it unreadable until there is something to do.
  void arm();
  /// Before the owner touches its state.
  void disarm() { watcher_->disarm(); }
  /// After a call that found something, since there may be more.
  void keep_readable();

 private:
  int number_ = -1;
  bool armed_ = false;
  std::optional<Watcher> watcher_;
};

/// Polls for `spin` and then sleeps, until `ready()` or the timeout. It calls `tend(now)` at least
/// once in each `kLivenessInterval`, and before it gives up.
template <class Ready, class Tend>
bool wait_until_ready(Watchable& subject, Timeout timeout, Timeout spin, Ready&& ready,
                      Tend&& tend) {
  constexpr int kPollsPerClockLook = 64;
  const auto poll_a_while = [&] {
    for (int i = 0; i < kPollsPerClockLook; ++i) {
      if (ready()) {
        return true;
      }
      Machine::pause();
    }
    return false;
  };
  // A quick answer is not kept waiting by the clock.
  if (timeout > Timeout{} && spin > Timeout{} && poll_a_while()) {
    return true;
  }
  const Instant start = now();
  const Instant deadline = deadline_after(timeout, start);
  const Instant drowsy = deadline_after(spin, start);
  Unanswered last_nap;
  for (Instant time = start;; time = now()) {
    tend(time);
    if (ready()) {
      return true;
    }
    if (time >= deadline) {
      return false;
    }
    if (time < drowsy) {
      if (poll_a_while()) {
        return true;
      }
    } else if (const std::optional<Nap> nap = subject.prepare_nap()) {
      nap->sleep(deadline, last_nap);
    }
  }
}

}  // namespace millrace::detail::streams
