#pragma once

// The queue's fences make g++ warn when ThreadSanitizer is on.
#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#pragma GCC diagnostic ignored "-Wtsan"
#endif
#include <concurrentqueue.h>

#if defined(__SANITIZE_THREAD__)
#include <sanitizer/tsan_interface.h>
#endif

namespace millrace::detail {

// ThreadSanitizer does not model fences, so it is told what the queue guarantees.
inline void before_enqueue([[maybe_unused]] void* queue) {
#if defined(__SANITIZE_THREAD__)
  __tsan_release(queue);
#endif
}

inline void after_dequeue([[maybe_unused]] void* queue) {
#if defined(__SANITIZE_THREAD__)
  __tsan_acquire(queue);
#endif
}

}  // namespace millrace::detail
