#include <millrace/containers/arena.hpp>

#include "containers/pages.hpp"

#include <algorithm>

namespace millrace::detail {

constinit thread_local ArenaLists arena_lists;

namespace {

constexpr std::size_t kChunkBytes = std::size_t{16} << 20;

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

  void* carve(std::size_t bytes) {
    const std::size_t alignment = std::min(bytes, kCacheLineBytes);
    used_ = (used_ + alignment - 1) & ~(alignment - 1);
    if (newest_ == nullptr || used_ + bytes > kChunkBytes) {
      std::byte* chunk = reserve_pages(kChunkBytes);
      ::madvise(chunk, kChunkBytes, MADV_NOHUGEPAGE);  // An idle worker uses a few pages of it.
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

void* arena_carve(std::size_t bytes) {
  thread_local Chunks chunks;
  return chunks.carve(bytes);
}

}  // namespace millrace::detail
