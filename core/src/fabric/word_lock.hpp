// A lock in one word of shared memory. It is not a pthread mutex because that would fill most of
// the cache line that it guards, and could neither run in the simulator nor give up when a worker
// dies.
#pragma once

#include <millrace/fabric/machine.hpp>

namespace millrace::detail {

template <class M = Machine, int MostPauses = 64>
struct WordLock {
  static constexpr std::uint32_t kHeld = 1;
  static constexpr std::uint32_t kAwaited = 2;  // Someone may sleep on it.
  static constexpr int kLeastPauses = 4;

  /// `await(word, value)` sleeps while the word has that value. It may return early, or throw.
  /// Those who wait with different seeds do not all come back at once.
  template <class Await>
  static void lock(std::uint32_t& word, std::uint32_t seed, Await&& await) {
    // It backs off and does not watch the word: every look takes the line from whoever works on it.
    for (int pauses = kLeastPauses; pauses <= MostPauses; pauses *= 2) {
      if (take(word, kHeld)) [[likely]] {
        return;
      }
      seed = (seed + 1) * 0x9E3779B1;
      for (int left = pauses + static_cast<int>(seed >> 16) % (2 * pauses); left != 0; --left) {
        Machine::pause();
      }
    }
    while (!take(word, kHeld | kAwaited)) {
      await(word, kHeld | kAwaited);
    }
  }

  static void unlock(std::uint32_t& word) {
    if (M::exchange(word, 0, std::memory_order_release) != kHeld) {  // SYNC lock
      M::wake(word);
    }
  }

  static bool take(std::uint32_t& word, std::uint32_t bits) {
    return (M::fetch_or(word, bits, std::memory_order_acquire) & kHeld) == 0;  // SYNC lock
  }
};

}  // namespace millrace::detail
