#include <millrace/containers/pool.hpp>

#include "support/pages.hpp"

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
using detail::kPooledBytes;

constexpr std::size_t kOverflowRegionBytes = std::size_t{64} << 20;
// Larger buffers are mapped, since malloc would keep them from the system when they are freed.
constexpr std::size_t kLargestFromHeapBytes = std::size_t{256} << 10;
constexpr std::align_val_t kBufferAlignment{detail::kMostAlignment};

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

}  // namespace

// The bytes and their block are one arena object.
Buffer detail::make_small_buffer(std::size_t bytes) {
  auto* data = static_cast<std::byte*>(arena_allocate(whole_lines(bytes) + sizeof(Block)));
  auto* block = ::new (data + whole_lines(bytes)) Block;
  block->data = data;
  block->capacity = static_cast<std::uint32_t>(bytes);
  block->release = [](Block* spent) noexcept {
    arena_free(spent->data, whole_lines(spent->capacity) + sizeof(Block));
  };
  return Buffer(block);
}

Pool::Pool(const Options& options) : options_(options) {
  home_.untouched = options.home;
  if (options.home.empty()) {
    overflow_regions_.push_back(detail::reserve_pages(kOverflowRegionBytes));
    overflow_.untouched = {overflow_regions_.back(), kOverflowRegionBytes};
  }
}

Pool::~Pool() {
  for (const Region* region : {&home_, &overflow_}) {
    for (std::size_t size = 0; size < kPooledBytes.size(); ++size) {
      for (Block* block : region->shelves[size].warm) {
        ASAN_UNPOISON_MEMORY_REGION(block->data, kPooledBytes[size]);
        detail::arena_delete(block);
      }
      for ([[maybe_unused]] std::byte* data : region->shelves[size].cold) {
        ASAN_UNPOISON_MEMORY_REGION(data, kPooledBytes[size]);
      }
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
  stats_.spare_bytes -= block->capacity;
  stats_.used_bytes += block->capacity;
  ++stats_.recycled;
  ASAN_UNPOISON_MEMORY_REGION(block->data, block->capacity);
  return Buffer(block);
}

Buffer Pool::take_fresh(Region& region, std::size_t size) {
  const std::size_t bytes = kPooledBytes[size];
  auto& cold = region.shelves[size].cold;
  if (cold.empty()) {
    // A page holds buffers of one size, so it can go back when that shelf needs none of them.
    const std::size_t slab = std::min(std::max(kBufferBytes, detail::page_bytes()),
                                      region.untouched.size() / kBufferBytes * kBufferBytes);
    if (slab == 0) {
      return {};
    }
    for (std::size_t end = slab; end != 0; end -= bytes) {
      cold.push_back(&region.untouched[end - bytes]);
    }
    region.untouched = region.untouched.subspan(slab);
  }
  std::byte* data = cold.back();
  cold.pop_back();
  ++stats_.fresh;
  stats_.used_bytes += bytes;
  ASAN_UNPOISON_MEMORY_REGION(data, bytes);
  Buffer buffer = make_buffer(this, data, bytes, release_pooled);
  buffer.block()->token = reinterpret_cast<std::uintptr_t>(&region.shelves[size]);
  return buffer;
}

Buffer Pool::acquire(std::size_t bytes) {
  if (bytes > kBufferBytes) [[unlikely]] {
    return acquire_large(bytes);
  }
  return home_.shelves[0].warm.empty() ? acquire_elsewhere(0) : take_warm(home_.shelves[0]);
}

Buffer Pool::acquire_fitting(std::size_t bytes) {
  if (bytes <= detail::kSmallBytes) {
    return detail::make_small_buffer(bytes);
  }
  const std::size_t size = detail::pooled_size_for(bytes);
  if (size == 0) {
    return acquire(bytes);
  }
  Shelf& shelf = home_.shelves[size];
  return shelf.warm.empty() ? acquire_elsewhere(size) : take_warm(shelf);
}

[[gnu::noinline]] Buffer Pool::acquire_elsewhere(std::size_t size) {
  if (Buffer buffer = take_fresh(home_, size)) {
    return buffer;
  }
  Shelf& shelf = overflow_.shelves[size];
  if (!shelf.warm.empty()) {
    return take_warm(shelf);
  }
  if (shelf.cold.empty() && overflow_.untouched.empty()) {
    overflow_regions_.push_back(detail::reserve_pages(kOverflowRegionBytes));
    overflow_.untouched = {overflow_regions_.back(), kOverflowRegionBytes};
  }
  return take_fresh(overflow_, size);
}

Buffer Pool::acquire_large(std::size_t bytes) {
  if (bytes > kMaxBufferBytes) {
    detail::fail(fmt::format("a record of {} bytes is over the limit of 2 GiB; split it", bytes));
  }
  auto* data = bytes > kLargestFromHeapBytes
                   ? detail::reserve_pages(bytes)
                   : static_cast<std::byte*>(::operator new(bytes, kBufferAlignment));
  stats_.used_bytes += bytes;
  return make_buffer(this, data, bytes, release_large);
}

Buffer Pool::copy(std::span<const std::byte> bytes) {
  if (bytes.empty()) {
    return {};
  }
  Buffer buffer = acquire_fitting(bytes.size());
  std::memcpy(buffer.data(), bytes.data(), bytes.size());
  buffer.resize(bytes.size());
  return buffer;
}

void Pool::release_pooled(Block* block) noexcept {
  destroy_contents(*block);
  auto& pool = *static_cast<Pool*>(block->owner);
  const std::size_t bytes = block->capacity;
  reinterpret_cast<Shelf*>(block->token)->warm.push_back(block);
  block->size = 0;
  block->references = 1;
  block->handed_over = false;
  block->destroy = nullptr;
  ASAN_POISON_MEMORY_REGION(block->data, bytes);  // Catches a view that was kept too long.
  pool.stats_.used_bytes -= bytes;
  pool.stats_.spare_bytes += bytes;
  if (pool.stats_.spare_bytes > pool.options_.spare_cap_bytes) [[unlikely]] {
    const std::size_t size = detail::pooled_size_for(bytes);
    pool.cool(pool.overflow_.shelves[size].warm.empty() ? pool.home_ : pool.overflow_, size, 1);
  }
}

void Pool::release_large(Block* block) noexcept {
  destroy_contents(*block);
  static_cast<Pool*>(block->owner)->stats_.used_bytes -= block->capacity;
  if (block->capacity > kLargestFromHeapBytes) {
    ::munmap(block->data, block->capacity);
  } else {
    ::operator delete(block->data, kBufferAlignment);
  }
  detail::arena_delete(block);
}

[[gnu::noinline]] void Pool::cool(Region& region, std::size_t size, std::size_t count) noexcept {
  const int advice = &region == &home_ && options_.home_is_shared ? MADV_REMOVE : MADV_DONTNEED;
  const std::size_t bytes = kPooledBytes[size];
  Shelf& shelf = region.shelves[size];
  const bool alone = count == 1;
  const bool gives_back = &region != &home_ || !options_.home_is_huge;
  for (; count > 0; --count) {
    if (gives_back && bytes >= detail::page_bytes()) {
      detail::discard_pages(shelf.warm.back()->data, bytes, advice);
    } else if (gives_back) {
      ++shelf.still_backed;
    }
    shelf.cold.push_back(shelf.warm.back()->data);
    detail::arena_delete(shelf.warm.back());
    shelf.warm.pop_back();
    stats_.spare_bytes -= bytes;
  }
  shelf.fewest_warm = std::min(shelf.fewest_warm, shelf.warm.size());

  // Buffers that share a page go together. Waiting for a few keeps the sorting cheap for each.
  auto& cold = shelf.cold;
  if (shelf.still_backed != 0 && (!alone || 16 * shelf.still_backed >= cold.size())) {
    shelf.still_backed = 0;
    std::ranges::sort(cold, std::greater());
    for (std::size_t last = 0, at = 0; at < cold.size(); ++at) {
      if (at + 1 == cold.size() || cold[at + 1] + bytes != cold[at]) {
        detail::discard_pages(cold[at], (at + 1 - std::exchange(last, at + 1)) * bytes, advice);
      }
    }
  }
}

void Pool::trim() {
  for (Region* region : {&home_, &overflow_}) {
    for (std::size_t size = 0; size < kPooledBytes.size(); ++size) {
      // The unneeded ones lie at the bottom of the stack.
      Shelf& shelf = region->shelves[size];
      const auto unneeded = static_cast<std::ptrdiff_t>(shelf.fewest_warm);
      std::rotate(shelf.warm.begin(), shelf.warm.begin() + unneeded, shelf.warm.end());
      cool(*region, size, shelf.fewest_warm);
      shelf.fewest_warm = shelf.warm.size();
    }
  }
}

void Pool::relax() {
  for (Region* region : {&home_, &overflow_}) {
    for (std::size_t size = 0; size < kPooledBytes.size(); ++size) {
      cool(*region, size, region->shelves[size].warm.size());
    }
  }
}

}  // namespace millrace
