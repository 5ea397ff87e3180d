#include <millrace/containers/pool.hpp>

#include "containers/pages.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <cstdio>
#include <cstring>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(start, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(start, bytes)
#endif

namespace millrace {
namespace {

using detail::Block;

constexpr std::size_t kOverflowRegionBytes = std::size_t{64} << 20;
// Larger buffers are mapped, since malloc would keep them from the system when they are freed.
constexpr std::size_t kLargestFromHeapBytes = std::size_t{256} << 10;
constexpr std::align_val_t kLineAlignment{detail::kCacheLineBytes};

#ifdef __SANITIZE_ADDRESS__
void explain_report(const char* /*report*/) {
  const std::string_view kind = __asan_get_report_description();
  if (kind == "use-after-poison" || kind == "heap-use-after-free") {
    std::fputs(
        "millrace: if that read a view of a record, its batch is gone: keep millrace::own(view), "
        "or the Batch itself\n",
        stderr);
  }
}

// Before `main`, so that a program's own callback replaces it.
[[gnu::constructor]] void explain_reports() { __asan_set_error_report_callback(explain_report); }
#endif

void destroy_contents(const Block& block) noexcept {
  if (block.destroy != nullptr) {
    block.destroy(block.data, block.size);
  }
}

Buffer make_buffer(Pool* pool, std::byte* data, std::size_t capacity,
                   void (*release)(Block*) noexcept) {
  auto* block = detail::arena_new<Block>();
  block->data = data;
  block->capacity = static_cast<std::uint32_t>(capacity);
  block->release = release;
  block->owner = pool;
  return Buffer(block);
}

// The block and its bytes are one arena object.
Buffer make_small_buffer(std::size_t bytes) {
  void* memory = detail::arena_allocate(detail::kCacheLineBytes + bytes);
  auto* block = ::new (memory) Block;
  block->data = static_cast<std::byte*>(memory) + detail::kCacheLineBytes;
  block->capacity = static_cast<std::uint32_t>(bytes);
  block->release = [](Block* spent) noexcept {
    detail::arena_free(spent, detail::kCacheLineBytes + spent->capacity);
  };
  return Buffer(block);
}

}  // namespace

Pool::Pool(const Options& options) : options_(options) {
  home_.untouched = options.home;
  if (options.home.empty()) {
    overflow_regions_.push_back(detail::reserve_pages(kOverflowRegionBytes));
    overflow_.untouched = {overflow_regions_.back(), kOverflowRegionBytes};
  }
}

Pool::~Pool() {
  for (const Shelf* shelf : {&home_, &overflow_}) {
    for (Block* block : shelf->warm) {
      ASAN_UNPOISON_MEMORY_REGION(block->data, kBufferBytes);
      detail::arena_delete(block);
    }
    for ([[maybe_unused]] std::byte* data : shelf->cold) {
      ASAN_UNPOISON_MEMORY_REGION(data, kBufferBytes);
    }
  }
  for (std::byte* region : overflow_regions_) {
    ::munmap(region, kOverflowRegionBytes);
  }
}

inline Buffer Pool::take_warm(Shelf& shelf) {
  Block* block = shelf.warm.back();
  shelf.warm.pop_back();
  shelf.fewest_warm = std::min(shelf.fewest_warm, shelf.warm.size());
  stats_.spare_bytes -= kBufferBytes;
  stats_.used_bytes += kBufferBytes;
  ++stats_.recycled;
  ASAN_UNPOISON_MEMORY_REGION(block->data, kBufferBytes);
  return Buffer(block);
}

Buffer Pool::take_fresh(Shelf& shelf) {
  std::byte* data = nullptr;
  if (!shelf.cold.empty()) {
    data = shelf.cold.back();
    shelf.cold.pop_back();
  } else if (shelf.untouched.size() >= kBufferBytes) {
    data = shelf.untouched.data();
    shelf.untouched = shelf.untouched.subspan(kBufferBytes);
  } else {
    return {};
  }
  ++stats_.fresh;
  stats_.used_bytes += kBufferBytes;
  ASAN_UNPOISON_MEMORY_REGION(data, kBufferBytes);
  return make_buffer(this, data, kBufferBytes, release_pooled);
}

Buffer Pool::acquire(std::size_t bytes) {
  if (bytes > kBufferBytes || home_.warm.empty()) [[unlikely]] {
    return acquire_elsewhere(bytes);
  }
  return take_warm(home_);
}

[[gnu::noinline]] Buffer Pool::acquire_elsewhere(std::size_t bytes) {
  if (bytes > kBufferBytes) {
    return acquire_large(bytes);
  }
  if (Buffer buffer = take_fresh(home_)) {
    return buffer;
  }
  if (!overflow_.warm.empty()) {
    return take_warm(overflow_);
  }
  if (overflow_.cold.empty() && overflow_.untouched.empty()) {
    overflow_regions_.push_back(detail::reserve_pages(kOverflowRegionBytes));
    overflow_.untouched = {overflow_regions_.back(), kOverflowRegionBytes};
  }
  return take_fresh(overflow_);
}

Buffer Pool::acquire_large(std::size_t bytes) {
  if (bytes > kMaxBufferBytes) {
    detail::fail(fmt::format("a record of {} bytes is over the limit of 2 GiB; split it", bytes));
  }
  auto* data = bytes > kLargestFromHeapBytes
                   ? detail::reserve_pages(bytes)
                   : static_cast<std::byte*>(::operator new(bytes, kLineAlignment));
  stats_.used_bytes += bytes;
  return make_buffer(this, data, bytes, release_large);
}

Buffer Pool::copy(std::span<const std::byte> bytes) {
  if (bytes.empty()) {
    return {};
  }
  Buffer buffer =
      bytes.size() <= detail::kSmallBytes ? make_small_buffer(bytes.size()) : acquire(bytes.size());
  std::memcpy(buffer.data(), bytes.data(), bytes.size());
  buffer.resize(bytes.size());
  return buffer;
}

void Pool::release_pooled(Block* block) noexcept {
  destroy_contents(*block);
  auto& pool = *static_cast<Pool*>(block->owner);
  Shelf& shelf = pool.in_home(block->data) ? pool.home_ : pool.overflow_;
  shelf.warm.push_back(block);
  block->size = 0;
  block->references = 1;
  block->handed_over = false;
  block->destroy = nullptr;
  ASAN_POISON_MEMORY_REGION(block->data, kBufferBytes);  // Catches a view that was kept too long.
  pool.stats_.used_bytes -= kBufferBytes;
  pool.stats_.spare_bytes += kBufferBytes;
  if (pool.stats_.spare_bytes > pool.options_.spare_cap_bytes) [[unlikely]] {
    pool.cool(pool.overflow_.warm.empty() ? pool.home_ : pool.overflow_, 1);
  }
}

void Pool::release_large(Block* block) noexcept {
  destroy_contents(*block);
  static_cast<Pool*>(block->owner)->stats_.used_bytes -= block->capacity;
  if (block->capacity > kLargestFromHeapBytes) {
    ::munmap(block->data, block->capacity);
  } else {
    ::operator delete(block->data, kLineAlignment);
  }
  detail::arena_delete(block);
}

void Pool::cool(Shelf& shelf, std::size_t count) noexcept {
  const int advice = &shelf == &home_ && options_.home_is_shared ? MADV_REMOVE : MADV_DONTNEED;
  for (; count > 0; --count) {
    ::madvise(shelf.warm.back()->data, kBufferBytes, advice);
    shelf.cold.push_back(shelf.warm.back()->data);
    detail::arena_delete(shelf.warm.back());
    shelf.warm.pop_back();
    stats_.spare_bytes -= kBufferBytes;
  }
  shelf.fewest_warm = std::min(shelf.fewest_warm, shelf.warm.size());
}

void Pool::trim() {
  for (Shelf* shelf : {&home_, &overflow_}) {
    // The unneeded ones lie at the bottom of the stack.
    const auto unneeded = static_cast<std::ptrdiff_t>(shelf->fewest_warm);
    std::rotate(shelf->warm.begin(), shelf->warm.begin() + unneeded, shelf->warm.end());
    cool(*shelf, shelf->fewest_warm);
    shelf->fewest_warm = shelf->warm.size();
  }
}

void Pool::relax() {
  cool(home_, home_.warm.size());
  cool(overflow_, overflow_.warm.size());
}

}  // namespace millrace
