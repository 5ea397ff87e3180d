// What a worker shows of itself at all times, at the price of a store. Others sample it, so it
// tells where a worker is even while that worker is stuck. It may lie in shared memory.
#pragma once

#include <atomic>
#include <cstdint>

namespace millrace::detail {

struct Vitals {
  static constexpr std::uint64_t kOwnCode = 0;  // In its function, outside the runtime.
  static constexpr std::uint64_t kStepping = 1;
  static constexpr std::uint64_t kWaiting = 2;
  static constexpr std::uint64_t kReturned = 3;
  static constexpr std::uint64_t kFirstOperator = 4;  // Plus the operator's number.

  std::atomic<std::uint64_t> activity{kOwnCode};  // Only the worker writes it.
  std::atomic<std::uint32_t> asked{0};            // Someone wants a report after the next step.
  std::uint32_t observed = 0;                     // Someone wants events. The worker's own.
};
static_assert(sizeof(Vitals) == 16);

/// Shows an activity for a scope, however the scope ends.
class Doing {
 public:
  Doing(Vitals& vitals, std::uint64_t activity)
      : vitals_(vitals), before_(vitals.activity.load(std::memory_order_relaxed)) {
    vitals.activity.store(activity, std::memory_order_relaxed);
  }
  Doing(const Doing&) = delete;
  Doing& operator=(const Doing&) = delete;
  ~Doing() { vitals_.activity.store(before_, std::memory_order_relaxed); }

 private:
  Vitals& vitals_;
  std::uint64_t before_;
};

}  // namespace millrace::detail
