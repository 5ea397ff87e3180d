#include <millrace/allocations.hpp>

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <algorithm>
#include <bit>
#include <cerrno>

namespace millrace {
namespace {

// Any other model of thread-local storage may call malloc on first use.
[[gnu::tls_model("initial-exec")]] constinit thread_local AllocationCounts totals;

void note(std::uint64_t& calls, std::size_t bytes) {
  ++calls;
  totals.bytes += bytes;
  ++totals.by_size[bytes == 0 ? 0 : std::bit_width(bytes - 1)];
}

void add(AllocationCounts& to, const AllocationCounts& other, std::uint64_t factor) {
  to.allocations += other.allocations * factor;
  to.frees += other.frees * factor;
  to.mappings += other.mappings * factor;
  to.bytes += other.bytes * factor;
  for (std::size_t i = 0; i < to.by_size.size(); ++i) {
    to.by_size[i] += other.by_size[i] * factor;
  }
}

}  // namespace

AllocationCounts& AllocationCounts::operator+=(const AllocationCounts& other) {
  add(*this, other, 1);
  return *this;
}

std::string AllocationCounts::histogram() const {
  constexpr std::uint64_t kBarWidth = 40;
  std::string text = fmt::format("{} allocations, {} frees, {} mappings, {} bytes\n", allocations,
                                 frees, mappings, bytes);
  const std::uint64_t most = *std::max_element(by_size.begin(), by_size.end());
  for (std::size_t i = 0; i < by_size.size(); ++i) {
    if (by_size[i] != 0) {
      text += fmt::format("  <= {:>10} B {:>8} {}\n", i < 64 ? std::uint64_t{1} << i : ~0ULL,
                          by_size[i], std::string((by_size[i] * kBarWidth + most - 1) / most, '#'));
    }
  }
  return text;
}

AllocationCounter::AllocationCounter() : start_(totals) {}

AllocationCounts AllocationCounter::counts() const {
  AllocationCounts since = totals;
  add(since, start_, ~std::uint64_t{0});  // Times minus one.
  return since;
}

}  // namespace millrace

extern "C" {

void* __libc_malloc(std::size_t);
void* __libc_calloc(std::size_t, std::size_t);
void* __libc_realloc(void*, std::size_t);
void* __libc_memalign(std::size_t, std::size_t);
void __libc_free(void*);

void* malloc(std::size_t bytes) noexcept {
  millrace::note(millrace::totals.allocations, bytes);
  return __libc_malloc(bytes);
}

void* calloc(std::size_t count, std::size_t bytes) noexcept {
  millrace::note(millrace::totals.allocations, count * bytes);
  return __libc_calloc(count, bytes);
}

void* realloc(void* memory, std::size_t bytes) noexcept {
  millrace::note(millrace::totals.allocations, bytes);
  return __libc_realloc(memory, bytes);
}

void* memalign(std::size_t alignment, std::size_t bytes) noexcept {
  millrace::note(millrace::totals.allocations, bytes);
  return __libc_memalign(alignment, bytes);
}

void* aligned_alloc(std::size_t alignment, std::size_t bytes) noexcept {
  return memalign(alignment, bytes);
}

int posix_memalign(void** result, std::size_t alignment, std::size_t bytes) noexcept {
  if (!std::has_single_bit(alignment) || alignment < sizeof(void*)) {
    return EINVAL;
  }
  void* memory = memalign(alignment, bytes);
  return memory == nullptr ? ENOMEM : (*result = memory, 0);
}

void free(void* memory) noexcept {
  millrace::totals.frees += memory != nullptr ? 1 : 0;
  __libc_free(memory);
}

void* mmap(void* address, std::size_t bytes, int protection, int flags, int file,
           off_t offset) noexcept {
  millrace::note(millrace::totals.mappings, bytes);
  return reinterpret_cast<void*>(
      ::syscall(SYS_mmap, address, bytes, protection, flags, file, offset));
}

}  // extern "C"
