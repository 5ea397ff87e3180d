#include "streams/waiting.hpp"

#include <millrace/io/helper_thread.hpp>
#include <millrace/io/kernel_handles.hpp>

#include <sys/eventfd.h>
#include <climits>
#include <csignal>

namespace millrace::detail::streams {
namespace {

// Far longer than a store takes to leave its processor.
constexpr Timeout kShortNap = std::chrono::microseconds(100);

}  // namespace

void BellMachine::wake_all(std::uint32_t& futex, std::uint32_t bits) {
  ::syscall(SYS_futex, &futex, FUTEX_WAKE_BITSET, INT_MAX, nullptr, nullptr, bits);
}

bool BellMachine::nap(std::uint32_t& futex, std::uint32_t ticket, std::uint32_t bits, bool briefly,
                      Instant deadline) {
  const Instant end = now() + (briefly ? kShortNap : kLivenessInterval);
  const std::int64_t ns = Timeout(std::min(deadline, end).time_since_epoch()).count();
  const timespec until{ns / 1'000'000'000, ns % 1'000'000'000};
  return ::syscall(SYS_futex, &futex, FUTEX_WAIT_BITSET, ticket, &until, nullptr, bits) != 0 &&
         errno == ETIMEDOUT && end <= deadline;
}

Watcher::Watcher(Watchable& subject, std::uint32_t& futex, std::function<void()> notify)
    : subject_(subject), futex_(futex), notify_(std::move(notify)) {
  thread_ = start_helper_thread("stream watcher", [this] { run(); });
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
  for (Unanswered last_nap;;) {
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
      armed_ = false;
      notify_();
      continue;
    }
    lock.unlock();
    nap->sleep(Instant::max(), last_nap);
    lock.lock();
  }
}

PollDescriptor::PollDescriptor(Watchable& subject, std::uint32_t& futex) {
  occupy_standard_descriptors();
  number_ = ::eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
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
