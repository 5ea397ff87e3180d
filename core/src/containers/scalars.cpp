#include <millrace/containers/scalars.hpp>

#include <fmt/core.h>
#include <charconv>
#include <cmath>
#include <numeric>

namespace millrace::detail {
namespace {

namespace chrono = std::chrono;

constexpr Wide kWidest = (Wide{1} << 126) - 1 + (Wide{1} << 126);

constexpr std::int64_t day_number(chrono::year_month_day date) {
  return chrono::sys_days(date).time_since_epoch().count();
}

bool is_civil(const Schema& schema) {
  return schema.meaning == kCivilDate && schema.kind == Schema::Kind::opaque &&
         schema.bytes == sizeof(chrono::year_month_day);
}

bool is_real(const Schema& schema) {
  return schema.kind == Schema::Kind::floating && (schema.bytes == 4 || schema.bytes == 8);
}

/// For Arrow's decimals, `d:PRECISION,SCALE`: how many of its units make one. Zero if out of range.
Wide decimal_units(std::string_view meaning) {
  int scale = 0;
  if (const std::size_t comma = meaning.find(',');
      meaning.starts_with("d:") && comma != meaning.npos) {
    std::from_chars(meaning.data() + comma + 1, meaning.data() + meaning.size(), scale);
  }
  Wide units = scale >= 0 && scale <= 38 ? 1 : 0;
  for (; units != 0 && scale > 0; --scale) {
    units *= 10;
  }
  return units;
}

}  // namespace

TimeMeaning TimeMeaning::of(std::string_view meaning) {
  if (meaning == kCivilDate) {
    return {Kind::date, kDayNanoseconds};
  }
  const std::size_t unit =
      meaning.size() >= 3 && meaning[0] == 't' ? kUnitLetters.find(meaning[2]) : meaning.npos;
  if (unit == meaning.npos) {
    return {};
  }
  const Kind kind = meaning[1] == 'd'                        ? Kind::date
                    : meaning[1] == 'D' || meaning[1] == 't' ? Kind::duration
                    : meaning[1] != 's'                      ? Kind::none
                    : meaning.size() > 4                     ? Kind::utc_time
                                                             : Kind::local_time;
  return {kind, kind != Kind::none ? kUnitNanoseconds[unit] : 1};
}

bool is_whole(const Schema& schema) {
  return schema.kind == Schema::Kind::signed_integer ||
         schema.kind == Schema::Kind::unsigned_integer || is_civil(schema);
}

WholeType::WholeType(const Schema& schema) : bytes_(schema.bytes), civil_(is_civil(schema)) {
  if (civil_) {
    least_ = day_number(chrono::year::min() / 1 / 1);
    most_ = day_number(chrono::year::max() / 12 / 31);
  } else {
    const bool has_sign = schema.kind == Schema::Kind::signed_integer;
    most_ = bytes_ >= sizeof(Wide) ? kWidest : (Wide{1} << (8 * bytes_ - (has_sign ? 1 : 0))) - 1;
    least_ = has_sign ? -most_ - 1 : 0;
  }
}

Wide WholeType::load(const std::byte* from) const {
  if (civil_) {
    return day_number(detail::load<chrono::year_month_day>(from));
  }
  Wide value = least_ < 0 && from[bytes_ - 1] >= std::byte{0x80} ? -1 : 0;
  std::memcpy(&value, from, bytes_);
  return value;
}

void WholeType::store_other(Wide value, std::byte* to) const {
  if (civil_) {
    const chrono::year_month_day date{chrono::sys_days(chrono::days(static_cast<int>(value)))};
    std::memcpy(to, &date, sizeof(date));
  } else if (bytes_ == sizeof(std::int32_t)) {
    std::memcpy(to, &value, sizeof(std::int32_t));
  } else {
    std::memcpy(to, &value, bytes_);
  }
}

std::optional<ScalarConversion> ScalarConversion::between(const Schema& from, const Schema& to) {
  ScalarConversion made;
  made.from_bytes_ = from.bytes;
  made.to_bytes_ = to.bytes;
  const bool alike = from.kind == to.kind && from.bytes == to.bytes;
  if (!(is_whole(from) || is_real(from)) || !(is_whole(to) || is_real(to))) {
    made.copies_ = true;
    const bool raw = from.kind == Schema::Kind::opaque && from.bytes == to.bytes &&
                     (to.kind == Schema::Kind::opaque || to.bytes == sizeof(Wide));
    return raw && from.meaning == to.meaning ? std::optional(made) : std::nullopt;
  }
  made.from_whole_ = is_whole(from) ? std::optional(WholeType(from)) : std::nullopt;
  made.to_whole_ = is_whole(to) ? std::optional(WholeType(to)) : std::nullopt;
  const TimeMeaning source = TimeMeaning::of(from.meaning);
  const TimeMeaning target = TimeMeaning::of(to.meaning);
  if (source.kind != TimeMeaning::Kind::none && target.kind != TimeMeaning::Kind::none) {
    if (source.is_instant() != target.is_instant()) {
      return std::nullopt;
    }
    const std::int64_t common = std::gcd(source.tick_nanoseconds, target.tick_nanoseconds);
    made.multiplier_ = source.tick_nanoseconds / common;
    made.divisor_ = target.tick_nanoseconds / common;
  } else if (from.meaning != to.meaning) {
    made.multiplier_ = decimal_units(to.meaning);
    made.divisor_ = decimal_units(from.meaning);
  }
  made.copies_ = alike && made.multiplier_ == made.divisor_;
  return made.multiplier_ != 0 && made.divisor_ != 0 ? std::optional(made) : std::nullopt;
}

bool ScalarConversion::convert(const std::byte* from, std::byte* to) const {
  if (copies_) {
    std::memcpy(to, from, to_bytes_);
    return true;
  }
  Wide whole = from_whole_ ? from_whole_->load(from) : 0;
  const double real = from_whole_ ? static_cast<double>(whole) / static_cast<double>(divisor_)
                      : from_bytes_ == sizeof(float) ? load<float>(from)
                                                     : load<double>(from);
  if (!to_whole_) {
    const auto narrow = static_cast<float>(real);
    std::memcpy(to, to_bytes_ == sizeof(float) ? static_cast<const void*>(&narrow) : &real,
                to_bytes_);
    return to_bytes_ != sizeof(float) || std::isfinite(narrow) == std::isfinite(real);
  }
  if (!from_whole_) {
    if (!(std::abs(real) < 1e30) || real != std::trunc(real)) {
      return false;
    }
    whole = static_cast<Wide>(real);
  }
  if (multiplier_ != 1 && (whole > kWidest / multiplier_ || whole < -kWidest / multiplier_)) {
    return false;
  }
  whole *= multiplier_;
  return divisor_ == 1 ? to_whole_->store(whole, to)
                       : whole % divisor_ == 0 && to_whole_->store(whole / divisor_, to);
}

bool append_iso_time(std::string& out, const Schema& schema, const std::byte* value) {
  const TimeMeaning meaning = TimeMeaning::of(schema.meaning);
  if (!meaning.is_instant() || !is_whole(schema) || schema.bytes > sizeof(std::int64_t)) {
    return false;
  }
  const Wide since = WholeType(schema).load(value) * meaning.tick_nanoseconds;
  const Wide day = since / kDayNanoseconds - (since % kDayNanoseconds < 0 ? 1 : 0);
  if (day < day_number(chrono::year(0) / 1 / 1) || day > day_number(chrono::year(9999) / 12 / 31)) {
    return false;
  }
  const chrono::year_month_day date{chrono::sys_days(chrono::days(static_cast<int>(day)))};
  const auto to = std::back_inserter(out);
  fmt::format_to(to, "{:04}-{:02}-{:02}", int{date.year()}, unsigned{date.month()},
                 unsigned{date.day()});
  if (meaning.kind == TimeMeaning::Kind::date) {
    return true;
  }
  const chrono::hh_mm_ss clock(
      chrono::nanoseconds(static_cast<std::int64_t>(since - day * kDayNanoseconds)));
  fmt::format_to(to, "T{:02}:{:02}:{:02}", clock.hours().count(), clock.minutes().count(),
                 clock.seconds().count());
  if (const std::int64_t tick = meaning.tick_nanoseconds; tick < std::nano::den) {
    fmt::format_to(to, ".{:0{}}", clock.subseconds().count() / tick,
                   tick == 1       ? 9
                   : tick == 1'000 ? 6
                                   : 3);
  }
  out += meaning.kind == TimeMeaning::Kind::utc_time ? "Z" : "";
  return true;
}

}  // namespace millrace::detail
