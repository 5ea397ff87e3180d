#include <millrace/io/words.hpp>
#include <millrace/simd/select.hpp>

#include <algorithm>
#include <bit>
#include <cstdint>
#include <numeric>

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace millrace::detail {
namespace {

constexpr std::size_t kMaskBytes = 64;

/// A bit for each of 64 bytes that is not white space.
[[gnu::always_inline]] inline std::uint64_t word_mask(const char* bytes) {
  std::uint64_t white = 0;
#ifdef __SSE2__
#pragma GCC unroll 4
  for (std::size_t i = 0; i < kMaskBytes; i += 16) {
    const __m128i some = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes + i));
    const __m128i past_tab = _mm_sub_epi8(some, _mm_set1_epi8('\t'));
    const __m128i control = _mm_cmpeq_epi8(_mm_min_epu8(past_tab, _mm_set1_epi8(4)), past_tab);
    const __m128i space = _mm_cmpeq_epi8(some, _mm_set1_epi8(' '));
    white |= static_cast<std::uint64_t>(_mm_movemask_epi8(_mm_or_si128(control, space))) << i;
  }
#else
  for (std::size_t i = 0; i < kMaskBytes; i += 8) {
    std::uint64_t flags = 0;
    for (std::size_t j = 0; j < 8; ++j) {
      flags |= std::uint64_t{is_white(bytes[i + j])} << (8 * j);
    }
    white |= (flags * 0x0102040810204080 >> 56) << i;  // Gathers the low bit of each byte.
  }
#endif
  return ~white;
}

[[gnu::always_inline]] inline std::size_t find_edges(std::string_view run, std::size_t* edges) {
  std::size_t count = 0;
  std::uint64_t in_word = 0;
  for (std::size_t at = 0; at < run.size(); at += kMaskBytes) {
    std::uint64_t mask = 0;
    if (run.size() - at >= kMaskBytes) {
      mask = word_mask(run.data() + at);
    } else {
      std::array<char, kMaskBytes> padded;
      padded.fill(' ');
      run.copy(padded.data(), kMaskBytes, at);
      mask = word_mask(padded.data());
    }
    std::uint64_t changes = mask ^ (mask << 1 | in_word);
    in_word = mask >> 63;
    std::size_t* to = edges + count;
    count += static_cast<std::size_t>(std::popcount(changes));
    // Writing more than are needed spares a mispredicted branch for each block.
    do {
#pragma GCC unroll 16
      for (std::size_t i = 0; i < 16; ++i) {
        to[i] = at + static_cast<std::size_t>(std::countr_zero(changes));
        changes &= changes - 1;
      }
      to += 16;
    } while (changes != 0);
  }
  return count;
}

std::size_t find_edges_portable(std::string_view run, std::size_t* edges) {
  return find_edges(run, edges);
}

#ifdef __x86_64__
[[gnu::target("avx2,bmi,popcnt")]] std::size_t find_edges_avx2(std::string_view run,
                                                               std::size_t* edges) {
  return find_edges(run, edges);
}

// One instruction turns a block's mask into the list of its edges, and the last block needs no
// copy.
[[gnu::target("avx512f,avx512bw,avx512vbmi2,bmi2,popcnt")]] std::size_t find_edges_avx512(
    std::string_view run, std::size_t* edges) {
  static constexpr auto kPlaces = [] {
    std::array<std::uint8_t, kMaskBytes> places{};
    std::iota(places.begin(), places.end(), 0);
    return places;
  }();
  constexpr __mmask8 kAll = 0xFF;
  std::size_t count = 0;
  std::uint64_t in_word = 0;
  for (std::size_t at = 0; at < run.size(); at += kMaskBytes) {
    const std::uint64_t present =
        _bzhi_u64(~std::uint64_t{0}, std::min(run.size() - at, kMaskBytes));
    const __m512i bytes = _mm512_maskz_loadu_epi8(present, run.data() + at);
    const std::uint64_t white =
        _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(' ')) |
        _mm512_cmple_epu8_mask(_mm512_sub_epi8(bytes, _mm512_set1_epi8('\t')), _mm512_set1_epi8(4));
    const std::uint64_t mask = present & ~white;
    const std::uint64_t changes = mask ^ (mask << 1 | in_word);
    in_word = mask >> 63;
    alignas(kMaskBytes) std::array<std::uint8_t, kMaskBytes> places;
    _mm512_store_si512(places.data(),
                       _mm512_maskz_compress_epi8(changes, _mm512_loadu_si512(kPlaces.data())));
    const auto found = static_cast<std::size_t>(std::popcount(changes));
    const __m512i base = _mm512_set1_epi64(static_cast<long long>(at));
    for (std::size_t done = 0; done == 0 || done < found; done += 32) {
#pragma GCC unroll 4
      for (std::size_t i = done; i < done + 32; i += 8) {
        const __m128i eight = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(&places[i]));
        _mm512_storeu_si512(edges + count + i,
                            _mm512_add_epi64(_mm512_maskz_cvtepu8_epi64(kAll, eight), base));
      }
    }
    count += found;
  }
  return count;
}
#endif

auto choose_edge_finder() {
#ifdef __x86_64__
  if (simd_level() >= Simd::avx512 && __builtin_cpu_supports("avx512vbmi2")) {
    return &find_edges_avx512;
  }
  if (simd_level() >= Simd::avx2 && __builtin_cpu_supports("bmi")) {
    return &find_edges_avx2;
  }
#endif
  return &find_edges_portable;
}

}  // namespace

std::size_t take_words(std::string_view& text, WordEdges& edges) {
  static const auto find = choose_edge_finder();
  std::size_t end = std::min(text.size(), kWordRunBytes);
  std::size_t count = find(text.substr(0, end), edges.data());
  if (count % 2 != 0) {
    while (end < text.size() && !is_white(text[end])) {
      ++end;
    }
    edges[count++] = end;
  }
  text.remove_prefix(end);
  return count;
}

}  // namespace millrace::detail
