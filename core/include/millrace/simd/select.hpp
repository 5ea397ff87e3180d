// The kernel behind filters and exchanges of flat records: copy those whose tag matches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>

namespace millrace::detail {

/// The vector instructions that this processor has, as found at run time.
enum class Simd : std::uint8_t { portable, neon, avx2, avx512 };

/// The best that the processor offers, or what `MILLRACE_SIMD` names if that is less.
Simd simd_level();

/// Tags are computed for this many records at a time, which stay in the L1 cache meanwhile.
inline constexpr std::size_t kTagRun = 256;

/// Copies to `to` each of the `count` values at `from` whose tag equals `wanted`, and returns how
/// many those are. It may write to all of `to[0..count)`. There is no branch per value.
using SelectKernel = std::size_t (*)(const void* from, const std::uint8_t* tags, std::size_t count,
                                     std::uint8_t wanted, void* to);

/// For values of 4, 8 or 16 bytes.
SelectKernel select_kernel(std::size_t value_bytes, Simd level = simd_level());

template <class T>
inline constexpr bool kHasSelectKernel = sizeof(T) == 4 || sizeof(T) == 8 || sizeof(T) == 16;

// A recycled buffer lies in the cache of the worker that read it last.
template <std::size_t Lines>
[[gnu::always_inline]] inline void claim_ahead(const void* at) {
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(at) + 768;
#pragma GCC unroll 16
  for (std::size_t line = 0; line < Lines; ++line) {
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + 64 * line), 1);
  }
}

// Blocks of a fixed length let the compiler vectorise at -O2.
template <class In, class Out, class F>
[[gnu::always_inline]] inline void transform_blocks(const In* __restrict from, std::size_t count,
                                                    Out* __restrict to, F& function) {
  constexpr std::size_t kBlock = 64;
  std::size_t done = 0;
  for (; done + kBlock <= count; done += kBlock) {
    for (std::size_t i = 0; i < kBlock; ++i) {
      ::new (to + done + i) Out(function(from[done + i]));
    }
  }
  for (; done < count; ++done) {
    ::new (to + done) Out(function(from[done]));
  }
}

template <class In, class Out, class F>
[[gnu::noinline]] void transform_portable(const In* __restrict from, std::size_t count,
                                          Out* __restrict to, F& function) {
  transform_blocks(from, count, to, function);
}

// The attributes of a function that inlines the user's code for AVX-512. That brings fused
// multiply-adds, which round differently, so a key would depend on the path that computed it.
// Clang cannot be told to leave them out, so it gets these only if it uses them everywhere.
#if defined(__x86_64__) && (!defined(__clang__) || defined(__FMA__))
#define MILLRACE_AVX512_FEATURES "avx512f,avx512bw,avx512dq,avx512vl,popcnt,prfchw"
#define MILLRACE_AVX512_WIDE MILLRACE_AVX512_FEATURES ",prefer-vector-width=512"
#if defined(__clang__)
#define MILLRACE_AVX512 gnu::target(MILLRACE_AVX512_FEATURES)
#elif defined(__FMA__)
#define MILLRACE_AVX512 gnu::target(MILLRACE_AVX512_WIDE)
#else
#define MILLRACE_AVX512 gnu::target(MILLRACE_AVX512_WIDE), gnu::optimize("fp-contract=off")
#endif
#endif

#if defined(__x86_64__) && defined(__OPTIMIZE__)
#define MILLRACE_X86_DISPATCH

template <class In, class Out, class F>
[[gnu::target("avx2")]] void transform_avx2(const In* __restrict from, std::size_t count,
                                            Out* __restrict to, F& function) {
  transform_blocks(from, count, to, function);
}

#ifdef MILLRACE_AVX512
template <class In, class Out, class F>
[[MILLRACE_AVX512]] void transform_avx512(const In* __restrict from, std::size_t count,
                                          Out* __restrict to, F& function) {
  transform_blocks(from, count, to, function);
}
#endif
#endif

/// `to[i] = function(from[i])` in order, compiled for each instruction set and chosen by `level`.
template <class In, class Out, class F>
void transform([[maybe_unused]] Simd level, const In* from, std::size_t count, Out* to,
               F& function) {
#ifdef MILLRACE_X86_DISPATCH
  if constexpr (sizeof(In) <= 16 && sizeof(Out) <= 16) {
#ifdef MILLRACE_AVX512
    if (level == Simd::avx512) {
      return transform_avx512(from, count, to, function);
    }
#endif
    if (level >= Simd::avx2) {
      return transform_avx2(from, count, to, function);
    }
  }
#endif
  transform_portable(from, count, to, function);
}

}  // namespace millrace::detail
