// A log with one writer at a time and any number of readers, which never waits for any of them.
//
// Each line is a sequence lock. Its stamp names its position, and is even while the line is being
// written and odd afterwards. A reader polls the line that it expects; a later stamp there, before
// or after it has copied the words, means that it has been lapped. A notice starts with its length,
// and its first line is finished last. Readers write nothing, so they cost the writer nothing.
#pragma once

#include <millrace/fabric/machine.hpp>

#include <array>
#include <span>

namespace millrace::detail {

template <class M = Machine, std::size_t LineWords = 7>
class Bulletin {
 public:
  using Word = std::uint64_t;

  struct alignas(64) Line {
    Word stamp;
    std::array<Word, LineWords> words;
  };
  enum class Result : std::uint8_t { nothing, read, lapped };

  /// `lines` are a power of two, and start as zeros.
  explicit Bulletin(std::span<Line> lines) : lines_(lines) {}

  static constexpr std::size_t lines_for(std::size_t words) { return words / LineWords + 1; }

  /// Writes a notice that fits the log, and moves `position` past it.
  void write(Word& position, std::span<const Word> notice) const {
    const std::size_t count = lines_for(notice.size());
    for (std::size_t line = count; line-- > 0;) {
      write_line(position + line, [&](std::size_t i) {
        const std::size_t at = line * LineWords + i;
        return at == 0 ? notice.size() : at <= notice.size() ? notice[at - 1] : 0;
      });
    }
    position += count;
  }
  /// Makes every reader that comes to this position take itself for lapped.
  void write_break(Word& position) const {
    write_line(position++, [](std::size_t) { return kBreak; });
  }

  [[nodiscard]] bool has_news(Word position) const {
    return M::load(at(position).stamp, std::memory_order_relaxed) >= stamp_for(position);
  }

  /// Hands `take` the words of the next notice, and moves past it. If the result is `lapped`, what
  /// it was handed is worthless.
  template <class Take>
  Result read(Word& position, Take&& take) const {
    Word length = 0;
    for (std::size_t line = 0; line < lines_for(length); ++line) {
      Line& from = at(position + line);
      const Word wanted = stamp_for(position + line);
      const Word stamp = M::load(from.stamp, std::memory_order_acquire);  // SYNC line-written
      if (stamp != wanted) {
        return stamp < wanted && line == 0 ? Result::nothing : Result::lapped;
      }
      std::array<Word, LineWords> words;
      for (std::size_t i = 0; i < LineWords; ++i) {
        words[i] = M::load(from.words[i], std::memory_order_relaxed);
      }
      M::fence(std::memory_order_acquire);  // SYNC line-claimed
      length = line == 0 ? words[0] : length;
      if (M::load(from.stamp, std::memory_order_relaxed) != wanted || length == kBreak) {
        return Result::lapped;
      }
      for (std::size_t i = line == 0 ? 1 : 0; i < LineWords && line * LineWords + i <= length;
           ++i) {
        take(words[i]);
      }
    }
    position += lines_for(length);
    return Result::read;
  }

 private:
  static constexpr Word kBreak = ~Word{0};

  static constexpr Word stamp_for(Word position) { return 2 * position + 3; }
  [[nodiscard]] Line& at(Word position) const { return lines_[position & (lines_.size() - 1)]; }

  template <class WordAt>
  void write_line(Word position, WordAt word_at) const {
    Line& line = at(position);
    M::store(line.stamp, stamp_for(position) - 1, std::memory_order_relaxed);
    M::fence(std::memory_order_release);  // SYNC line-claimed
    for (std::size_t i = 0; i < LineWords; ++i) {
      M::store(line.words[i], word_at(i), std::memory_order_relaxed);
    }
    M::store(line.stamp, stamp_for(position), std::memory_order_release);  // SYNC line-written
  }

  std::span<Line> lines_;
};

}  // namespace millrace::detail
