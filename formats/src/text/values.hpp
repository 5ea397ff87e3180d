// Numbers, bools and times from text, as people write them.
#pragma once

#include "text/times.hpp"

namespace millrace::detail {

/// What is known of a file's decimal mark. The other of `.` and `,` then groups digits.
enum class Decimal : std::uint8_t {
  unknown,
  likely_point,  // `1.234` is a fraction, but `1,234` is still ambiguous.
  point,
  comma,
};

/// What `text` proves, if it is a number.
Decimal decimal_shown_by(std::string_view text);

std::string_view trimmed(std::string_view text);

/// Whether it stands for a missing number, bool or time.
bool is_missing(std::string_view text);

/// A flat value that `is_plain`, with what it takes to read one.
struct ValueType {
  enum class Kind : std::uint8_t { whole, real, boolean, time, letters };

  explicit ValueType(const Schema& schema);

  Kind kind;
  std::uint32_t bytes;
  WholeType whole;
  TimeMeaning time;
};

/// Up to 18 digits, with or without a minus. At least 8 bytes can be read from each of them.
[[gnu::always_inline]] inline bool parse_digits(const char* text, std::size_t size,
                                                std::int64_t& value) {
  // The digits end up in a word's last bytes, and are added up in pairs, fours and eights.
  bool good = true;
  const auto eight = [&good](const char* first, std::size_t count) {
    const std::uint64_t digits = (load<std::uint64_t>(first) ^ 0x3030303030303030)
                                 << (64 - 8 * count);
    good &= ((digits | (digits + 0x0606060606060606)) & 0xF0F0F0F0F0F0F0F0) == 0;
    const std::uint64_t pairs = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
    const std::uint64_t fours = (pairs * 100 + (pairs >> 16)) & 0x0000FFFF0000FFFF;
    return static_cast<std::uint64_t>(static_cast<std::uint32_t>(fours * 10000 + (fours >> 32)));
  };
  const bool negative = *text == '-';
  text += negative ? 1 : 0;
  size -= negative ? 1 : 0;
  std::uint64_t sum = 0;
  if (size - 1 < 8) [[likely]] {
    sum = eight(text, size);
  } else if (size - 1 < 18) {
    const std::size_t first = (size - 1) % 8 + 1;
    sum = eight(text, first);
    for (std::size_t at = first; at < size; at += 8) {
      sum = sum * 100'000'000 + eight(text + at, 8);
    }
  } else {
    return false;
  }
  value = static_cast<std::int64_t>(negative ? 0 - sum : sum);
  return good;
}

/// It belongs to one thread.
class ValueParser {
 public:
  explicit ValueParser(std::string time_format) : times_(std::move(time_format)) {}

  Problem parse(const ValueType& type, std::string_view text, std::byte* to);
  /// Only if it is a floating-point number in its plainest form.
  [[nodiscard]] bool parse_plain_real(std::string_view text, std::size_t bytes,
                                      std::byte* to) const;

  Decimal decimal = Decimal::likely_point;

 private:
  Problem parse_whole(const ValueType& type, std::string_view text, std::byte* to);
  Problem to_plain_number(std::string_view text);

  TimeParser times_;
  std::string plain_;
};

}  // namespace millrace::detail
