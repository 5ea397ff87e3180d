#include <millrace/error.hpp>
#include <millrace/simd/select.hpp>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <string_view>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

namespace millrace::detail {
namespace {

// Every value is written, and the position moves on only past those that are wanted.
template <std::size_t Bytes>
std::size_t select_portable(const void* from, const std::uint8_t* tags, std::size_t count,
                            std::uint8_t wanted, void* to) {
  std::size_t kept = 0;
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(static_cast<char*>(to) + kept * Bytes, static_cast<const char*>(from) + i * Bytes,
                Bytes);
    kept += static_cast<std::size_t>(tags[i] == wanted);
  }
  return kept;
}

// For each mask of values, the lanes that move the chosen ones to the front of a vector.
template <class Lane, std::size_t Lanes, std::size_t LanesPerValue>
constexpr auto make_shuffles() {
  constexpr std::size_t kValues = Lanes / LanesPerValue;
  std::array<std::array<Lane, Lanes>, std::size_t{1} << kValues> table{};
  for (std::size_t mask = 0; mask < table.size(); ++mask) {
    std::size_t next = 0;
    for (std::size_t lane = 0; lane < Lanes; ++lane) {
      if (((mask >> (lane / LanesPerValue)) & 1) != 0) {
        table[mask][next++] = static_cast<Lane>(lane);
      }
    }
  }
  return table;
}

#if defined(__x86_64__)

template <std::size_t Bytes>
[[gnu::target("avx2,popcnt")]] std::size_t select_avx2(const void* from, const std::uint8_t* tags,
                                                       std::size_t count, std::uint8_t wanted,
                                                       void* to) {
  constexpr std::size_t kValues = 32 / Bytes;
  static constexpr auto kShuffles = make_shuffles<std::uint32_t, 8, Bytes / 4>();
  const auto* in = static_cast<const __m256i*>(from);
  auto* out = static_cast<char*>(to);
  std::size_t done = 0;
  std::size_t kept = 0;
  for (; done + 32 <= count; done += 32) {
    auto matches = static_cast<std::uint32_t>(_mm256_movemask_epi8(
        _mm256_cmpeq_epi8(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(tags + done)),
                          _mm256_set1_epi8(static_cast<char>(wanted)))));
    claim_ahead<Bytes / 4 + 1>(out + kept * Bytes);
    for (std::size_t part = 0; part < Bytes; ++part, matches >>= kValues) {
      const std::uint32_t mask = matches & ((1U << kValues) - 1);
      const __m256i lanes =
          _mm256_loadu_si256(reinterpret_cast<const __m256i*>(kShuffles[mask].data()));
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(out + kept * Bytes),
                          _mm256_permutevar8x32_epi32(_mm256_loadu_si256(in++), lanes));
      kept += static_cast<std::size_t>(__builtin_popcount(mask));
    }
  }
  return kept + select_portable<Bytes>(in, tags + done, count - done, wanted, out + kept * Bytes);
}

template <std::size_t Bytes>
[[gnu::target("avx512f,avx512bw,bmi2,popcnt,prfchw")]] std::size_t select_avx512(
    const void* from, const std::uint8_t* tags, std::size_t count, std::uint8_t wanted, void* to) {
  constexpr std::size_t kValues = 64 / Bytes;
  const auto* in = static_cast<const __m512i*>(from);
  auto* out = static_cast<char*>(to);
  std::size_t done = 0;
  std::size_t kept = 0;
  for (; done + 64 <= count; done += 64) {
    std::uint64_t matches = _mm512_cmpeq_epi8_mask(_mm512_loadu_si512(tags + done),
                                                   _mm512_set1_epi8(static_cast<char>(wanted)));
    claim_ahead<Bytes / 2 + 1>(out + kept * Bytes);
#pragma GCC unroll 16
    for (std::size_t part = 0; part < Bytes; ++part, matches >>= kValues) {
      const auto mask = static_cast<std::uint32_t>(matches & ((1U << kValues) - 1));
      __m512i values = _mm512_loadu_si512(in++);
      // Compressing in a register and then storing is much faster on AMD than a compressing store.
      if constexpr (Bytes == 4) {
        values = _mm512_mask_compress_epi32(values, static_cast<__mmask16>(mask), values);
      } else {
        const std::uint32_t lanes = Bytes == 8 ? mask : _pdep_u32(mask, 0x55) * 3;
        values = _mm512_mask_compress_epi64(values, static_cast<__mmask8>(lanes), values);
      }
      _mm512_storeu_si512(out + kept * Bytes, values);
      kept += static_cast<std::size_t>(__builtin_popcount(mask));
    }
  }
  return kept + select_portable<Bytes>(in, tags + done, count - done, wanted, out + kept * Bytes);
}

Simd detect_simd() {
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    return Simd::avx512;
  }
  return __builtin_cpu_supports("avx2") ? Simd::avx2 : Simd::portable;
}

#elif defined(__aarch64__)

std::size_t select_neon(const void* from, const std::uint8_t* tags, std::size_t count,
                        std::uint8_t wanted, void* to) {
  static constexpr auto kShuffles = make_shuffles<std::uint8_t, 16, 4>();
  const auto* in = static_cast<const std::uint8_t*>(from);
  auto* out = static_cast<std::uint8_t*>(to);
  std::size_t done = 0;
  std::size_t kept = 0;
  for (; done + 4 <= count; done += 4, in += 16) {
    unsigned mask = 0;
    for (unsigned i = 0; i < 4; ++i) {
      mask |= static_cast<unsigned>(tags[done + i] == wanted) << i;
    }
    vst1q_u8(out + kept * 4, vqtbl1q_u8(vld1q_u8(in), vld1q_u8(kShuffles[mask].data())));
    kept += static_cast<std::size_t>(std::popcount(mask));
  }
  return kept + select_portable<4>(in, tags + done, count - done, wanted, out + kept * 4);
}

Simd detect_simd() { return Simd::neon; }

#else

Simd detect_simd() { return Simd::portable; }

#endif

template <std::size_t Bytes>
SelectKernel kernel_for([[maybe_unused]] Simd level) {
#if defined(__x86_64__)
  if (level >= Simd::avx2) {
    return level == Simd::avx512 ? select_avx512<Bytes> : select_avx2<Bytes>;
  }
#elif defined(__aarch64__)
  if (level == Simd::neon && Bytes == 4) {
    return select_neon;  // With wider values a vector holds too few to gain anything.
  }
#endif
  return select_portable<Bytes>;
}

}  // namespace

Simd simd_level() {
  static const Simd kLevel = [] {
    const char* asked = std::getenv("MILLRACE_SIMD");
    if (asked == nullptr) {
      return detect_simd();
    }
    constexpr std::array<std::string_view, 4> kNames{"portable", "neon", "avx2", "avx512"};
    const auto* found = std::find(kNames.begin(), kNames.end(), asked);
    if (found == kNames.end()) {
      fail("MILLRACE_SIMD must be portable, neon, avx2 or avx512");
    }
    return std::min(detect_simd(), static_cast<Simd>(found - kNames.begin()));
  }();
  return kLevel;
}

SelectKernel select_kernel(std::size_t value_bytes, Simd level) {
  return value_bytes == 4   ? kernel_for<4>(level)
         : value_bytes == 8 ? kernel_for<8>(level)
                            : kernel_for<16>(level);
}

}  // namespace millrace::detail
