#include <millrace/containers/partition.hpp>

#include <bit>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace millrace::detail {

#if defined(__x86_64__)
namespace {

[[gnu::target("avx2")]] inline __m256i times(__m256i values, std::uint32_t factor) {
  return _mm256_mul_epu32(values, _mm256_set1_epi64x(factor));
}

// Vectors multiply only 32 bits by 32. So a key's upper part is twice replaced by its weight modulo
// the divisor, which leaves under 2^29, and for that a multiplication divides exactly.
[[gnu::target("avx2")]] inline __m256i reduce_four(const std::uint64_t* keys,
                                                   const Modulus::Folds& by) {
  __m256i x = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(keys));
  x = _mm256_add_epi64(times(_mm256_srli_epi64(x, 32), by.weight_32),
                       _mm256_and_si256(x, _mm256_set1_epi64x(0xFFFF'FFFF)));
  x = _mm256_add_epi64(times(_mm256_srli_epi64(x, 24), by.weight_24),
                       _mm256_and_si256(x, _mm256_set1_epi64x(0xFF'FFFF)));
  const __m256i quotient = _mm256_srlv_epi64(times(x, by.inverse), _mm256_set1_epi64x(by.shift));
  return _mm256_sub_epi64(x, times(quotient, by.divisor));
}

template <class Rest>
[[gnu::target("avx2")]] std::size_t reduce_avx2(std::span<const std::uint64_t> keys,
                                                const Modulus::Folds by, Rest* rests) {
  std::size_t done = 0;
  for (; done + 16 <= keys.size(); done += 16) {
    const std::uint64_t* from = &keys[done];
    // Packing works within halves of a vector, and leaves pairs of rests to be put in order.
    const __m256i pairs = _mm256_packus_epi32(
        _mm256_packus_epi32(reduce_four(from, by), reduce_four(from + 4, by)),
        _mm256_packus_epi32(reduce_four(from + 8, by), reduce_four(from + 12, by)));
    const __m256i all =
        _mm256_permutevar8x32_epi32(pairs, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    if constexpr (sizeof(Rest) == 2) {
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(rests + done), all);
    } else {
      _mm_storeu_si128(
          reinterpret_cast<__m128i*>(rests + done),
          _mm_packus_epi16(_mm256_castsi256_si128(all), _mm256_extracti128_si256(all, 1)));
    }
  }
  return done;
}

}  // namespace
#endif

Modulus::Modulus(std::uint64_t divisor) : divisor_(divisor), inverse_(UINT64_MAX / divisor) {
  if (divisor > 65536) {
    fail("an exchange has at most 65,536 destinations");
  }
  const auto shift = static_cast<std::uint32_t>(29 + std::bit_width(divisor));
  const auto narrow = [](std::uint64_t value) { return static_cast<std::uint32_t>(value); };
  folds_ = {narrow(divisor), narrow((std::uint64_t{1} << 32) % divisor),
            narrow((1U << 24) % divisor), narrow((std::uint64_t{1} << shift) / divisor + 1), shift};
}

template <class Rest>
void Modulus::reduce_to(std::span<const std::uint64_t> keys, Rest* rests) const {
  if (std::has_single_bit(divisor_)) {
    auto masked = [mask = divisor_ - 1](std::uint64_t key) {
      return static_cast<Rest>(key & mask);
    };
    return transform(simd_level(), keys.data(), keys.size(), rests, masked);
  }
  std::size_t done = 0;
#if defined(__x86_64__)
  if (keys.size() >= 16 && divisor_ <= 1024 && simd_level() >= Simd::avx2) {
    done = reduce_avx2(keys, folds_, rests);
  }
#endif
  for (const Modulus own = *this; done < keys.size(); ++done) {  // The rests cannot alias a copy.
    rests[done] = static_cast<Rest>(own.remainder(keys[done]));
  }
}

void Modulus::reduce(std::span<const std::uint64_t> keys, std::uint16_t* rests) const {
  reduce_to(keys, rests);
}

void Modulus::reduce(std::span<const std::uint64_t> keys, std::uint8_t* tags) const {
  reduce_to(keys, tags);
}

}  // namespace millrace::detail
