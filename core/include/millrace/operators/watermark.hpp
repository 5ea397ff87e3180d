// Watermarks: a stream's times are made from the event times in its records.
//
// The operator holds a capability at its worker's watermark until the input ends. The input's own
// times have no path to that output, so they need not advance at all.
#pragma once

#include <millrace/operators/keyed/event_time.hpp>
#include <millrace/operators/operator_builder.hpp>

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

/// Says when a worker has had no record for so long that it should follow the others.
class IdleWatch {
 public:
  explicit IdleWatch(Clock::duration limit) : limit_(limit) {}
  /// Call it at the end of each run. If the worker is `behind` and not yet idle, it sets an alarm.
  bool should_follow(bool had_records, bool behind, const Activator& activator);

 private:
  Clock::duration limit_;
  Clock::time_point last_record_ = Clock::now();
  Clock::time_point alarm_;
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
    if (latest != nullptr) {
      follow(had_records);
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

  void follow(bool had_records) {
    for (auto& batch : *latest) {
      for (const Time& event : batch) {
        leading_mark = std::max(leading_mark, ticks<Time>(event) - lateness);
      }
    }
    const bool behind = mark < leading_mark && !input->frontier().empty();
    if (watch.should_follow(had_records, behind, input->activator())) {
      mark = leading_mark;
      held.downgrade(time_at<Time>(mark));
    }
  }

  EventTime event_time;
  Ticks lateness;
  IdleWatch watch;
  InputPort<T, Time>* input;
  InputPort<Time, Time>* latest;  // Every worker's greatest event time, if idle ones follow.
  OutputPort<T, Time>* on_time;
  OutputPort<T, Time>* late;
  Capability<Time> held;
  Ticks mark = ticks<Time>(TimestampTraits<Time>::minimum());
  Ticks leading_mark = mark;
};

template <class T, class Time>
class WatermarkOperators {
 public:
  /// Gives the stream times that follow `event_time(record)`, for windows and timers to go by.
  ///
  /// A worker's watermark is the greatest event time that it has seen, less `lateness`; a record
  /// from before that is late. A time is complete when every worker's watermark has passed it, so a
  /// worker with no records holds all back until the input ends, unless `idle` is given: after that
  /// long without a record, its watermark follows the most advanced one.
  template <class F>
  Watermarked<T, Time> watermark(F event_time, Length<Time> lateness,
                                 std::optional<Clock::duration> idle = std::nullopt,
                                 Where where = Where::current()) const {
    static_assert(LinearTime<Time>, "watermark needs times that are integers or durations");
    static_assert(EventTimeFunction<F, T, Time>,
                  "watermark's function takes one record, as View<T> or auto, and returns a time");
    check_watermark(ticks<Time>(lateness), idle);
    std::optional<Stream<Time, Time>> latest_times;
    if (idle && self(this).scope().peers() > 1) {
      latest_times = greatest_times(event_time, where).broadcast(where);
    }
    OperatorBuilder<Time> builder(self(this).scope(), {"Watermark", where});
    auto& input = builder.input(self(this), Wake::never);
    auto* latest = latest_times ? &builder.input(*latest_times, Wake::never) : nullptr;
    auto on_time = builder.template output<T>();
    auto late = builder.template output<T>();
    builder.connect(input, on_time.port, std::nullopt);
    if (latest != nullptr) {
      builder.connect(*latest, on_time.port, std::nullopt);
      builder.connect(*latest, late.port, std::nullopt);
    }
    builder.build(Watermarker<T, Time, F>{
        std::move(event_time), ticks<Time>(lateness), IdleWatch(idle.value_or(Clock::duration{})),
        &input, latest, &on_time.port, &late.port, builder.capability(on_time.port)});
    return {on_time.stream, late.stream};
  }

 private:
  /// This worker's greatest event time, whenever a batch has raised it.
  auto greatest_times(auto event_time, Where where) const {
    auto logic = [event_time, greatest = ticks<Time>(TimestampTraits<Time>::minimum())](
                     auto& input, auto& output) mutable {
      for (auto& batch : input) {
        const Ticks before = greatest;
        for (const auto& record : batch) {
          greatest = std::max(greatest, ticks<Time>(event_time(record)));
        }
        if (greatest != before) {
          output.at(batch).give(time_at<Time>(greatest));
        }
      }
    };
    return self(this).template unary<Time>({"GreatestTime", where}, std::move(logic), Wake::never);
  }
};

}  // namespace detail
}  // namespace millrace
