// `wordcount` by hand: white space is found 64 bytes at a time, and a word travels as 16 bytes.
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <bit>
#include <cstring>

#include "ring.hpp"
#include "word_counts.hpp"

namespace bench::floor::words {

__extension__ using u128 = unsigned __int128;

/// Up to 15 bytes with the length in the last, or else the word's address and its length.
struct Word {
  u64 low;
  u64 high;

  static constexpr u64 long_mark = u64{16} << 56;

  /// Reads 16 bytes, whatever the size.
  static Word load(const char* start, u64 size) {
    if (size > 15) [[unlikely]]
      return {reinterpret_cast<u64>(start), long_mark | size};
    u128 bytes = 0;
    std::memcpy(&bytes, start, sizeof bytes);
    bytes &= (u128{1} << (8 * size)) - 1;
    return {static_cast<u64>(bytes), static_cast<u64>(bytes >> 64) | size << 56};
  }

  bool is_long() const { return high >= long_mark; }
  std::string_view long_text() const { return {reinterpret_cast<char*>(low), high - long_mark}; }

  /// millrace's hash of the text.
  u64 text_hash() const {
    if (is_long()) [[unlikely]]
      return hash(long_text());
    const u64 rest = (high << 8 >> 8) ^ 0xC2B2'AE3D'27D4'EB4F ^ (high >> 56);
    const u128 product = u128{low ^ 0x9E37'79B9'7F4A'7C15} * rest;
    return hash(static_cast<u64>(product) ^ static_cast<u64>(product >> 64));
  }
};

/// A bit for each of 64 bytes that is white space.
u64 spaces(const char* bytes) {
  u64 mask = 0;
#ifdef __SSE2__
  using Lanes = unsigned char __attribute__((vector_size(16)));
  for (int at = 0; at < 64; at += 16) {
    Lanes part;
    std::memcpy(&part, bytes + at, sizeof part);
    const auto found = (part == ' ') | (part - '\t' < 5);
    mask |= static_cast<u64>(_mm_movemask_epi8(__m128i(found))) << at;
  }
#else
  for (int at = 0; at < 64; ++at) {
    mask |= u64{bytes[at] == ' ' || (bytes[at] >= '\t' && bytes[at] <= '\r')} << at;
  }
#endif
  return mask;
}

void wordcount(const Args& args) {
  const u64 workers = args.number("workers");
  auto* channels = make_shared_array<Block<Word>::Channel>(workers * workers);
  // Made before any fork, so that a long word's address means the same everywhere.
  std::vector<std::string> texts;
  for (u64 index = 0; index < workers; ++index) {
    texts.push_back(generate_text(args, index) + std::string(128, ' '));
  }
  launch(args, [&](u64 index) {
    WordCounts counts;
    const auto consume = [&](const Word* first, u64 size) {
      for (const Word& word : std::span(first, size)) {
        if (word.is_long()) [[unlikely]] {
          counts.add(word.long_text());
        } else {
          counts.add(WordCounts::Key{word.low, word.high});
        }
      }
      counts.settle();
    };
    Mesh<Word, decltype(consume)> mesh(channels, index, workers, consume);
    const std::string_view text = texts[index];
    const bool by_mask = std::has_single_bit(workers);
    Report report = time_rounds(args, [&](u64) {
      u64 start = 0;
      for (u64 block = 0; block + 80 <= text.size(); block += 64) {
        for (u64 mask = spaces(&text[block]); mask != 0; mask &= mask - 1) {
          const u64 end = block + std::countr_zero(mask);
          if (end > start) {
            const Word word = Word::load(&text[start], end - start);
            const u64 route = word.text_hash();
            *mesh.reserve(by_mask ? route & (workers - 1) : route % workers, 1).at++ = word;
          }
          start = end + 1;
        }
      }
      mesh.finish_epoch();
    });
    report.checksum = counts.checksum();
    return report;
  });
}

const Workload workload("wordcount", wordcount);

}  // namespace bench::floor::words
