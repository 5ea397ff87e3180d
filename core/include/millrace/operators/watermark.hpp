// Watermarks: a stream's times are made from the event times in its records.
//
// The operator holds a capability at its worker's watermark until the input ends. The input's own
// times have no path to that output, so they need not advance at all.
#pragma once

#include <millrace/operators/operator_builder.hpp>
#include <millrace/operators/time_unit.hpp>

namespace millrace {

/// The two streams of `Stream::watermark`. Each record is in one of them.
template <Record T, Timestamp Time = Epoch>
struct Watermarked {
  /// Each record is sent at a time that is not after its event time.
  Stream<T, Time> on_time;
  /// Records from before the watermark, at the times that they had.
  Stream<T, Time> late;
};

namespace detail {

class IdleWatch;

/// One watermark operator's place in the `IdleWatch` of its dataflow.
class WatermarkTie {
 public:
  WatermarkTie(const StreamCore& on_time, Ticks least, std::optional<Clock::duration> idle);
  /// Call it at the end of each run. Returns the watermark, which is later than `mark` if the
  /// operator is idle and another is ahead.
  Ticks after_run(bool had_records, Ticks mark);

 private:
  std::shared_ptr<IdleWatch> watch_;
  std::size_t number_;
};

void check_watermark(Ticks lateness, std::optional<Clock::duration> idle);

template <class T, class Time, class EventTime>
struct Watermarker {
  void operator()() {
    bool had_records = false;
    for (auto& batch : *input) {
      had_records = true;
      split(batch);
      held.downgrade(time_at<Time>(mark));
    }
    if (const Ticks followed = tie.after_run(had_records, mark); followed != mark && held) {
      held.downgrade(time_at<Time>(mark = followed));
    }
    if (input->frontier().empty()) {
      held.drop();
    }
  }

  // The mark moves with each record, so what is late does not depend on where batches end.
  bool admit(const auto& record, Ticks& moving) {
    const Ticks event = ticks<Time>(event_time(record));
    moving = std::max(moving, event - lateness);
    return event >= moving;
  }

  void split(Received<T, Time>& batch) {
    auto punctual = on_time->at(held);
    Ticks trial = mark;
    if (std::all_of(batch.begin(), batch.end(),
                    [&](const auto& record) { return admit(record, trial); })) {
      mark = trial;
      return punctual.give_batch(std::move(batch));
    }
    auto tardy = late->at(batch);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      auto& session = admit(batch[i], mark) ? punctual : tardy;
      if constexpr (Boxed<T>) {
        session.give(batch.take(i));
      } else {
        session.give(batch[i]);
      }
    }
  }

  EventTime event_time;
  Ticks lateness;
  WatermarkTie tie;
  InputPort<T, Time>* input;
  OutputPort<T, Time>* on_time;
  OutputPort<T, Time>* late;
  Capability<Time> held;
  Ticks mark = ticks<Time>(TimestampTraits<Time>::minimum());
};

template <class T, class Time, class F>
Watermarked<T, Time> add_watermark(const Stream<T, Time>& stream, F event_time, const auto& length,
                                   std::optional<Clock::duration> idle, Where where) {
  static_assert(LinearTime<Time>, "watermark needs times that are integers or durations");
  static_assert(EventTimeFunction<F, T, Time>,
                "watermark's function takes one record, as View<T> or auto, and returns a time");
  const Ticks lateness = ticks_beside<F, Time>(length);
  check_watermark(lateness, idle);
  OperatorBuilder<Time> builder(stream.scope(), {"Watermark", where});
  auto& input = builder.input(stream, Wake::never);
  auto on_time = builder.template output<T>();
  auto late = builder.template output<T>();
  builder.connect(input, on_time.port, std::nullopt);
  WatermarkTie tie(*Access::core(on_time.stream), ticks<Time>(TimestampTraits<Time>::minimum()),
                   idle);
  builder.build(Watermarker<T, Time, F>{std::move(event_time), lateness, std::move(tie), &input,
                                        &on_time.port, &late.port,
                                        builder.capability(on_time.port)});
  detail::use_time_unit<F>(on_time.stream, note_time_unit);
  return {on_time.stream, late.stream};
}

}  // namespace detail
}  // namespace millrace
