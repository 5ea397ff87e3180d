#include <millrace/support/arena.hpp>

#include "support/pages.hpp"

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

}  // namespace

void* arena_carve(std::size_t bytes, std::size_t alignment) {
  thread_local Chunks chunks;
  return chunks.carve(bytes, alignment);
}

}  // namespace millrace::detail
