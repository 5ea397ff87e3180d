// Loads and copies of short byte strings. A call to memcpy costs more than the copy, and a branch
// on the length of a word is a branch that the processor cannot predict.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#if defined(__AVX512BW__) && defined(__AVX512VL__)
#define MILLRACE_MASKED_BYTES
#include <immintrin.h>
#endif

// A sanitizer would report a load that goes past the end of a text.
#if defined(__x86_64__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define MILLRACE_READS_PAST_TEXT
#endif
#ifdef __has_feature
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer) || \
    __has_feature(memory_sanitizer)
#undef MILLRACE_READS_PAST_TEXT
#endif
#endif

namespace millrace::detail {

inline constexpr std::size_t kShortTextBytes = 16;

template <class T>
T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  return value;
}

#ifdef MILLRACE_MASKED_BYTES
inline __m128i load_masked(std::string_view text) {
  return _mm_maskz_loadu_epi8(static_cast<__mmask16>((1U << text.size()) - 1), text.data());
}
inline constexpr bool kCopiesTextUnbranched = true;
#else
inline constexpr bool kCopiesTextUnbranched = false;
#endif

/// At most `kShortTextBytes`, padded with zeros.
inline std::array<std::uint64_t, 2> load_short(std::string_view text) {
#ifdef MILLRACE_MASKED_BYTES
  const __m128i bytes = load_masked(text);
  return {static_cast<std::uint64_t>(_mm_cvtsi128_si64(bytes)),
          static_cast<std::uint64_t>(_mm_extract_epi64(bytes, 1))};
#else
  const char* from = text.data();
  const std::size_t size = text.size();
#ifdef MILLRACE_READS_PAST_TEXT
  // What follows a text on its own page can be read, and is masked out.
  constexpr std::uintptr_t kPageBytes = 4096;
  if (size != 0 && reinterpret_cast<std::uintptr_t>(from) % kPageBytes <=
                       kPageBytes - kShortTextBytes) [[likely]] {
    static constexpr std::array<std::uint64_t, 4> kMasks{~std::uint64_t{0}, ~std::uint64_t{0}};
    const char* const mask =
        reinterpret_cast<const char*>(kMasks.data()) + (kShortTextBytes - size);
    asm("" : "+r"(from));  // The compiler must not know which object that is.
    return {load<std::uint64_t>(from) & load<std::uint64_t>(mask),
            load<std::uint64_t>(from + 8) & load<std::uint64_t>(mask + 8)};
  }
#endif
  if (size > 8) {
    return {load<std::uint64_t>(from), load<std::uint64_t>(from + size - 8) >> (8 * (16 - size))};
  }
  if (size >= 4) {
    const std::uint64_t last = load<std::uint32_t>(from + size - 4);
    return {load<std::uint32_t>(from) | last << (8 * (size - 4)), 0};
  }
  if (size == 0) {
    return {0, 0};
  }
  const auto byte = [&](std::size_t i) {
    return std::uint64_t{static_cast<unsigned char>(from[i])} << (8 * i);
  };
  return {byte(0) | byte(size / 2) | byte(size - 1), 0};
#endif
}

/// Copies `text`, and may write zeros up to `kShortTextBytes` from `to`.
inline void copy_text(std::byte* to, std::string_view text) {
  if (text.size() <= kShortTextBytes) [[likely]] {
#ifdef MILLRACE_MASKED_BYTES
    const __m128i padded = load_masked(text);
#else
    const auto padded = load_short(text);
#endif
    std::memcpy(to, &padded, kShortTextBytes);
  } else {
    std::memcpy(to, text.data(), text.size());
  }
}

inline bool same_text(std::string_view a, std::string_view b) {
  if (a.size() != b.size()) {
    return false;
  }
  if (a.size() > kShortTextBytes) [[unlikely]] {
    return a == b;
  }
#ifdef MILLRACE_MASKED_BYTES
  return _mm_cmpneq_epi8_mask(load_masked(a), load_masked(b)) == 0;
#else
  const auto left = load_short(a);
  const auto right = load_short(b);
  return ((left[0] ^ right[0]) | (left[1] ^ right[1])) == 0;
#endif
}

}  // namespace millrace::detail
