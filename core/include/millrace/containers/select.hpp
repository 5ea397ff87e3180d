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

#if defined(__x86_64__) && defined(__OPTIMIZE__)
#define MILLRACE_X86_DISPATCH
#ifdef __clang__
#define MILLRACE_AVX512 "avx512f,avx512bw,avx512dq,avx512vl"
#else
#define MILLRACE_AVX512 "avx512f,avx512bw,avx512dq,avx512vl,prefer-vector-width=512"
#endif

template <class In, class Out, class F>
[[gnu::target("avx2")]] void transform_avx2(const In* __restrict from, std::size_t count,
                                            Out* __restrict to, F& function) {
  transform_blocks(from, count, to, function);
}

template <class In, class Out, class F>
[[gnu::target(MILLRACE_AVX512)]] void transform_avx512(const In* __restrict from, std::size_t count,
                                                       Out* __restrict to, F& function) {
  transform_blocks(from, count, to, function);
}
#endif

/// `to[i] = function(from[i])` in order, compiled for each instruction set and chosen by `level`.
template <class In, class Out, class F>
void transform([[maybe_unused]] Simd level, const In* from, std::size_t count, Out* to,
               F& function) {
#ifdef MILLRACE_X86_DISPATCH
  if constexpr (sizeof(In) <= 16 && sizeof(Out) <= 16) {
    if (level == Simd::avx512) {
      return transform_avx512(from, count, to, function);
    }
    if (level == Simd::avx2) {
      return transform_avx2(from, count, to, function);
    }
  }
#endif
  transform_portable(from, count, to, function);
}

}  // namespace millrace::detail
