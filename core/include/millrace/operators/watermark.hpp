// Watermarks: a stream's times are made from the event times in its records.
//
// The operator holds a capability at its worker's watermark until the input ends. The input's own
// times have no path to that output, so they need not advance at all.
#pragma once

#include <millrace/operators/generic.hpp>
#include <millrace/operators/keyed/event_time.hpp>
#include <millrace/operators/time_unit.hpp>
#include <millrace/state/table.hpp>

namespace millrace {

/// The two streams of `Stream::watermark`. Each record is in one of them.
template <Record T, Timestamp Time = Epoch>
struct Watermarked {
  /// Each record is sent at a time that is not after its event time.
  Stream<T, Time> on_time;
  /// Records from before the watermark, at the times that they had.
  Stream<T, Time> late;
};

/// For `Stream::watermark`: `WatermarkOptions{.partition_of = get<&Reading::sensor>(), .partitions
/// = 3, .most_jump = 24h}`. Each part may be left out.
template <std::copy_constructible PartitionOf = std::monostate,
          std::copy_constructible Jump = std::monostate>
struct WatermarkOptions {
  /// Records with equal `partition_of(record)` have a watermark of their own, and the worker's is
  /// the least of those.
  PartitionOf partition_of{};
  /// How many partitions this worker must have seen before its watermark moves.
  std::size_t partitions = 1;
  /// A record that is more than this ahead of its partition is on time, and moves no watermark,
  /// unless 32 in a row are.
  Jump most_jump{};
  /// After this long without a record, a worker or a partition holds no other back.
  std::optional<Clock::duration> idle{};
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

void check_watermark(Ticks lateness, std::optional<Clock::duration> idle, Ticks most_jump);

/// Before any time of any type, and far from overflowing.
inline constexpr Ticks kBeforeAll = -(Ticks{1} << 100);

/// The greatest event time of some records, but for those that jump too far.
struct EventClock {
  static constexpr std::uint32_t kBelievedInARow = 32;

  void observe(Ticks event, Ticks most_jump) {
    if (event - greatest <= most_jump) [[likely]] {
      greatest = std::max(greatest, event);
      jumps = 0;
      return;
    }
    least_jump = jumps == 0 ? event : std::min(least_jump, event);
    // The first record has nothing to be checked against but the second.
    if (++jumps == (greatest == kBeforeAll ? 2 : kBelievedInARow)) {
      greatest = least_jump;
      jumps = 0;
    }
  }

  /// As a checkpoint holds it.
  using Words = std::array<std::uint64_t, 5>;
  [[nodiscard]] Words words() const;
  static EventClock from(const Words& words);

  Ticks greatest = kBeforeAll;
  Ticks least_jump = 0;
  std::uint32_t jumps = 0;  // In a row.
};

void note_watermark(Saving& saving, Ticks mark);
/// This worker's, or with another number of workers the least. It is `first` if none is noted.
Ticks restored_watermark(Notes& notes, Ticks first);

/// The clock of a stream with no partitions.
struct OneClock {
  EventClock& clock_of(const auto& /*record*/) { return clock; }
  /// Whether this record is the last of a stretch, after which the worker's watermark moves.
  static bool ends_stretch() { return true; }
  [[nodiscard]] Ticks least() const { return clock.greatest; }

  using Series = Types<>;
  void save(Saving& saving) const;
  static void load(const Piece& /*piece*/) {}
  void restore(Notes& notes);

  EventClock clock;
};

/// A clock for each partition. The least is looked for after eight records for each
/// partition and, while those are few, after each batch.
template <class Key, class PartitionOf>
struct PartitionClocks {
  static constexpr std::size_t kFewPartitions = 4096;

  struct Partition {
    EventClock clock;
    Clock::time_point last_record;
  };

  [[nodiscard]] std::size_t size() const { return partitions.size(); }
  [[nodiscard]] std::size_t bytes() const { return partitions.bytes(); }

  EventClock& clock_of(const auto& record) {
    Partition& own = partitions[partition_of(record)];
    own.last_record = now;
    return own.clock;
  }
  bool ends_stretch() { return ++records >= stretch; }
  /// It forgets those that are idle.
  Ticks least() {
    const auto counts = [this](Clock::time_point since) { return !idle || now - since < *idle; };
    Ticks found = -kBeforeAll;
    gone.clear();
    partitions.for_each([&](std::uint32_t index) {
      if (const Partition& own = std::as_const(partitions).value(index); counts(own.last_record)) {
        found = std::min(found, own.clock.greatest);
      } else {
        gone.push_back(index);
      }
    });
    for (const std::uint32_t index : gone) {
      partitions.erase(index);
    }
    records = 0;
    stretch = 8 * size();
    return (size() < expected && counts({})) || size() == 0 ? kBeforeAll : found;
  }

  using Entry = std::tuple<std::uint32_t, Key, EventClock::Words>;
  using Series = Types<Entry>;

  void save(Saving& saving) {
    save_table<Entry>(saving, 0, partitions, [this](std::uint32_t index) {
      return partitions.value(index).clock.words();
    });
    saving.note.add(records);
    saving.note.add(stretch);
  }
  void load(const Piece& piece) {
    load_table<Entry>(
        piece, [this]() -> auto& { return partitions; },
        [](Partition& own, const auto& words) { own = {EventClock::from(words), {}}; });
  }
  // Nothing tells which of another number of workers a partition will come to.
  void restore(Notes& notes) {
    if (ByteReader& own = notes.by_worker[notes.index % notes.by_worker.size()];
        notes.same_workers() && !own.empty()) {
      records = own.number();
      stretch = own.number();
    } else {
      partitions.clear();
    }
  }

  PartitionOf partition_of;
  std::size_t expected;
  std::optional<Clock::duration> idle;
  kit::Table<Key, Partition, kit::Erase::allowed> partitions{};
  Vec<std::uint32_t> gone{};
  Clock::time_point now{};  // From zero, and only while records can come.
  std::size_t records = 0;
  std::size_t stretch = 0;
};

template <class T, class Time, class EventTime, class Clocks>
struct Watermarker {
  static constexpr bool kPartitioned = !std::same_as<Clocks, OneClock>;

  void operator()() {
    bool had_records = false;
    for (auto& batch : *input) {
      had_records = true;
      if constexpr (kPartitioned) {
        // A long gap was one for all partitions, or was backpressure, and makes none of them idle.
        if (const auto& idle = clocks.idle) {
          const Clock::time_point time = fabric->now();
          clocks.now += std::min(time - std::exchange(last_batch, time), *idle / 4);
        }
      }
      split(batch);
      if constexpr (kPartitioned) {
        if (clocks.size() <= Clocks::kFewPartitions) {
          mark = std::max(mark, clocks.least() - lateness);
        }
      }
      held.downgrade(time_at<Time>(mark));
    }
    if (const Ticks followed = tie.after_run(had_records, mark); followed != mark && held) {
      held.downgrade(time_at<Time>(mark = followed));
    }
    if (input->frontier().empty()) {
      held.drop();
    }
  }

  // The marks move with each record, so what is late does not depend on where batches end.
  bool admit(const auto& record) {
    const Ticks event = ticks<Time>(event_time(record));
    EventClock& clock = clocks.clock_of(record);
    clock.observe(event, most_jump);
    if (clocks.ends_stretch()) {
      mark = std::max(mark, clocks.least() - lateness);
    }
    return event >= mark && (!kPartitioned || event >= clock.greatest - lateness);
  }

  void split(Received<T, Time>& batch) {
    auto punctual = on_time->at(held);
    std::size_t first_late = 0;
    while (first_late < batch.size() && admit(batch[first_late])) {
      ++first_late;
    }
    if (first_late == batch.size()) {
      return punctual.give_batch(std::move(batch));
    }
    auto tardy = late->at(batch);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const bool is_late = i == first_late || (i > first_late && !admit(batch[i]));
      late->core().owner().late_records += is_late ? 1 : 0;
      auto& session = is_late ? tardy : punctual;
      if constexpr (Boxed<T>) {
        session.give(batch.take(i));
      } else {
        session.give(batch[i]);
      }
    }
  }

  using Series = typename Clocks::Series;

  void save(Saving& saving) {
    note_watermark(saving, mark);
    clocks.save(saving);
  }
  void load(const Piece& piece) { clocks.load(piece); }
  void restore(Notes& notes) {
    mark = restored_watermark(notes, mark);
    clocks.restore(notes);
    held.downgrade(time_at<Time>(mark));
  }

  EventTime event_time;
  Ticks lateness;
  Ticks most_jump;
  std::conditional_t<kPartitioned, Clocks&, Clocks> clocks;
  WatermarkTie tie;
  const Fabric* fabric;
  InputPort<T, Time>* input;
  OutputPort<T, Time>* on_time;
  OutputPort<T, Time>* late;
  Capability<Time> held;
  Ticks mark = ticks<Time>(TimestampTraits<Time>::minimum());
  Clock::time_point last_batch{};
};

template <class T, class Time, class F, class PartitionOf, class Jump>
Watermarked<T, Time> add_watermark(const Stream<T, Time>& stream, F event_time, const auto& length,
                                   const WatermarkOptions<PartitionOf, Jump>& options,
                                   Where where) {
  static_assert(LinearTime<Time>, "watermark needs times that are integers or durations");
  static_assert(EventTimeFunction<F, T, Time>,
                "watermark's function takes one record, as View<T> or auto, and returns a time");
  const Ticks lateness = ticks_beside<F, Time>(length);
  Ticks most_jump = -2 * kBeforeAll;
  if constexpr (!std::same_as<Jump, std::monostate>) {
    most_jump = ticks_beside<F, Time>(options.most_jump);
  }
  check_watermark(lateness, options.idle, most_jump);
  OperatorBuilder<Time> builder(stream.scope(), {"Watermark", where});
  auto& input = builder.input(stream, Wake::never);
  auto on_time = builder.template output<T>();
  auto late = builder.template output<T>();
  builder.connect(input, on_time.port, std::nullopt);
  WatermarkTie tie(*Access::core(on_time.stream), ticks<Time>(TimestampTraits<Time>::minimum()),
                   options.idle);
  auto&& clocks = [&]() -> decltype(auto) {
    if constexpr (std::same_as<PartitionOf, std::monostate>) {
      return OneClock{};
    } else {
      static_assert(RecordFunction<PartitionOf, T>,
                    "partition_of takes one record, as View<T> or auto");
      using Clocks = PartitionClocks<ResultOf<PartitionOf, T>, PartitionOf>;
      return builder.template listed_state<Clocks>(
          "partitions", Clocks{options.partition_of, options.partitions, options.idle});
    }
  }();
  using Logic = Watermarker<T, Time, F, std::decay_t<decltype(clocks)>>;
  keep_state<Time>(builder.own(),
                   {"watermark", Reach::retimes, setting("lateness", lateness), Spread::anywhere},
                   LogicKeeper<Logic>{builder.own()});
  builder.build(Logic{std::move(event_time), lateness, most_jump, clocks, std::move(tie),
                      &stream.scope().worker().fabric(), &input, &on_time.port, &late.port,
                      builder.capability(on_time.port)});
  detail::use_time_unit<F>(on_time.stream, note_time_unit);
  return {on_time.stream, late.stream};
}

}  // namespace detail
}  // namespace millrace
