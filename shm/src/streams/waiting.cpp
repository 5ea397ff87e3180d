#include "streams/waiting.hpp"

#include <pthread.h>
#include <sys/eventfd.h>
#include <climits>
#include <csignal>

namespace millrace::detail::streams {
namespace {

constexpr std::uint32_t kAsked = 1;
constexpr std::uint32_t kWary = 2;
constexpr std::uint32_t kRingsUntilCalm = 256;
// Far longer than a store takes to leave its processor.
constexpr Timeout kShortNap = std::chrono::microseconds(100);

}  // namespace

void wake_sleepers(std::uint32_t& futex, std::uint32_t bits) {
  Machine::fetch_add(futex, 1, std::memory_order_release);  // SYNC rung
  ::syscall(SYS_futex, &futex, FUTEX_WAKE_BITSET, INT_MAX, nullptr, nullptr, bits);
}

void Ringer::ring_warily() {
  Machine::fence(std::memory_order_seq_cst);  // SYNC stream-sleep
  if (std::uint32_t state = relaxed(*bell_); (state & kAsked) != 0) {
    unheard_ = 0;
    Machine::exchange(*bell_, kWary, std::memory_order_seq_cst);
    wake_sleepers(*futex_, bit_);
  } else if (++unheard_ == kRingsUntilCalm) {
    unheard_ = 0;
    std::atomic_ref(*bell_).compare_exchange_strong(state, 0, std::memory_order_seq_cst);
  }
}

void Nap::ask(std::uint32_t& bell, std::size_t lane) {
  wary_ &= (Machine::fetch_or(bell, kAsked, std::memory_order_seq_cst) & kWary) != 0;
  Machine::fence(std::memory_order_seq_cst);  // SYNC stream-sleep
  bits_ |= futex_bit(lane);
}

void Nap::sleep(Instant deadline, bool& settled) const {
  const Instant end =
      std::min(deadline, now() + (wary_ || settled ? kLivenessInterval : kShortNap));
  const std::int64_t ns = Timeout(end.time_since_epoch()).count();
  const timespec until{ns / 1'000'000'000, ns % 1'000'000'000};
  settled = ::syscall(SYS_futex, futex_, FUTEX_WAIT_BITSET, ticket_, &until, nullptr,
                      bits_ != 0 ? bits_ : futex_bit(31)) != 0 &&
            errno == ETIMEDOUT;
}

Watcher::Watcher(Watchable& subject, std::uint32_t& futex, std::function<void()> notify)
    : subject_(subject), futex_(futex), notify_(std::move(notify)) {
  // The thread inherits this mask, and so never takes a signal that is meant for the program.
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  try {
    thread_ = std::thread([this] { run(); });
  } catch (const std::system_error& error) {
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    fail(std::string("cannot start a thread to watch a stream: ") + error.what());
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

Watcher::~Watcher() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  wake_sleepers(futex_);
  thread_.join();
}

void Watcher::arm() {
  {
    const std::lock_guard lock(mutex_);
    armed_ = may_be_armed_ = true;
  }
  changed_.notify_one();
}

void Watcher::run() {
  std::unique_lock lock(mutex_);
  Instant next_look;
  for (bool settled = false;;) {
    changed_.wait(lock, [this] { return armed_ || stopping_; });
    if (stopping_) {
      return;
    }
    const std::optional<Nap> nap = subject_.prepare_nap();
    const bool due = now() >= next_look;
    if (due) {
      next_look = now() + kLivenessInterval;
    }
    if (!nap || (due && subject_.needs_tending())) {
      armed_ = settled = false;
      notify_();
      continue;
    }
    lock.unlock();
    nap->sleep(Instant::max(), settled);
    lock.lock();
  }
}

PollDescriptor::PollDescriptor(Watchable& subject, std::uint32_t& futex)
    : number_(::eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (number_ < 0) {
    fail_errno("cannot make a descriptor for a stream");
  }
  try {
    watcher_.emplace(subject, futex, [number = number_] { ::eventfd_write(number, 1); });
  } catch (...) {
    ::close(number_);
    throw;
  }
}

PollDescriptor::~PollDescriptor() {
  watcher_.reset();
  ::close(number_);
}

void PollDescriptor::arm() {
  eventfd_t count = 0;
  ::eventfd_read(number_, &count);
  armed_ = true;
  watcher_->arm();
}

void PollDescriptor::keep_readable() {
  if (std::exchange(armed_, false)) {
    ::eventfd_write(number_, 1);
  }
}

}  // namespace millrace::detail::streams
