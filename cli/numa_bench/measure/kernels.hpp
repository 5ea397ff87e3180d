// The inner loops of the memory measurements. Any number of threads may run them at once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace millrace::cli::numa_bench {

/// A loop over arrays of doubles a, b and c. Bytes are counted as STREAM counts them: each element
/// that the loop reads or writes, and not the line that a cache fetches before it is overwritten.
struct Operation {
  enum class Loop : std::uint8_t {
    read,   ///< a
    write,  ///< a = 3
    copy,   ///< a = b
    scale,  ///< a = 3b
    add,    ///< a = b + c
    triad,  ///< a = b + 3c
    // A mix writes only lines that it has read, so memory sees exactly the ratio in its name.
    mix_1,  ///< a += 3
    mix_2,  ///< a += b
    mix_3,  ///< a += b + c
  };
  std::string_view name;
  Loop loop;
  std::size_t arrays;
  std::size_t counted;        ///< bytes for each byte of one array
  bool non_temporal = false;  ///< its stores bypass the caches
};

/// Those that this processor can run. Non-temporal stores need x86-64.
const std::vector<Operation>& operations();
const Operation& operation_named(std::string_view name);

/// 16, 32 or 64.
std::size_t widest_vector_bytes();

/// Arrays are aligned to this, and a multiple of it long.
inline constexpr std::size_t block_bytes = 256;

/// Runs the loop once, with b and c at `stride` and twice that after `a`. `read` returns the
/// exclusive or of all words.
std::uint64_t run_loop(const Operation& operation, std::span<std::byte> a, std::size_t stride,
                       std::size_t vector_bytes = widest_vector_bytes());

/// Reads any bytes, however they are aligned.
void read_bytes(std::span<const std::byte> bytes);

/// Links a word in every `stride` bytes into one cycle, in an order that no prefetcher follows.
/// Returns a link.
const void* link_lines(std::span<std::byte> bytes, std::size_t stride);
/// Follows `steps` links, and returns where that ends.
const void* chase(const void* link, std::size_t steps);

}  // namespace millrace::cli::numa_bench
