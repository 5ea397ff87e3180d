#include "text/times.hpp"

#include <millrace/error.hpp>

#include <date/date.h>
#include <charconv>

namespace millrace::detail {
namespace {

constexpr Problem kNotIso =
    "is not a date such as 2025-03-04; if it is one, set the option time_format";
constexpr Problem kTooFine = "is more precise than its field: give that a finer unit";

/// Pairs that differ in the order of day and month. Dots and names leave no doubt.
constexpr std::array kUsualDays{"%d/%m/%Y", "%m/%d/%Y",  "%d-%m-%Y", "%m-%d-%Y",
                                "%d.%m.%Y", "%Y/%m/%d",  "%d %b %Y", "%b %d %Y",
                                "%d-%b-%Y", "%b %d, %Y", "%Y-%m-%d", "%Y.%m.%d"};
constexpr std::array kUsualClocks{"", " %H:%M:%S", " %H:%M", " %I:%M:%S %p", " %I:%M %p"};

/// Takes digits and separators off a text's start.
class IsoText {
 public:
  explicit IsoText(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool ended() const { return rest_.empty(); }
  [[nodiscard]] bool at_digit() const {
    return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9';
  }
  bool eat(std::string_view word) {
    const bool found = rest_.starts_with(word);
    rest_.remove_prefix(found ? word.size() : 0);
    return found;
  }
  bool number(std::size_t digits, unsigned& value) {
    for (value = 0; digits != 0 && at_digit(); --digits, rest_.remove_prefix(1)) {
      value = value * 10 + static_cast<unsigned>(rest_[0] - '0');
    }
    return digits == 0;
  }

 private:
  std::string_view rest_;
};

}  // namespace

TimeParser::TimeParser(std::string format) : format_(std::move(format)) {
  stream_.imbue(std::locale::classic());
  unix_nanoseconds_ = format_ == "unix"      ? 1'000'000'000
                      : format_ == "unix_ms" ? 1'000'000
                      : format_ == "unix_us" ? 1'000
                      : format_ == "unix_ns" ? 1
                                             : 0;
  if (!format_.empty() && unix_nanoseconds_ == 0 && format_.find('%') == std::string::npos) {
    fail("time_format must be like %d/%m/%Y %H:%M, or one of unix, unix_ms, unix_us and unix_ns");
  }
  for (const std::string clock : kUsualClocks) {
    for (const char* day : kUsualDays) {
      usual_.push_back(day + clock);
    }
  }
}

// The library reads from a stream, which takes twenty times as long as this.
Problem TimeParser::parse_iso(std::string_view whole, Moment& moment) {
  IsoText text(whole);
  unsigned year = 0;
  unsigned month = 0;
  unsigned day = 0;
  unsigned hour = 0;
  unsigned minute = 0;
  unsigned second = 0;
  if (!(text.number(4, year) && text.eat("-") && text.number(2, month) && text.eat("-") &&
        text.number(2, day))) {
    return kNotIso;
  }
  moment = {};
  if (text.eat("T") || text.eat(" ") || text.eat("t")) {
    if (!(text.number(2, hour) && text.eat(":") && text.number(2, minute)) ||
        (text.eat(":") && !text.number(2, second))) {
      return kNotIso;
    }
    if (text.eat(".") || text.eat(",")) {
      unsigned digit = 0;
      for (std::int64_t worth = std::nano::den / 10; text.number(1, digit); worth /= 10) {
        moment.nanoseconds += digit * worth;
        if (worth == 0 && digit != 0) {
          return kTooFine;
        }
      }
    }
    text.eat(" ");
    static_cast<void>(text.eat("Z") || text.eat("z") || text.eat("UTC") || text.eat("GMT"));
    if (const bool west = text.eat("-"); west || text.eat("+")) {
      unsigned hours = 0;
      unsigned minutes = 0;
      if (!text.number(2, hours) ||
          ((text.eat(":") || text.at_digit()) && !text.number(2, minutes)) || hours > 23 ||
          minutes > 59) {
        return kNotIso;
      }
      moment.zone_minutes = std::int64_t{hours * 60 + minutes} * (west ? -1 : 1);
    }
  }
  const date::year_month_day civil{date::year(static_cast<int>(year)), date::month(month),
                                   date::day(day)};
  if (!text.ended()) {
    return kNotIso;
  }
  if (!civil.ok() || hour > 23 || minute > 59 || second > 60) {
    return "is a date or a time that does not exist";
  }
  moment.day = date::sys_days(civil).time_since_epoch().count();
  moment.nanoseconds += std::int64_t{(hour * 60 + minute) * 60 + second} * std::nano::den;
  return nullptr;
}

bool TimeParser::parse_as(std::string_view text, const char* format, Moment& moment) {
  buffer_.show(text);
  stream_.clear();
  date::fields<std::chrono::nanoseconds> fields;
  fields.has_tod = true;
  std::chrono::minutes zone{0};
  date::from_stream(stream_, format, fields, static_cast<std::string*>(nullptr), &zone);
  // `%Y` would take a year of two digits for one of antiquity.
  if (stream_.fail() || buffer_.in_avail() > 0 || !fields.ymd.ok() ||
      fields.ymd.year() < date::year(1000) || !fields.tod.in_conventional_range()) {
    return false;
  }
  moment = {date::sys_days(fields.ymd).time_since_epoch().count(), fields.tod.to_duration().count(),
            zone.count()};
  return true;
}

Problem TimeParser::parse_usual(std::string_view text, Moment& moment) {
  for (std::size_t tried = 0; tried < usual_.size(); ++tried) {
    const std::size_t own = (last_usual_ + tried) % usual_.size();
    if (parse_as(text, usual_[own].c_str(), moment)) {
      last_usual_ = own;
      Moment other;
      return parse_as(text, usual_[own ^ 1].c_str(), other) && other != moment
                 ? "is ambiguous: set the option time_format to say whether the day comes first, "
                   "as in %d/%m/%Y"
                 : nullptr;
    }
  }
  return kNotIso;
}

Problem TimeParser::parse(std::string_view text, TimeMeaning meaning, Wide& ticks) {
  Moment moment;
  Problem problem = nullptr;
  std::int64_t count = 0;
  const char* const end = text.data() + text.size();
  if (const auto number = unix_nanoseconds_ != 0 ? std::from_chars(text.begin(), end, count)
                                                 : std::from_chars_result{};
      number.ptr == end && number.ec == std::errc()) {
    const std::int64_t each_day = kDayNanoseconds / unix_nanoseconds_;
    moment = {count / each_day, count % each_day * unix_nanoseconds_};
  } else if (format_.empty() || unix_nanoseconds_ != 0 ||
             !parse_as(text, format_.c_str(), moment)) {
    problem = parse_iso(text, moment);
  }
  if (problem == kNotIso) {
    problem = format_.empty() ? parse_usual(text, moment) : "does not match the option time_format";
  }
  if (problem != nullptr) {
    return problem;
  }
  if (meaning.kind == TimeMeaning::Kind::utc_time) {
    moment.nanoseconds -= moment.zone_minutes * 60 * std::nano::den;
  }
  ticks = Wide{moment.day} * (kDayNanoseconds / meaning.tick_nanoseconds) +
          moment.nanoseconds / meaning.tick_nanoseconds;
  return moment.nanoseconds % meaning.tick_nanoseconds == 0 ? nullptr : kTooFine;
}

}  // namespace millrace::detail
