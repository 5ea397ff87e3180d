#include "csv/splitter.hpp"

#include <millrace/simd/select.hpp>

#include <bit>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace millrace::detail {
namespace {

constexpr std::size_t kBlockBytes = 64;

/// A bit for each byte of a block that is `wanted`.
[[gnu::always_inline]] inline std::uint64_t bytes_equal(const char* block, char wanted) {
  std::uint64_t bits = 0;
#if defined(__x86_64__)
#pragma GCC unroll 4
  for (std::size_t at = 0; at < kBlockBytes; at += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block + at));
    bits |= std::uint64_t{static_cast<std::uint16_t>(
                _mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(wanted))))}
            << at;
  }
#else
  constexpr std::uint64_t kOnes = 0x0101010101010101;
  for (std::size_t at = 0; at < kBlockBytes; at += 8) {
    const std::uint64_t others =
        load<std::uint64_t>(block + at) ^ kOnes * static_cast<unsigned char>(wanted);
    const std::uint64_t zeros = ~(((others & kOnes * 0x7F) + kOnes * 0x7F) | others) >> 7 & kOnes;
    bits |= (zeros * 0x0102040810204080 >> 56) << at;
  }
#endif
  return bits;
}

#if defined(__x86_64__)
template <class Code>
[[gnu::target("popcnt,bmi,bmi2,avx2")]] void with_bit_instructions(Code code) {
  code();
}
#endif

/// Runs `code`, which is always inlined, with the processor's own instructions for counting bits.
template <class Code>
void counting_bits(Code code) {
#if defined(__x86_64__)
  if (simd_level() >= Simd::avx2) {
    return with_bit_instructions(code);
  }
#endif
  code();
}

/// The state after some text without quotes.
Quoting after_letters(Quoting state, std::string_view letters, const RowSyntax& syntax) {
  if (letters.empty() || state == Quoting::in_quotes) {
    return state;
  }
  const std::size_t last =
      syntax.delimiter == ' ' ? letters.size() - 1 : letters.find_last_not_of(' ');
  const bool at_start = last == letters.npos
                            ? state == Quoting::cell_start
                            : letters[last] == syntax.delimiter || letters[last] == syntax.newline;
  return at_start ? Quoting::cell_start : Quoting::in_cell;
}

Quoting after_quote(Quoting state) {
  return state == Quoting::in_cell     ? state
         : state == Quoting::in_quotes ? Quoting::after_quote
                                       : Quoting::in_quotes;
}

}  // namespace

Quoting quoting_after(Quoting state, std::string_view text, const RowSyntax& syntax) {
  for (std::size_t quote = 0; (quote = text.find('"')) != text.npos;
       text.remove_prefix(quote + 1)) {
    state = after_quote(after_letters(state, text.substr(0, quote), syntax));
  }
  return after_letters(state, text, syntax);
}

// A few quotes mostly bring all states to one, and then nothing before them matters.
std::array<Quoting, kQuotings> quotings_after(std::string_view text, const RowSyntax& syntax) {
  constexpr std::size_t kTailBytes = 512;
  const auto* const quote = static_cast<const char*>(::memrchr(text.data(), '"', text.size()));
  std::array<Quoting, kQuotings> ends{};
  for (std::size_t tail = kTailBytes;; tail *= 16) {
    const std::size_t last =
        quote != nullptr ? static_cast<std::size_t>(quote - text.data()) + 1 : 0;
    const std::size_t first = last - std::min(last, tail);
    for (std::size_t state = 0; state < kQuotings; ++state) {
      ends[state] = after_letters(
          quoting_after(static_cast<Quoting>(state), text.substr(first, last - first), syntax),
          text.substr(last), syntax);
    }
    if (first == 0 || std::ranges::count(ends, ends[0]) == kQuotings) {
      return ends;
    }
  }
}

std::size_t first_row_start(Quoting state, std::string_view text, const RowSyntax& syntax) {
  for (std::size_t from = 0, end = 0; (end = text.find(syntax.newline, from)) != text.npos;
       from = end + 1) {
    state = quoting_after(state, text.substr(from, end + 1 - from), syntax);
    if (syntax.delimiter == 0 || state != Quoting::in_quotes) {
      return end + 1;
    }
  }
  return text.npos;
}

std::size_t count_lines(std::string_view text, char newline) {
  std::size_t lines = 0;
  counting_bits([&]() __attribute__((always_inline)) {
    std::size_t count = 0;
    for (std::size_t at = 0; at + kBlockBytes <= text.size(); at += kBlockBytes) {
      count += static_cast<std::size_t>(std::popcount(bytes_equal(&text[at], newline)));
    }
    lines = count;
  });
  return lines + static_cast<std::size_t>(
                     std::ranges::count(text.substr(text.size() & -kBlockBytes), newline));
}

std::string_view unquoted(std::string_view cell, std::string& scratch) {
  const std::size_t open = cell.find_first_not_of(' ');
  const std::size_t close = cell.rfind('"');
  if (open == cell.npos || cell[open] != '"' || close == open) {
    return cell;
  }
  cell = cell.substr(open + 1, close - open - 1);
  std::size_t quote = cell.find('"');
  if (quote == cell.npos) {
    return cell;
  }
  for (scratch.clear(); quote != cell.npos; quote = cell.find('"')) {
    scratch += cell.substr(0, quote + 1);
    cell.remove_prefix(std::min(quote + 2, cell.size()));
  }
  return scratch += cell;
}

std::uint64_t Splitter::hidden_by_quotes(std::string_view text, std::size_t base,
                                         std::uint64_t quotes, const RowSyntax& syntax) {
  const auto separates = [&](char letter) {
    return letter == syntax.delimiter || letter == syntax.newline;
  };
  std::uint64_t hidden = ends_in_quotes ? ~std::uint64_t{0} : 0;
  for (; quotes != 0; quotes &= quotes - 1) {
    const std::size_t at = base + static_cast<std::size_t>(std::countr_zero(quotes));
    if (ends_in_quotes) {
      last_closed_ = at + 1;
      std::size_t next = at + 1;
      while (next < text.size() && !separates(text[next]) &&
             (text[next] == ' ' || text[next] == '\r')) {
        ++next;
      }
      if (next < text.size() && !separates(text[next]) && text[at + 1] != '"') {
        flaws.push_back(static_cast<std::uint32_t>(at));
      }
    } else if (at != last_closed_) {
      std::size_t before = at;
      while (before != 0 && text[before - 1] == ' ' && syntax.delimiter != ' ') {
        --before;
      }
      if (before != 0 && !separates(text[before - 1])) {
        continue;
      }
    }
    ends_in_quotes = !ends_in_quotes;
    hidden ^= ~std::uint64_t{0} << (at - base);
  }
  return hidden;
}

void Splitter::split(std::string_view text, const RowSyntax& syntax, bool ends_file) {
  flaws.clear();
  has_quotes = ends_in_quotes = false;
  last_closed_ = 0;
  std::size_t cells = 0;
  std::size_t rows = 0;
  // The lists grow a stretch of text at a time, so that one huge cell does not make them huge.
  constexpr std::size_t kStretchBytes = 2 * kBufferBytes;
  for (std::size_t first = 0; first == 0 || first < text.size(); first += kStretchBytes) {
    separators_.resize(std::max(separators_.size(), cells + kStretchBytes + 2 * kBlockBytes));
    first_cells_.resize(std::max(first_cells_.size(), rows + kStretchBytes + 2 * kBlockBytes));
    counting_bits([&, text, syntax]() __attribute__((always_inline)) {
      std::uint32_t* const ends = separators_.data() + 1;
      std::uint32_t* const row_ends = first_cells_.data() + 1;
      std::size_t cell = cells;
      std::size_t row = rows;
      for (std::size_t base = first; base < std::min(text.size(), first + kStretchBytes);
           base += kBlockBytes) {
        const char* const block = text.data() + base;
        std::uint64_t shown =
            ~std::uint64_t{0} >> (kBlockBytes - std::min(kBlockBytes, text.size() - base));
        if (const std::uint64_t quotes = bytes_equal(block, '"') & shown;
            quotes != 0 || ends_in_quotes) {
          has_quotes = true;
          shown &= ~hidden_by_quotes(text, base, quotes, syntax);
        }
        std::uint64_t newlines = bytes_equal(block, syntax.newline) & shown;
        const std::uint64_t all = newlines | (bytes_equal(block, syntax.delimiter) & shown);
        // Writing too many, in fixed numbers, spares branches that could not be predicted.
        for (std::uint32_t* to = row_ends + std::exchange(row, row + static_cast<std::size_t>(
                                                                         std::popcount(newlines)));
             newlines != 0;) {
#pragma GCC unroll 4
          for (int i = 0; i < 4; ++i, newlines &= newlines - 1) {
            *to++ = static_cast<std::uint32_t>(
                cell + static_cast<std::size_t>(std::popcount(all & (newlines ^ (newlines - 1)))));
          }
        }
        std::uint32_t* to =
            ends + std::exchange(cell, cell + static_cast<std::size_t>(std::popcount(all)));
        for (std::uint64_t rest = all; rest != 0;) {
#pragma GCC unroll 8
          for (int i = 0; i < 8; ++i, rest &= rest - 1) {
            *to++ =
                static_cast<std::uint32_t>(base + static_cast<std::size_t>(std::countr_zero(rest)));
          }
        }
      }
      cells = cell;
      rows = row;
    });
  }
  separators_[0] = ~std::uint32_t{0};
  first_cells_[0] = 0;
  if (ends_file && !ends_in_quotes && row_start(rows) != text.size()) {
    separators_[++cells] = static_cast<std::uint32_t>(text.size());
    first_cells_[++rows] = static_cast<std::uint32_t>(cells);
  }
  rows_ = rows;
}

}  // namespace millrace::detail
