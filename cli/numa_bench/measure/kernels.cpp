#include "numa_bench/measure/kernels.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>

#include <millrace/error.hpp>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace millrace::cli::numa_bench {
namespace {

using Loop = Operation::Loop;

// The loops are written once, over these. Each is inlined into a function that is compiled for one
// instruction set, which g++ and clang both allow.
struct Lanes16 {
  using Reals [[gnu::vector_size(16)]] = double;
  using Words [[gnu::vector_size(16)]] = std::uint64_t;
  static void bypass(std::byte* to, const Reals& value) {
#ifdef __x86_64__
    _mm_stream_pd(reinterpret_cast<double*>(to), value);
#else
    std::memcpy(to, &value, sizeof value);
#endif
  }
};

#ifdef __x86_64__
struct Lanes32 {
  using Reals [[gnu::vector_size(32)]] = double;
  using Words [[gnu::vector_size(32)]] = std::uint64_t;
  [[gnu::target("avx2")]] static void bypass(std::byte* to, const Reals& value) {
    _mm256_stream_pd(reinterpret_cast<double*>(to), value);
  }
};

struct Lanes64 {
  using Reals [[gnu::vector_size(64)]] = double;
  using Words [[gnu::vector_size(64)]] = std::uint64_t;
  [[gnu::target("avx512f")]] static void bypass(std::byte* to, const Reals& value) {
    _mm512_stream_pd(reinterpret_cast<double*>(to), value);
  }
};
#endif

struct Arrays {
  std::byte* a;
  std::size_t bytes;
  std::size_t stride;
};

template <class Lanes>
[[gnu::always_inline]] inline std::uint64_t read_loop(const std::byte* at, std::size_t bytes) {
  using Words = typename Lanes::Words;
  Words even{};
  Words odd{};
  for (const std::byte* end = at + bytes; at != end; at += block_bytes) {
#pragma GCC unroll 8
    for (std::size_t i = 0; i < block_bytes; i += 2 * sizeof(Words)) {
      Words first;
      Words second;
      std::memcpy(&first, at + i, sizeof first);
      std::memcpy(&second, at + i + sizeof first, sizeof second);
      even ^= first;
      odd ^= second;
    }
  }
  std::uint64_t all = 0;
  for (std::size_t lane = 0; lane < sizeof(Words) / sizeof all; ++lane)
    all ^= even[lane] ^ odd[lane];
  return all;
}

template <class Lanes, Loop loop, bool non_temporal = false>
[[gnu::always_inline]] inline std::uint64_t store_loop(Arrays arrays) {
  using Reals = typename Lanes::Reals;
  constexpr bool reads_c = loop == Loop::add || loop == Loop::triad || loop == Loop::mix_3;
  const Reals three = Reals{} + 3.0;
  for (std::byte* at = arrays.a; at != arrays.a + arrays.bytes; at += block_bytes) {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < block_bytes; i += sizeof(Reals)) {
      Reals a = three;
      Reals b = three;
      Reals c = three;
      if constexpr (loop >= Loop::mix_1) std::memcpy(&a, at + i, sizeof a);
      if constexpr (loop != Loop::write && loop != Loop::mix_1) {
        std::memcpy(&b, at + i + arrays.stride, sizeof b);
      }
      if constexpr (reads_c) std::memcpy(&c, at + i + 2 * arrays.stride, sizeof c);

      if constexpr (loop == Loop::copy) a = b;
      if constexpr (loop == Loop::scale) a = three * b;
      if constexpr (loop == Loop::add) a = b + c;
      if constexpr (loop == Loop::triad) a = b + three * c;
      if constexpr (loop == Loop::mix_1 || loop == Loop::mix_2) a += b;
      if constexpr (loop == Loop::mix_3) a += b + c;

      if constexpr (non_temporal) {
        Lanes::bypass(at + i, a);
      } else {
        std::memcpy(at + i, &a, sizeof a);
      }
      // Keeps the stores in order, and the loop from becoming a memcpy, which may bypass the
      // caches.
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
  }
  return 0;
}

template <class Lanes, Loop loop>
[[gnu::always_inline]] inline std::uint64_t either_store(bool non_temporal, Arrays arrays) {
  return non_temporal ? store_loop<Lanes, loop, true>(arrays) : store_loop<Lanes, loop>(arrays);
}

template <class Lanes>
[[gnu::always_inline]] inline std::uint64_t any_loop(Loop loop, bool non_temporal, Arrays arrays) {
  switch (loop) {
    case Loop::read:
      return read_loop<Lanes>(arrays.a, arrays.bytes);
    case Loop::write:
      return either_store<Lanes, Loop::write>(non_temporal, arrays);
    case Loop::copy:
      return either_store<Lanes, Loop::copy>(non_temporal, arrays);
    case Loop::triad:
      return either_store<Lanes, Loop::triad>(non_temporal, arrays);
    case Loop::scale:
      return store_loop<Lanes, Loop::scale>(arrays);
    case Loop::add:
      return store_loop<Lanes, Loop::add>(arrays);
    case Loop::mix_1:
      return store_loop<Lanes, Loop::mix_1>(arrays);
    case Loop::mix_2:
      return store_loop<Lanes, Loop::mix_2>(arrays);
    case Loop::mix_3:
      return store_loop<Lanes, Loop::mix_3>(arrays);
  }
  return 0;
}

#ifdef __x86_64__
[[gnu::target("avx2"), gnu::flatten]] std::uint64_t loop_32(Loop loop, bool non_temporal,
                                                            Arrays arrays) {
  return any_loop<Lanes32>(loop, non_temporal, arrays);
}

[[gnu::target("avx512f"), gnu::flatten]] std::uint64_t loop_64(Loop loop, bool non_temporal,
                                                               Arrays arrays) {
  return any_loop<Lanes64>(loop, non_temporal, arrays);
}
#endif

std::uint64_t loop_of_width([[maybe_unused]] std::size_t vector_bytes, Loop loop, bool non_temporal,
                            Arrays arrays) {
#ifdef __x86_64__
  if (vector_bytes == 64) return loop_64(loop, non_temporal, arrays);
  if (vector_bytes == 32) return loop_32(loop, non_temporal, arrays);
#endif
  return any_loop<Lanes16>(loop, non_temporal, arrays);
}

}  // namespace

const std::vector<Operation>& operations() {
  static const std::vector<Operation> all{
      {"read", Loop::read, 1, 1},
      {"write", Loop::write, 1, 1},
      {"copy", Loop::copy, 2, 2},
      {"scale", Loop::scale, 2, 2},
      {"add", Loop::add, 3, 3},
      {"triad", Loop::triad, 3, 3},
      {"mix_3:1", Loop::mix_3, 3, 4},
      {"mix_2:1", Loop::mix_2, 2, 3},
      {"mix_1:1", Loop::mix_1, 1, 2},
#ifdef __x86_64__
      {"write_nt", Loop::write, 1, 1, true},
      {"copy_nt", Loop::copy, 2, 2, true},
      {"triad_nt", Loop::triad, 3, 3, true},
#endif
  };
  return all;
}

const Operation& operation_named(std::string_view name) {
  const auto found = std::ranges::find(operations(), name, &Operation::name);
  detail::ensure(found != operations().end(), "there is such an operation");
  return *found;
}

std::size_t widest_vector_bytes() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512f")) return 64;
  if (__builtin_cpu_supports("avx2")) return 32;
#endif
  return 16;
}

std::uint64_t run_loop(const Operation& operation, std::span<std::byte> a, std::size_t stride,
                       std::size_t vector_bytes) {
  return loop_of_width(vector_bytes, operation.loop, operation.non_temporal,
                       {a.data(), a.size(), stride});
}

void read_bytes(std::span<const std::byte> bytes) {
  std::size_t done = bytes.size() / block_bytes * block_bytes;
  std::uint64_t all = done == 0 ? 0
                                : loop_of_width(widest_vector_bytes(), Loop::read, false,
                                                {const_cast<std::byte*>(bytes.data()), done, 0});
  for (std::uint64_t word = 0; done + sizeof word <= bytes.size(); done += sizeof word) {
    std::memcpy(&word, &bytes[done], sizeof word);
    all ^= word;
  }
  for (const std::byte rest : bytes.subspan(done)) all ^= std::to_integer<std::uint64_t>(rest);
  [[maybe_unused]] const volatile std::uint64_t used = all;
}

const void* link_lines(std::span<std::byte> bytes, std::size_t stride) {
  // A linear congruential generator with these constants visits every number below a power of two,
  // and can be laid down in one sweep. Numbers past the end are stepped over.
  const std::uint64_t count = bytes.size() / stride;
  const std::uint64_t mask = std::bit_ceil(count) - 1;
  for (std::uint64_t i = 0; i < count; ++i) {
    std::uint64_t next = i;
    do {
      next = (next * 6364136223846793005U + 1442695040888963407U) & mask;
    } while (next >= count);
    *reinterpret_cast<const void**>(&bytes[i * stride]) = &bytes[next * stride];
  }
  return bytes.data();
}

const void* chase(const void* link, std::size_t steps) {
  for (; steps > 0; --steps) link = *static_cast<const void* const volatile*>(link);
  return link;
}

}  // namespace millrace::cli::numa_bench
