// Address space that costs nothing until it is touched.
#pragma once

#include <millrace/error.hpp>

#include <sys/mman.h>
#include <unistd.h>
#include <cstddef>

namespace millrace::detail {

inline std::size_t page_bytes() {
  static const auto kBytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  return kBytes;
}

/// Gives the system the pages that lie wholly within a range. `madvise` itself would round up.
inline void discard_pages(const std::byte* start, std::size_t bytes, int advice) {
  const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(start);
  const std::uintptr_t from = (first + page_bytes() - 1) & -page_bytes();
  if (const std::uintptr_t to = (first + bytes) & -page_bytes(); from < to) {
    ::madvise(reinterpret_cast<void*>(from), to - from, advice);
  }
}

inline std::byte* reserve_pages(std::size_t bytes) {
  void* pages = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    fail_errno("cannot map " + std::to_string(bytes) + " bytes of memory");
  }
  return static_cast<std::byte*>(pages);
}

}  // namespace millrace::detail
