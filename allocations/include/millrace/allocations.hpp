// Counts a program's calls to the allocator, to check that its steady state makes none.
//
// Link millrace::allocations, which wraps glibc's malloc family and mmap; `new` and `delete` go
// through those. It cannot be combined with a sanitizer or with another allocator.
#pragma once

#include <array>
#include <cstdint>
#include <string>

namespace millrace {

/// What happened in a region.
struct AllocationCounts {
  std::uint64_t allocations = 0;  ///< Calls to malloc, calloc, realloc and their aligned forms.
  std::uint64_t frees = 0;        ///< Calls to free.
  std::uint64_t mappings = 0;     ///< Calls to mmap.
  std::uint64_t bytes = 0;        ///< Asked for by the allocations and mappings.
  /// Those calls by size: entry `i` has the ones of more than 2^(i-1) and at most 2^i bytes.
  std::array<std::uint64_t, 65> by_size{};

  /// All calls of any kind.
  [[nodiscard]] std::uint64_t calls() const { return allocations + frees + mappings; }
  /// Adds another worker's counts.
  AllocationCounts& operator+=(const AllocationCounts& other);
  /// The totals, and a line with a bar for each size that occurred.
  [[nodiscard]] std::string histogram() const;
};

/// Counts the calling thread's calls from its construction on. Read it on that thread.
class AllocationCounter {
 public:
  /// Starts at zero.
  AllocationCounter();
  /// The calls so far. Asking makes none.
  [[nodiscard]] AllocationCounts counts() const;

 private:
  AllocationCounts start_;
};

}  // namespace millrace
