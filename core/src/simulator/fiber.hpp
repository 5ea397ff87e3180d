// Fibers: stacks that take turns on one thread. The sanitizers are told of every switch, and each
// fiber has its own exceptions in flight, so it may switch while it unwinds or in a handler.
#pragma once

#include <ucontext.h>
#include <cstddef>
#include <functional>
#include <span>

namespace millrace::detail {

/// Pages for a fiber, above a guard. They are kept for the thread's next fiber, which saves a short
/// run most of its time.
class FiberMemory {
 public:
  static constexpr std::size_t kStackBytes = std::size_t{8} << 20;
  static constexpr std::size_t kHeapBytes = std::size_t{4} << 20;

  FiberMemory();
  FiberMemory(const FiberMemory&) = delete;
  FiberMemory& operator=(const FiberMemory&) = delete;
  ~FiberMemory();

  [[nodiscard]] std::span<std::byte> stack() const;
  /// Page-aligned, for the owner's own use.
  [[nodiscard]] std::span<std::byte> heap() const;

 private:
  std::byte* pages_;
};

class Fiber {
 public:
  /// Stands for the code that is running now.
  Fiber();
  /// Runs `body` when it is first switched to, and then ends by switching to what that returns.
  /// `body` must not throw.
  Fiber(std::span<std::byte> stack, std::function<Fiber&()> body);
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;
  ~Fiber();

  /// Suspends this fiber, which is the running one, until another switches back to it.
  void switch_to(Fiber& next) { leave(next, false); }

 private:
  /// The Itanium ABI's `__cxa_eh_globals`.
  struct Exceptions {
    void* caught;
    unsigned uncaught;
  };

  static void start(unsigned high, unsigned low) noexcept;
  void leave(Fiber& next, bool for_good);
  void switch_for_sanitizer(void** saved, Fiber& next);
  void arrive();

  ucontext_t context_{};
  std::function<Fiber&()> body_;
  Exceptions exceptions_{};

  // For the sanitizers.
  Fiber* came_from_ = nullptr;
  void* handle_ = nullptr;
  const void* stack_ = nullptr;
  std::size_t stack_bytes_ = 0;
};

}  // namespace millrace::detail
