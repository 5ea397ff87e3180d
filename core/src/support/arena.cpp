#include <millrace/support/arena.hpp>

#include "support/pages.hpp"

#include <cstring>

namespace millrace::detail {

#ifdef __SANITIZE_ADDRESS__
constinit thread_local ArenaLists arena_lists{.enabled = false};
#else
constinit thread_local ArenaLists arena_lists;
#endif
const char MILLRACE_BUILT_WITH = 0;

namespace {

constexpr std::size_t kChunkBytes = std::size_t{16} << 20;
// Most workers use a few pages. One that outgrows this has a large graph, and gains from huge ones.
constexpr std::size_t kSmallPagedBytes = std::size_t{2} << 20;

// Each chunk starts with a pointer to the one before it.
class Chunks {
 public:
  ~Chunks() {
    if (arena_lists.live != 0) {
      return;  // A static or leaked object still lives here.
    }
    arena_lists = {};
    while (newest_ != nullptr) {
      ::munmap(std::exchange(newest_, *reinterpret_cast<std::byte**>(newest_)), kChunkBytes);
    }
  }

  void* carve(std::size_t bytes, std::size_t alignment) {
    used_ = (used_ + alignment - 1) & ~(alignment - 1);
    if (newest_ == nullptr || used_ + bytes > kChunkBytes) {
      std::byte* chunk = reserve_pages(kChunkBytes);
      const std::size_t small = newest_ == nullptr ? kSmallPagedBytes : 0;
      ::madvise(chunk, small, MADV_NOHUGEPAGE);
      ::madvise(chunk + small, kChunkBytes - small, MADV_HUGEPAGE);
      ::new (chunk) std::byte*(std::exchange(newest_, chunk));
      used_ = kCacheLineBytes;
    }
    return newest_ + std::exchange(used_, used_ + bytes);
  }

 private:
  std::byte* newest_ = nullptr;
  std::size_t used_ = 0;
};

constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

bool is_mapped(std::size_t bytes) { return bytes >= kHugePageBytes && arena_lists.enabled; }

std::size_t in_huge_pages(std::size_t bytes) {
  return (bytes + kHugePageBytes - 1) & ~(kHugePageBytes - 1);
}

}  // namespace

// A large table is read at random, so with small pages most of its time would go into page faults
// and misses of the TLB.
void* allocate_outside(std::size_t bytes) {
  if (!is_mapped(bytes)) {
    return ::operator new(bytes, std::align_val_t{kMostAlignment});
  }
  const std::size_t size = in_huge_pages(bytes);
  std::byte* const pages = reserve_pages(size + kHugePageBytes);
  const std::size_t before = -reinterpret_cast<std::uintptr_t>(pages) % kHugePageBytes;
  if (before != 0) {
    ::munmap(pages, before);
  }
  ::munmap(pages + before + size, kHugePageBytes - before);
  ::madvise(pages + before, size, MADV_HUGEPAGE);
  return pages + before;
}

void free_outside(void* memory, std::size_t bytes) noexcept {
  if (is_mapped(bytes)) {
    ::munmap(memory, in_huge_pages(bytes));
  } else {
    ::operator delete(memory, std::align_val_t{kMostAlignment});
  }
}

void* arena_grow(void* memory, std::size_t bytes, std::size_t used, std::size_t new_bytes) {
  void* larger = arena_allocate(new_bytes);
  if (memory == nullptr) {
    return larger;
  }
#ifndef __SANITIZE_THREAD__  // It does not see `mremap`.
  if (is_mapped(bytes)) {
    if (::mremap(memory, in_huge_pages(bytes), in_huge_pages(new_bytes),
                 MREMAP_MAYMOVE | MREMAP_FIXED, larger) != MAP_FAILED) {
      return larger;
    }
    larger = arena_allocate(new_bytes);  // The first may be gone, and its address another's.
  }
#endif
  std::memcpy(larger, memory, used);
  arena_free(memory, bytes);
  return larger;
}

void* arena_carve(std::size_t bytes, std::size_t alignment) {
  thread_local Chunks chunks;
  return chunks.carve(bytes, alignment);
}

}  // namespace millrace::detail
