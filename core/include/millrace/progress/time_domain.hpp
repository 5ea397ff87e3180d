// Times without their types. The tracker is compiled once, and one tracker covers all the scopes of
// a dataflow, so a time is a run of 64-bit words and its domain knows how to compare it.
#pragma once

#include <millrace/containers/shape.hpp>
#include <millrace/progress/timestamp.hpp>
#include <millrace/support/short_text.hpp>

#include <algorithm>
#include <array>
#include <cstring>

namespace millrace::detail {

using Word = std::uint64_t;
inline constexpr std::size_t kMaxTimeWords = 64;

/// Stored as one word that orders as the time does, so that comparing needs no call.
template <class Time>
concept ScalarTime = (std::integral<Time> || kIs<Time, std::chrono::duration>) && sizeof(Time) <= 8;

template <class Time>
using TimeWords = std::array<Word, (sizeof(Time) + 7) / 8>;

template <class Time>
concept PairTime = kIs<Time, Product> || kIs<Time, Lexicographic>;

/// Whether equal times are encoded as equal words. A user's own `==` may say otherwise.
template <class Time>
inline constexpr bool kOneEncoding = ScalarTime<Time>;
template <PairTime Time>
inline constexpr bool kOneEncoding<Time> =
    std::min(kOneEncoding<decltype(Time::outer)>, kOneEncoding<decltype(Time::inner)>);

/// Leaves the padding between a pair's parts as it is.
template <class Time>
void copy_parts(const Time& time, std::byte* to) {
  if constexpr (PairTime<Time> && kOneEncoding<Time>) {
    copy_parts(time.outer, to);
    copy_parts(time.inner, to + offsetof(Time, inner));
  } else {
    std::memcpy(to, &time, sizeof(Time));
  }
}

template <Timestamp Time>
TimeWords<Time> encode(const Time& time) {
  TimeWords<Time> words{};
  if constexpr (!ScalarTime<Time>) {
    copy_parts(time, reinterpret_cast<std::byte*>(words.data()));
  } else if constexpr (std::integral<Time>) {
    words[0] = static_cast<Word>(+time) ^ (std::is_signed_v<Time> ? Word{1} << 63 : 0);
  } else {
    words = encode(time.count());
  }
  return words;
}

template <Timestamp Time>
Time decode(const Word* words) {
  if constexpr (!ScalarTime<Time>) {
    Time time;
    std::memcpy(static_cast<void*>(&time), words, sizeof(Time));
    return time;
  } else if constexpr (std::integral<Time>) {
    return static_cast<Time>(words[0] ^ (std::is_signed_v<Time> ? Word{1} << 63 : 0));
  } else {
    return Time(decode<typename Time::rep>(words));
  }
}

/// Like `to_string`, but it allocates only if that of a user's own time does.
template <Timestamp Time>
void write_time(const Time& time, ShortText& text) {
  if constexpr (std::signed_integral<Time>) {
    text.add_signed(time);
  } else if constexpr (std::unsigned_integral<Time>) {
    text.add_unsigned(time);
  } else if constexpr (kIs<Time, std::chrono::duration>) {
    write_time(time.count(), text);
  } else if constexpr (PairTime<Time>) {
    text.add("(");
    write_time(time.outer, text);
    text.add(", ");
    write_time(time.inner, text);
    text.add(")");
  } else {
    text.add(millrace::to_string(time));
  }
}

struct TimeDomain {
  std::size_t words;
  bool scalar;
  bool total;
  bool one_encoding;
  std::string_view name;
  bool (*general_less_equal)(const Word*, const Word*);
  int (*general_compare)(const Word*, const Word*);
  void (*write_minimum)(Word*);
  std::string (*to_string)(const Word*);
  void (*write_text)(const Word*, ShortText&);

  /// The partial order.
  bool less_equal(const Word* a, const Word* b) const {
    return scalar ? *a <= *b : general_less_equal(a, b);
  }
  /// The total order that extends it: negative, zero or positive.
  int compare(const Word* a, const Word* b) const {
    return scalar ? static_cast<int>(*a > *b) - static_cast<int>(*a < *b) : general_compare(a, b);
  }
};

template <Timestamp Time>
inline constexpr TimeDomain kDomain{
    TimeWords<Time>().size(),
    ScalarTime<Time>,
    TotallyOrderedTime<Time>,
    kOneEncoding<Time>,
    type_name<Time>(),
    [](const Word* a, const Word* b) { return less_equal(decode<Time>(a), decode<Time>(b)); },
    [](const Word* a, const Word* b) {
      const auto left = decode<Time>(a);
      const auto right = decode<Time>(b);
      return left == right ? 0 : left < right ? -1 : 1;
    },
    [](Word* to) {
      const auto words = encode(TimestampTraits<Time>::minimum());
      std::memcpy(to, words.data(), sizeof(words));
    },
    [](const Word* words) { return millrace::to_string(decode<Time>(words)); },
    [](const Word* words, ShortText& text) { write_time(decode<Time>(words), text); }};

/// What an edge of the graph does to times. Both functions return false for "no path".
class TimeMap {
 public:
  virtual ~TimeMap() = default;
  /// For a record.
  virtual bool apply(const Word* from, Word* to) const = 0;
  /// For a frontier: the earliest result of `from` or any later time.
  virtual bool bound(const Word* from, Word* to) const { return apply(from, to); }
  /// Whether it moves every time strictly forward.
  [[nodiscard]] virtual bool advances() const { return false; }

 protected:
  template <Timestamp Time>
  static bool write(const std::optional<Time>& time, Word* to) {
    if (time) {
      const auto words = encode(*time);
      std::memcpy(to, words.data(), sizeof(words));
    }
    return time.has_value();
  }
};

template <Timestamp Time>
class Advance final : public TimeMap {
 public:
  explicit Advance(const Summary<Time>& path) : path_(path) {}
  bool apply(const Word* from, Word* to) const override {
    return write(TimestampTraits<Time>::results_in(path_, decode<Time>(from)), to);
  }
  bool bound(const Word* from, Word* to) const override {
    return write(least_result(path_, decode<Time>(from)), to);
  }
  [[nodiscard]] bool advances() const override { return !(path_ == Summary<Time>{}); }

 private:
  Summary<Time> path_;
};

template <Timestamp Pair>
class Enter final : public TimeMap {
 public:
  bool apply(const Word* from, Word* to) const override {
    Pair time = TimestampTraits<Pair>::minimum();
    time.outer = decode<decltype(time.outer)>(from);
    return write(std::optional(time), to);
  }
};

template <Timestamp Pair>
class Leave final : public TimeMap {
 public:
  bool apply(const Word* from, Word* to) const override {
    return write(std::optional(decode<Pair>(from).outer), to);
  }
};

}  // namespace millrace::detail
