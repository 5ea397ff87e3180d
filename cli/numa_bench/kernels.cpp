#include "numa_bench/kernels.hpp"

#include <atomic>

#if defined(__x86_64__) && !defined(__clang__)
#define MILLRACE_WIDEST_VECTORS [[gnu::target_clones("avx2", "default")]]
#else
#define MILLRACE_WIDEST_VECTORS
#endif

namespace millrace::cli::numa_bench {
namespace {

using Lanes [[gnu::vector_size(32), gnu::may_alias, gnu::aligned(1)]] = std::uint64_t;

// Keeps the compiler from turning a loop into memset or memcpy, which may bypass the caches.
void keep_loop() { std::atomic_signal_fence(std::memory_order_seq_cst); }

}  // namespace

MILLRACE_WIDEST_VECTORS void read_bytes(std::span<const std::byte> bytes) {
  const auto* at = reinterpret_cast<const Lanes*>(bytes.data());
  Lanes sum{};
  const Lanes* end = at + bytes.size() / sizeof(Lanes);
  for (; end - at >= 4; at += 4) sum ^= (at[0] ^ at[1]) ^ (at[2] ^ at[3]);
  for (; at != end; ++at) sum ^= *at;
  for (const std::byte rest : bytes.last(bytes.size() % sizeof(Lanes))) {
    sum[0] ^= std::to_integer<std::uint64_t>(rest);
  }
  [[maybe_unused]] const volatile std::uint64_t used = sum[0] ^ sum[1] ^ sum[2] ^ sum[3];
}

MILLRACE_WIDEST_VECTORS void write_bytes(std::span<std::byte> bytes) {
  auto* at = reinterpret_cast<Lanes*>(bytes.data());
  const Lanes value{1, 2, 3, 4};  // not zeros, which some processors store specially
  for (const Lanes* end = at + bytes.size() / sizeof(Lanes); at != end; at += 4) {
    at[0] = value;
    at[1] = value;
    at[2] = value;
    at[3] = value;
    keep_loop();
  }
}

MILLRACE_WIDEST_VECTORS void copy_bytes(std::span<const std::byte> from, std::byte* to) {
  const auto* in = reinterpret_cast<const Lanes*>(from.data());
  auto* out = reinterpret_cast<Lanes*>(to);
  for (const Lanes* end = in + from.size() / sizeof(Lanes); in != end; in += 4, out += 4) {
    out[0] = in[0];
    out[1] = in[1];
    out[2] = in[2];
    out[3] = in[3];
    keep_loop();
  }
}

const void* link_lines(std::span<std::byte> bytes) {
  // Every other line, since processors fetch lines in pairs. A linear congruential generator with
  // these constants visits every number below a power of two, and can be laid down in one sweep.
  constexpr std::size_t stride = 128;
  const std::uint64_t count = bytes.size() / stride;
  for (std::uint64_t i = 0; i < count; ++i) {
    const std::uint64_t next = (i * 6364136223846793005U + 1442695040888963407U) & (count - 1);
    *reinterpret_cast<const void**>(&bytes[i * stride]) = &bytes[next * stride];
  }
  return bytes.data();
}

const void* chase(const void* link, std::size_t steps) {
  for (; steps > 0; --steps) link = *static_cast<const void* const volatile*>(link);
  return link;
}

}  // namespace millrace::cli::numa_bench
