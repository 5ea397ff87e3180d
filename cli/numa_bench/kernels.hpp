// The inner loops of the memory measurements. Except for `read_bytes`, they take spans that are
// aligned to 128 bytes and a multiple of that long.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace millrace::cli::numa_bench {

// These use ordinary loads and stores, 32 bytes wide where the processor has them.
void read_bytes(std::span<const std::byte> bytes);
void write_bytes(std::span<std::byte> bytes);
void copy_bytes(std::span<const std::byte> from, std::byte* to);

/// Links the cache lines of `bytes`, whose size is a power of two, into one cycle in an order that
/// no prefetcher follows. Returns a link.
const void* link_lines(std::span<std::byte> bytes);
/// Follows `steps` links, and returns where that ends.
const void* chase(const void* link, std::size_t steps);

}  // namespace millrace::cli::numa_bench
