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
