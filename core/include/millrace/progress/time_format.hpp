// How times are named and stored in capture files. Nothing here follows the tracker's own form or
// a compiler's names, since files outlive both. docs/capture.md has the format.
#pragma once

#include <millrace/containers/untyped.hpp>
#include <millrace/progress/timestamp.hpp>

namespace millrace::detail {

/// A time of the user's own type: its flat bytes, with zeros for padding.
template <class Time>
struct StoredTime {
  static_assert(PortableRecord<Time>, "a time with a pointer in it cannot be captured");
  static constexpr std::size_t kBytes = sizeof(Time);

  static const Schema& schema() {
    static const Schema schema = schema_of<Time>();
    return schema;
  }
  static std::string text() { return "custom(" + schema().text() + ')'; }
  static void write(const Time& time, std::byte* to) {
    compact_batch(schema(), {reinterpret_cast<const std::byte*>(&time), kBytes, 1}, to);
  }
  static Time read(const std::byte* from) {
    validate_values(schema(), {from, kBytes, 1});
    Time time;
    std::memcpy(static_cast<void*>(&time), from, kBytes);
    return time;
  }
};

template <std::integral Time>
struct StoredTime<Time> {
  static constexpr std::size_t kBytes = sizeof(Time);

  static std::string text() {
    return (std::is_signed_v<Time> ? 'i' : 'u') + std::to_string(8 * kBytes);
  }
  static void write(Time time, std::byte* to) { std::memcpy(to, &time, kBytes); }
  static Time read(const std::byte* from) { return load<Time>(from); }
};

template <class Rep, class Period>
struct StoredTime<std::chrono::duration<Rep, Period>> {
  using Time = std::chrono::duration<Rep, Period>;
  static constexpr std::size_t kBytes = sizeof(Rep);

  static std::string text() {
    return "duration(" + StoredTime<Rep>::text() + ',' + std::to_string(Period::num) + '/' +
           std::to_string(Period::den) + ')';
  }
  static void write(Time time, std::byte* to) { StoredTime<Rep>::write(time.count(), to); }
  static Time read(const std::byte* from) { return Time(StoredTime<Rep>::read(from)); }
};

template <class Time>
  requires(kIs<Time, Product> || kIs<Time, Lexicographic>)
struct StoredTime<Time> {
  using Outer = StoredTime<decltype(Time::outer)>;
  using Inner = StoredTime<decltype(Time::inner)>;
  static constexpr std::size_t kBytes = Outer::kBytes + Inner::kBytes;

  static std::string text() {
    return std::string(kIs<Time, Product> ? "product(" : "lexicographic(") + Outer::text() + ',' +
           Inner::text() + ')';
  }
  static void write(const Time& time, std::byte* to) {
    Outer::write(time.outer, to);
    Inner::write(time.inner, to + Outer::kBytes);
  }
  static Time read(const std::byte* from) {
    return {Outer::read(from), Inner::read(from + Outer::kBytes)};
  }
};

template <Timestamp Time>
std::array<std::byte, StoredTime<Time>::kBytes> store_time(const Time& time) {
  std::array<std::byte, StoredTime<Time>::kBytes> bytes;
  StoredTime<Time>::write(time, bytes.data());
  return bytes;
}

/// A type of time, for code that handles only its stored bytes.
struct TimeFormat {
  std::string text;
  std::vector<std::byte> minimum;
  bool (*less_equal)(const std::byte*, const std::byte*) = nullptr;
};

template <Timestamp Time>
TimeFormat time_format() {
  using Stored = StoredTime<Time>;
  const auto minimum = store_time(TimestampTraits<Time>::minimum());
  return {
      Stored::text(), {minimum.begin(), minimum.end()}, [](const std::byte* a, const std::byte* b) {
        return less_equal(Stored::read(a), Stored::read(b));
      }};
}

}  // namespace millrace::detail
