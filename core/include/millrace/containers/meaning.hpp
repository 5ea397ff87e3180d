// What a value means beyond its layout. A meaning is an Apache Arrow format string, such as
// `tsu:UTC` for microseconds since 1970, or one of the few that are defined here.
#pragma once

#include <millrace/containers/shape.hpp>

#include <chrono>
#include <cstdint>

namespace millrace::detail {

/// A `std::chrono::year_month_day`.
inline constexpr std::string_view kCivilDate = "ymd";
/// Of a whole record: its layout was derived from Arrow's types, so readers may have another.
inline constexpr std::string_view kFromArrow = "arrow";

inline constexpr std::int64_t kDayNanoseconds = 86'400'000'000'000;

/// Days, hours and minutes, and then Arrow's four units.
inline constexpr std::string_view kUnitLetters = "DHMsmun";
inline constexpr std::array<std::int64_t, 7> kUnitNanoseconds{
    kDayNanoseconds, 3'600'000'000'000, 60'000'000'000, 1'000'000'000, 1'000'000, 1'000, 1};

struct TimeMeaning {
  enum class Kind : std::uint8_t { none, date, utc_time, local_time, duration };

  /// Of any meaning, also one that is not trusted.
  static TimeMeaning of(std::string_view meaning);
  [[nodiscard]] bool is_instant() const { return kind != Kind::none && kind != Kind::duration; }

  Kind kind = Kind::none;
  std::int64_t tick_nanoseconds = 1;
};

/// The letter of a duration's unit, or zero if it has none.
template <class Duration>
constexpr char unit_letter() {
  using Tick = std::ratio_divide<typename Duration::period, std::nano>;
  for (std::size_t i = 0; i < kUnitLetters.size(); ++i) {
    if (std::is_integral_v<typename Duration::rep> && Tick::den == 1 &&
        Tick::num == kUnitNanoseconds[i]) {
      return kUnitLetters[i];
    }
  }
  return 0;
}

/// Of a duration or a time point. It is empty for other units and clocks.
template <class T>
std::string meaning_of() {
  if constexpr (kIs<T, std::chrono::duration>) {
    return unit_letter<T>() != 0 ? std::string{'t', 'D', unit_letter<T>()} : "";
  } else {
    constexpr char kUnit = unit_letter<typename T::duration>();
    constexpr bool kUtc = std::same_as<typename T::clock, std::chrono::system_clock>;
    if (kUnit == 0 || !(kUtc || std::same_as<typename T::clock, std::chrono::local_t>)) {
      return "";
    }
    return kUnit == 'D' ? "tdD" : std::string{'t', 's', kUnit, ':'} + (kUtc ? "UTC" : "");
  }
}

}  // namespace millrace::detail
