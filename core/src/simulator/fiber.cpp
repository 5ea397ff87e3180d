#include "simulator/fiber.hpp"

#include "support/pages.hpp"

#include <cxxabi.h>
#include <cstdint>
#include <cstring>
#include <vector>

#if defined(__has_feature)
#define MILLRACE_HAS_FEATURE(name) __has_feature(name)
#else
#define MILLRACE_HAS_FEATURE(name) 0
#endif
#if defined(__SANITIZE_THREAD__) || MILLRACE_HAS_FEATURE(thread_sanitizer)
#define MILLRACE_FIBER_TSAN
#include <sanitizer/tsan_interface.h>
#endif

// They are there if the program has AddressSanitizer, whether or not the library has.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void**, const void*, std::size_t);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void*, const void**, std::size_t*);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void*, std::size_t);
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)

namespace millrace::detail {
namespace {

bool has_address_sanitizer() { return __asan_unpoison_memory_region != nullptr; }

constexpr std::size_t kGuardBytes = std::size_t{1} << 20;
constexpr std::size_t kFiberBytes =
    kGuardBytes + FiberMemory::kStackBytes + FiberMemory::kHeapBytes;

struct SpareFiberMemory {
  ~SpareFiberMemory() {
    for (std::byte* pages : all) {
      ::munmap(pages, kFiberBytes);
    }
  }
  std::vector<std::byte*> all;
};

thread_local SpareFiberMemory spare_fiber_memory;

}  // namespace

FiberMemory::FiberMemory() {
  if (auto& spares = spare_fiber_memory.all; !spares.empty()) {
    pages_ = spares.back();
    spares.pop_back();
  } else {
    pages_ = reserve_pages(kFiberBytes);
    ::madvise(pages_, kFiberBytes, MADV_NOHUGEPAGE);
    ::mprotect(pages_, kGuardBytes, PROT_NONE);
  }
}

FiberMemory::~FiberMemory() { spare_fiber_memory.all.push_back(pages_); }

std::span<std::byte> FiberMemory::stack() const { return {pages_ + kGuardBytes, kStackBytes}; }

std::span<std::byte> FiberMemory::heap() const {
  return {pages_ + kGuardBytes + kStackBytes, kHeapBytes};
}

Fiber::Fiber() {
#ifdef MILLRACE_FIBER_TSAN
  handle_ = __tsan_get_current_fiber();
#endif
}

Fiber::Fiber(std::span<std::byte> stack, std::function<Fiber&()> body)
    : body_(std::move(body)), stack_(stack.data()), stack_bytes_(stack.size()) {
  if (::getcontext(&context_) != 0) {
    fail_errno("cannot make a fiber");
  }
  context_.uc_stack.ss_sp = const_cast<void*>(stack_);
  context_.uc_stack.ss_size = stack_bytes_;
  const std::uint64_t self = reinterpret_cast<std::uintptr_t>(this);
  ::makecontext(&context_, reinterpret_cast<void (*)()>(start), 2,
                static_cast<unsigned>(self >> 32), static_cast<unsigned>(self));
#ifdef MILLRACE_FIBER_TSAN
  handle_ = __tsan_create_fiber(0);
#endif
}

Fiber::~Fiber() {
  if (!body_) {
    return;
  }
#ifdef MILLRACE_FIBER_TSAN
  __tsan_destroy_fiber(handle_);
#endif
  if (has_address_sanitizer()) {
    constexpr std::size_t kNeverReturnedBytes = 4096;  // The frames of `start` and `leave`.
    __asan_unpoison_memory_region(
        static_cast<const std::byte*>(stack_) + stack_bytes_ - kNeverReturnedBytes,
        kNeverReturnedBytes);
  }
}

void Fiber::start(unsigned high, unsigned low) noexcept {
  Fiber& self = *reinterpret_cast<Fiber*>(std::uint64_t{high} << 32 | low);
  self.arrive();
  self.leave(self.body_(), true);
}

void Fiber::leave(Fiber& next, bool for_good) {
  void* const globals = abi::__cxa_get_globals();
  std::memcpy(&exceptions_, globals, sizeof(Exceptions));
  std::memcpy(globals, &next.exceptions_, sizeof(Exceptions));
#ifdef MILLRACE_FIBER_TSAN
  __tsan_switch_to_fiber(next.handle_, 0);
#endif
  if (!has_address_sanitizer()) {
    ::swapcontext(&context_, &next.context_);
    return;
  }
  // AddressSanitizer wraps `swapcontext` with a warning, and with clearing all of the next stack.
  next.came_from_ = this;
  switch_for_sanitizer(for_good ? nullptr : &handle_, next);
  arrive();
}

[[gnu::noinline]] void Fiber::switch_for_sanitizer(void** saved, Fiber& next) {
  volatile bool resumed = false;
  ::getcontext(&context_);
  if (!resumed) {
    resumed = true;
    __sanitizer_start_switch_fiber(saved, next.stack_, next.stack_bytes_);
    ::setcontext(&next.context_);
  }
}

void Fiber::arrive() {
  if (has_address_sanitizer()) {
    __sanitizer_finish_switch_fiber(handle_, &came_from_->stack_, &came_from_->stack_bytes_);
  }
}

}  // namespace millrace::detail
