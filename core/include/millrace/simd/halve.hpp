// Dealing small flat records to two destinations in one pass, with AVX-512.
//
// Its stores straddle cache lines, which makes them slow enough for the keys to be computed in
// their shadow. That needs the caller's function inlined, so the kernel is a template. It spells
// out its few instructions because <immintrin.h> would add half a second to every user's build.
#pragma once

#include <millrace/simd/select.hpp>

#include <array>
#include <cstring>
#include <type_traits>

namespace millrace::detail {

#ifdef MILLRACE_AVX512

template <class T>
inline constexpr bool kHasHalveKernel = sizeof(T) == 4 || sizeof(T) == 8;

// Stores the values whose key is even at `even` and the others at `odd`, and counts the others.
template <class Lane>
[[MILLRACE_AVX512, gnu::always_inline]] inline std::size_t halve_vector(const void* from,
                                                                        const Lane* keys,
                                                                        void* even, void* odd) {
  using Vector [[gnu::vector_size(64)]] = std::uint64_t;
  const Vector low_bits = Vector{} + (sizeof(Lane) == 4 ? 0x1'0000'0001U : 1U);
  Vector evens;
  Vector bits;
  std::memcpy(&evens, from, sizeof evens);
  std::memcpy(&bits, keys, sizeof bits);
  Vector odds = evens;
  std::uint32_t is_odd = 0;
  std::uint32_t is_even = 0;
#define MILLRACE_HALVE(lane)                                                          \
  asm("vptestm" lane                                                                  \
      " {%[low], %[bits], %[o]|%[o], %[bits], %[low]}\n\t"                            \
      "vptestnm" lane                                                                 \
      " {%[low], %[bits], %[e]|%[e], %[bits], %[low]}\n\t"                            \
      "vpcompress" lane                                                               \
      " {%[odds], %[odds]%{%[o]%}|%[odds]%{%[o]%}, %[odds]}\n\t"                      \
      "vpcompress" lane " {%[evens], %[evens]%{%[e]%}|%[evens]%{%[e]%}, %[evens]}"    \
      : [odds] "+v"(odds), [evens] "+v"(evens), [o] "=Yk"(is_odd), [e] "=Yk"(is_even) \
      : [bits] "v"(bits), [low] "v"(low_bits))
  if constexpr (sizeof(Lane) == 4) {
    MILLRACE_HALVE("d");
  } else {
    MILLRACE_HALVE("q");
  }
#undef MILLRACE_HALVE
  std::memcpy(odd, &odds, sizeof odds);
  std::memcpy(even, &evens, sizeof evens);
  return static_cast<std::size_t>(__builtin_popcount(is_odd));
}

/// Copies each of `count` records to `even` or `odd` by `route(record)`, in order, and returns how
/// many are odd. It may write to `count` records of both. The level must be `Simd::avx512`.
template <class T, class Route>
[[MILLRACE_AVX512, gnu::noinline]] std::size_t halve(const T* __restrict from, std::size_t count,
                                                     Route& route, T* __restrict even,
                                                     T* __restrict odd) {
  using Lane = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  constexpr std::size_t kLanes = 64 / sizeof(T);
  constexpr std::size_t kBlock = 64;
  const T* const first_odd = odd;
  std::size_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    alignas(64) std::array<Lane, kBlock> keys;
    for (std::size_t i = 0; i < kBlock; ++i) {
      keys[i] = static_cast<Lane>(route(from[done + i]));
    }
#pragma GCC unroll 8
    for (std::size_t i = 0; i < kBlock; i += kLanes) {
      if (i % (2 * kLanes) == 0) {
        claim_ahead<1>(even);
        claim_ahead<1>(odd);
      }
      const std::size_t odds = halve_vector(from + done + i, &keys[i], even, odd);
      odd += odds;
      even += kLanes - odds;
    }
  }
  for (; done < count; ++done) {
    const std::size_t odds = static_cast<Lane>(route(from[done])) & 1;
    std::memcpy(static_cast<void*>(even), from + done, sizeof(T));
    std::memcpy(static_cast<void*>(odd), from + done, sizeof(T));
    odd += odds;
    even += 1 - odds;
  }
  return static_cast<std::size_t>(odd - first_odd);
}

#else

template <class T>
inline constexpr bool kHasHalveKernel = false;

#endif

}  // namespace millrace::detail
