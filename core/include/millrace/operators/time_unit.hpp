// Watermarks and windows by `std::chrono` fields must agree on what their scope's integers count.
#pragma once

#include <millrace/operators/keyed/event_time.hpp>

namespace millrace::detail {

/// In a scope whose time is an integer, a watermark's `std::chrono` field gives its stream's times
/// a unit, in seconds. These note that, and throw if a later window counts in another.
void note_time_unit(const StreamCore& stream, double seconds);
void check_time_unit(const StreamCore& stream, double seconds);

template <class F, class T, class Time>
void use_time_unit(const Stream<T, Time>& stream, void (*use)(const StreamCore&, double)) {
  if constexpr (kIsChronoField<F> && std::integral<Time>) {
    use(*Access::core(stream), std::chrono::duration<double>(typename F::Unit(1)).count());
  }
}

}  // namespace millrace::detail
