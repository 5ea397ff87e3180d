// Processing time: a stream's times are made from the clock. As for a watermark, the input's own
// times have no path to the output.
#pragma once

#include <millrace/operators/keyed/event_time.hpp>
#include <millrace/operators/operator_builder.hpp>

namespace millrace::detail {

/// The time since 1970 in whole ticks. It is set once, and never goes back.
class WallTicker {
 public:
  /// Throws unless `tick` is from 1 ms to 24 hours.
  WallTicker(std::chrono::milliseconds tick, const Fabric& fabric);
  /// It asks for a run at the next tick.
  std::chrono::milliseconds read(const Activator& own);

 private:
  std::chrono::milliseconds tick_;
  const Fabric* fabric_;
  Clock::duration wall_offset_;
  Clock::time_point timer_;
};

template <class T, class Time>
Stream<T, Time> add_processing_time(const Stream<T, Time>& stream, std::chrono::milliseconds tick,
                                    Where where) {
  static_assert(LinearTime<Time> && sizeof(Time) >= 8,
                "processing_time needs times that are integers or durations of 64 bits");
  const WallTicker ticker(tick, stream.scope().worker().fabric());
  OperatorBuilder<Time> builder(stream.scope(), {"ProcessingTime", where});
  auto& input = builder.input(stream, Wake::never);
  auto output = builder.template output<T>();
  builder.connect(input, output.port, std::nullopt);
  const auto saved = std::make_shared<SavedClock>();
  saved->time = encode(TimestampTraits<Time>::minimum())[0];
  builder.own().reach = Reach::retimes;
  if (is_saved(builder.own())) {
    add_part(builder.own(), saved);
  }
  builder.build([&input, &port = output.port, clock = ticker, saved,
                 held = builder.capability(output.port)]() mutable {
    if (!held) {
      return;
    }
    // The wall clock may have been set back since a checkpoint.
    if (!is_paused(port)) {
      const std::chrono::milliseconds now = clock.read(port.activator());
      if constexpr (std::integral<Time>) {
        saved->time = std::max(saved->time, encode(static_cast<Time>(now.count()))[0]);
      } else {
        saved->time = std::max(saved->time, encode(std::chrono::floor<Time>(now))[0]);
      }
      held.downgrade(decode<Time>(&saved->time));
    }
    for (auto& batch : input) {
      port.at(held).give_batch(std::move(batch));
    }
    if (input.frontier().empty()) {
      held.drop();
    }
  });
  return output.stream;
}

}  // namespace millrace::detail
