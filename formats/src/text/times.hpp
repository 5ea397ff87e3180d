// Dates and times from text.
#pragma once

#include <millrace/containers/scalars.hpp>

#include <istream>

namespace millrace::detail {

/// Null, or what is wrong with a value, as in "is not a number".
using Problem = const char*;

/// It belongs to one thread.
class TimeParser {
 public:
  /// `format` is the option `time_format`.
  explicit TimeParser(std::string format);

  /// Gives the ticks since 1970 of a date or time point of that meaning.
  Problem parse(std::string_view text, TimeMeaning meaning, Wide& ticks);

 private:
  /// As it was written.
  struct Moment {
    std::int64_t day = 0;
    std::int64_t nanoseconds = 0;
    std::int64_t zone_minutes = 0;
    bool operator==(const Moment&) const = default;
  };
  struct ViewBuffer : std::streambuf {
    void show(std::string_view text) {
      char* const first = const_cast<char*>(text.data());
      setg(first, first, first + text.size());
    }
  };

  static Problem parse_iso(std::string_view text, Moment& moment);
  bool parse_as(std::string_view text, const char* format, Moment& moment);
  Problem parse_usual(std::string_view text, Moment& moment);

  std::string format_;
  std::int64_t unix_nanoseconds_ = 0;  // In one unit, if the format is a number.
  ViewBuffer buffer_;
  std::istream stream_{&buffer_};
  std::vector<std::string> usual_;  // The day first, the month first, and so on.
  std::size_t last_usual_ = 0;
};

}  // namespace millrace::detail
