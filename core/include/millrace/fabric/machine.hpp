// The memory operations that the lock-free protocols are written in. They are a parameter so that
// a model checker can run the same protocols on a model of the C++ memory order.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>

#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wtsan"  // The fences order only atomics, so no report is missed.
#endif

namespace millrace::detail {

/// Two lines, since processors fetch neighbouring lines in pairs.
inline constexpr std::size_t kApartBytes = 128;

struct Machine {
  /// Where a word that holds two numbers is divided.
  static constexpr int kHalfWordBits = 32;

  template <class T>
  static T load(T& word, std::memory_order order) {
    return std::atomic_ref(word).load(order);
  }
  template <class T>
  static void store(T& word, std::type_identity_t<T> value, std::memory_order order) {
    std::atomic_ref(word).store(value, order);
  }
  template <class T>
  static T exchange(T& word, std::type_identity_t<T> value, std::memory_order order) {
    return std::atomic_ref(word).exchange(value, order);
  }
  template <class T>
  static T fetch_or(T& word, std::type_identity_t<T> bits, std::memory_order order) {
    return std::atomic_ref(word).fetch_or(bits, order);
  }
  template <class T>
  static T fetch_add(T& word, std::type_identity_t<T> amount, std::memory_order order) {
    return std::atomic_ref(word).fetch_add(amount, order);
  }
  /// Relaxed. It may fail for no reason; `expected` is then what the word holds.
  template <class T>
  static bool compare_exchange(T& word, T& expected, std::type_identity_t<T> value) {
    return std::atomic_ref(word).compare_exchange_weak(expected, value, std::memory_order_relaxed);
  }
  static void fence(std::memory_order order) { std::atomic_thread_fence(order); }

  /// Sleeps while `word` is `value`, at most until `deadline`. It may return early. The futex is
  /// not private, so that it works between processes.
  static void sleep(std::uint32_t& word, std::uint32_t value,
                    std::chrono::steady_clock::time_point deadline) {
    const std::int64_t ns = std::chrono::nanoseconds(deadline.time_since_epoch()).count();
    const timespec until{ns / 1'000'000'000, ns % 1'000'000'000};
    ::syscall(SYS_futex, &word, FUTEX_WAIT_BITSET, value,
              deadline == std::chrono::steady_clock::time_point::max() ? nullptr : &until, nullptr,
              FUTEX_BITSET_MATCH_ANY);
  }
  static void wake(std::uint32_t& word) { ::syscall(SYS_futex, &word, FUTEX_WAKE, 1); }

  static void pause() {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
  }
};

}  // namespace millrace::detail
