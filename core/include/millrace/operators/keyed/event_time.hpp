// Arithmetic on times that are numbers. It is done in 128 bits, where no sum of two overflows.
#pragma once

#include <millrace/operators/stream_base.hpp>

namespace millrace::detail {

__extension__ using Ticks = __int128;

template <class Time>
concept LinearTime = std::integral<Time> || kIs<Time, std::chrono::duration>;

/// A length of time. For other times it is a stand-in, so that a call gets as far as the message.
template <class Time>
using Length = std::conditional_t<LinearTime<Time>, Time, std::int64_t>;

/// In place of a function: a record's event time is the time that it is sent at.
struct SendingTime {};

template <class F, class T, class Time>
concept EventTimeFunction =
    RecordFunction<F, T> && (std::integral<Time> ? std::integral<ResultOf<F, T>>
                                                 : std::convertible_to<ResultOf<F, T>, Time>);

/// As in "gap 30", for the settings that a checkpoint notes.
std::string setting(std::string_view name, Ticks value);

[[noreturn]] void fail_past_last_time();
[[noreturn]] void fail_event_too_early(Ticks event, Ticks sent);

template <class Time>
Ticks ticks(const auto& time) {
  if constexpr (std::integral<Time>) {
    return time;
  } else {
    return Time(time).count();
  }
}

/// A time before the minimum becomes the minimum. One past the greatest is an error.
template <class Time>
Time time_at(Ticks count) {
  count = std::max(count, ticks<Time>(TimestampTraits<Time>::minimum()));
  if constexpr (std::integral<Time>) {
    if (count > std::numeric_limits<Time>::max()) {
      fail_past_last_time();
    }
    return static_cast<Time>(count);
  } else {
    return Time(time_at<typename Time::rep>(count));
  }
}

/// The greatest multiple of `step` that is not after `count`.
inline Ticks round_down(Ticks count, Ticks step) {
  if ((count | step) >> 64 == 0) [[likely]] {  // A wider division is a call, and far slower.
    return count - static_cast<std::uint64_t>(count) % static_cast<std::uint64_t>(step);
  }
  const Ticks rest = count % step;
  return count - rest - (rest < 0 ? step : 0);
}

/// `count` of one unit in another that is `denominator / numerator` as long. Throws unless it is
/// whole.
Ticks whole_ticks(Ticks count, std::intmax_t numerator, std::intmax_t denominator);

/// A field that is a `std::chrono` time point or duration, as an event time. A scope whose time is
/// an integer counts in the field's own unit.
template <auto Member, class Value, class Time>
struct ChronoField {
  static auto since_zero(const Value& value) {
    if constexpr (kIs<Value, std::chrono::time_point>) {
      return value.time_since_epoch();
    } else {
      return value;
    }
  }
  using Unit = std::conditional_t<kIs<Time, std::chrono::duration>, Time, decltype(since_zero({}))>;
  static_assert(std::integral<typename Unit::rep>, "an event time counts whole units");

  static Unit unit_of(Ticks count) {
    using Limits = std::numeric_limits<typename Unit::rep>;
    if (count < Limits::min() || count > Limits::max()) [[unlikely]] {
      fail_past_last_time();
    }
    return Unit(static_cast<typename Unit::rep>(count));
  }

  auto operator()(const auto& record) const {
    const auto own = since_zero(millrace::get<Member>(record));
    using Ratio = std::ratio_divide<typename decltype(own)::period, typename Unit::period>;
    Unit time;
    if constexpr (std::same_as<decltype(own), const Unit>) {
      time = own;
    } else {
      time = unit_of(round_down(static_cast<Ticks>(own.count()) * Ratio::num, Ratio::den) /
                     Ratio::den);
    }
    if constexpr (std::integral<Time>) {
      return time.count();
    } else {
      return time;
    }
  }
  static auto bound(const Time& time) {
    const Unit since = unit_of(ticks<Time>(time));
    if constexpr (kIs<Value, std::chrono::time_point>) {
      return std::chrono::time_point<typename Value::clock, Unit>(since);
    } else {
      return since;
    }
  }
};

template <auto Member, class T, class Time, class Value = ResultOf<FieldsOf<Member>, T>>
using EventField =
    std::conditional_t<kIs<Value, std::chrono::time_point> || kIs<Value, std::chrono::duration>,
                       ChronoField<Member, Value, Time>, FieldsOf<Member>>;

template <class F>
inline constexpr bool kIsChronoField = false;
template <auto Member, class Value, class Time>
inline constexpr bool kIsChronoField<ChronoField<Member, Value, Time>> = true;

/// A length that is given beside the event time `F`, in ticks.
template <class F, class Time, class Size>
Ticks ticks_beside(const Size& size) {
  if constexpr (!kIsChronoField<F>) {
    static_assert(std::convertible_to<Size, Length<Time>>,
                  "this field is no std::chrono time, so it and the length must be plain numbers");
    if constexpr (std::integral<Time> && std::integral<Size>) {
      return size;  // It may be negative, even if no time is.
    } else {
      return ticks<Time>(static_cast<Length<Time>>(size));
    }
  } else if constexpr (kIs<Size, std::chrono::duration>) {
    static_assert(std::integral<typename Size::rep>, "give the length in whole units, as in 90min");
    static_assert(
        !std::same_as<Size, std::chrono::months> && !std::same_as<Size, std::chrono::years>,
        "a window has one length, and months and years have not: put the month in the key");
    using Ratio = std::ratio_divide<typename Size::period, typename F::Unit::period>;
    return whole_ticks(size.count(), Ratio::num, Ratio::den);
  } else {
    static_assert(kIs<Size, std::chrono::duration>,
                  "this field is a std::chrono time, so give the length as a duration, as in 24h");
    return 0;
  }
}

/// A time as a window's start or end: of the event time's own type if that is from `std::chrono`.
template <class F, class Time>
auto bound_at(Ticks count) {
  if constexpr (kIsChronoField<F>) {
    return F::bound(time_at<Time>(count));
  } else {
    return time_at<Time>(count);
  }
}
template <class F, class Time>
using BoundOf = decltype(bound_at<F, Time>(0));

template <class T>
concept WindowBound = Timestamp<T> || kIs<T, std::chrono::time_point>;

/// The event time of a record that was sent at `sent`. No frontier would protect an earlier one.
template <class Time, class F>
Ticks checked_event_time(F& event_time, const auto& record, const Time& sent) {
  if constexpr (std::same_as<F, SendingTime>) {
    return ticks<Time>(sent);
  } else {
    const Ticks event = ticks<Time>(event_time(record));
    if (event < ticks<Time>(sent)) [[unlikely]] {
      fail_event_too_early(event, ticks<Time>(sent));
    }
    return event;
  }
}

}  // namespace millrace::detail
