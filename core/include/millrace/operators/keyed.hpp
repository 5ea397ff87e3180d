// Operators by key. `Stream::by_key` names the key, an optional step says which of a key's records
// belong together, and the last step says what to compute: `words.by_key().running().count()`.
#pragma once

#include <millrace/operators/agg.hpp>
#include <millrace/operators/keyed/count_windows.hpp>
#include <millrace/operators/keyed/joins.hpp>
#include <millrace/operators/keyed/sessions.hpp>
#include <millrace/operators/keyed/state_machine.hpp>
#include <millrace/operators/keyed/top.hpp>
#include <millrace/operators/stateless.hpp>
#include <millrace/operators/time_unit.hpp>

namespace millrace {
namespace detail {
/// Throws unless `k` is from 1 to 2^20.
void check_top_k(std::size_t k);
/// Throws unless `gap` is positive.
void check_session_gap(Ticks gap);

/// A stream, and what `Keyed` has been told of it.
template <class T, class Time, class KeyOf, class Extent>
struct KeyedCore {
  using record_type = T;
  Stream<std::conditional_t<std::same_as<Extent, Retracting>, Update<T>, T>, Time> stream;
  KeyOf key_of;
  Extent extent;
};

}  // namespace detail

/// A stream with a key for each record, from `Stream::by_key`. It is a handle for building a graph.
///
/// Its operators bring equal keys to one worker, and send a result when its time is complete. They
/// treat each time on its own, unless `running`, `updating` or a kind of window came first. With
/// windows, a result is a `Windowed` in place of a pair. The functions given to them may be copied.
template <Record T, Timestamp Time, class KeyOf, class Extent = detail::EachTime>
class Keyed {
 public:
  /// The type of its keys, which own their contents.
  using key_type = detail::ResultOf<KeyOf, T>;

  /// Makes the next operator cover all times so far. At each time it sends results only for the
  /// keys that had a record then.
  [[nodiscard]] auto running() const {
    static_assert(detail::TotallyOrderedTime<Time>,
                  "running() needs totally ordered times, and a Product is not: leave it out to "
                  "work on each time, or use a Lexicographic scope");
    return over(detail::Running{});
  }

  /// As `running`, but the next operator sends an `Update` of each result: when a key's changes,
  /// the old one is retracted. `top_k` sends the records that enter and leave a ranking.
  [[nodiscard]] auto updating() const {
    static_assert(detail::TotallyOrderedTime<Time>, "updating() needs totally ordered times");
    return over(detail::Updating{});
  }

  /// Makes this stream a table for a join's right side, of which each node of the machine has one
  /// copy. A left record stays on its worker, and meets the rows of its own and all earlier times.
  [[nodiscard]] auto shared() const {
    static_assert(detail::TotallyOrderedTime<Time>, "shared() needs totally ordered times");
    static_assert(!detail::Boxed<T>,
                  "shared() needs records made of numbers, strings, vectors, tuples and plain "
                  "structs");
    return over(detail::SharedTable{});
  }

  /// Names the event time for `asof_join`, `interval_join` and `count_windows`, which otherwise go
  /// by the time that a record is sent at. An event time before that is an error.
  template <std::copy_constructible F>
  [[nodiscard]] auto by_time(F event_time) const {
    check_window_types<F>();
    return over(detail::ByTime<F>{std::move(event_time)});
  }
  /// The same by a field. If that is a `std::chrono` time, lengths are durations.
  template <auto Member>
    requires detail::FieldList<Member>
  [[nodiscard]] auto by_time() const {
    using F = detail::EventField<Member, T, Time>;
    detail::use_time_unit<F>(core_.stream, detail::check_time_unit);
    return by_time(F{});
  }

  /// Makes the next operator cover a key's last `size` records in order of time, after each `slide`
  /// of them: by default after each `size`. A `Window` has their numbers, from 0. When the input
  /// ends, a window that has begun is sent as it is, at the greatest time.
  [[nodiscard]] auto count_windows(std::uint64_t size,
                                   std::optional<std::uint64_t> slide = std::nullopt) const {
    check_window_types<detail::SendingTime>();
    static_assert(detail::Timing<Extent>, "count_windows follows by_key or by_time");
    const auto timing = detail::timing_of(core_.extent);
    using Windows = detail::CountWindows<typename decltype(timing)::Event>;
    return Keyed<T, Time, KeyOf, Windows>(
        {core_.stream, core_.key_of, {{size, slide.value_or(size)}, timing}});
  }

  /// Makes the next operator cover windows of `size` that follow each other, from time zero.
  ///
  /// A record's place is `event_time(record)`, or else the time that it is sent at. An event time
  /// before that is an error; `Stream::watermark` sets such records aside.
  template <class F = detail::SendingTime>
  [[nodiscard]] auto tumbling(detail::Length<Time> size, F event_time = {}) const {
    return sliding(size, size, std::move(event_time));
  }

  /// The same for windows of `size` that start every `slide`. A time may be in at most 4,096.
  template <class F = detail::SendingTime>
  [[nodiscard]] auto sliding(detail::Length<Time> size, detail::Length<Time> slide,
                             F event_time = {}) const {
    check_window_types<F>();
    return over(detail::Sliding<Time, F>{{detail::ticks<Time>(size), detail::ticks<Time>(slide)},
                                         std::move(event_time)});
  }

  /// The same for sessions: runs of a key's records that are less than `gap` apart. A session's
  /// window starts at its first record, and ends `gap` after its last.
  template <class F = detail::SendingTime>
  [[nodiscard]] auto sessions(detail::Length<Time> gap, F event_time = {}) const {
    check_window_types<F>();
    detail::check_session_gap(detail::ticks<Time>(gap));
    return over(detail::SessionWindows<Time, F>{detail::ticks<Time>(gap), std::move(event_time)});
  }

  /// Windows by a field: `tumbling<&Flight::departure>(24h)`.
  ///
  /// If the field is a `std::chrono` time point or duration, `size` is a duration, and a `Window`
  /// has that kind of time too. A scope whose time is an integer then counts in the field's unit.
  template <auto Member, class Size>
    requires detail::FieldList<Member>
  [[nodiscard]] auto tumbling(Size size) const {
    return sliding<Member>(size, size);
  }
  /// The same for sliding windows.
  template <auto Member, class Size, class Slide>
    requires detail::FieldList<Member>
  [[nodiscard]] auto sliding(Size size, Slide slide) const {
    using F = detail::EventField<Member, T, Time>;
    check_window_types<F>();
    detail::use_time_unit<F>(core_.stream, detail::check_time_unit);
    return over(detail::Sliding<Time, F>{
        {detail::ticks_beside<F, Time>(size), detail::ticks_beside<F, Time>(slide)}, {}});
  }
  /// The same for sessions.
  template <auto Member, class Gap>
    requires detail::FieldList<Member>
  [[nodiscard]] auto sessions(Gap gap) const {
    using F = detail::EventField<Member, T, Time>;
    check_window_types<F>();
    detail::use_time_unit<F>(core_.stream, detail::check_time_unit);
    const detail::Ticks ticks = detail::ticks_beside<F, Time>(gap);
    detail::check_session_gap(ticks);
    return over(detail::SessionWindows<Time, F>{ticks, {}});
  }

  /// Moves tumbling or sliding windows later by `length`, which may be negative. Days in a zone
  /// that is two hours ahead of UTC are `tumbling<&Sale::at>(24h).offset(-2h)`.
  template <std::copy_constructible Length>
  [[nodiscard]] Keyed offset(Length length) const {
    static_assert(detail::kIs<Extent, detail::Sliding>, "offset follows tumbling or sliding");
    Keyed moved = *this;
    moved.core_.extent.grid =
        core_.extent.grid.shifted(detail::ticks_beside<typename Extent::Event, Time>(length));
    return moved;
  }

  /// A pair of each key and the result of one of `millrace::agg`, or a `std::tuple` of several.
  template <class First, class... More>
  auto summarize(const Aggregate<First>& first, const Aggregate<More>&... more) const {
    const Name name{"Summarize", first.place()};
    if constexpr (sizeof...(More) == 0) {
      return add_fold(name, first.template fold_for<T>());
    } else {
      using Fold = detail::SeveralFolds<decltype(first.template fold_for<T>()),
                                        decltype(more.template fold_for<T>())...>;
      return add_fold(name, Fold{{first.template fold_for<T>(), more.template fold_for<T>()...}});
    }
  }

  /// A pair of each key and the result of a `kit::Fold` of your own. It works as the others do: on
  /// the sender first, with any kind of window, and under backpressure.
  template <class F>
  auto aggregate(const Name& name, F fold) const {
    detail::check_fold<F, T>();
    return add_fold(name, std::move(fold));
  }

  /// A pair of each key and its number of records, as `std::uint64_t`.
  auto count(detail::Where where = detail::Where::current()) const {
    return add_fold({"Count", where}, detail::CountFold{});
  }

  /// A pair of each key and the combination of its records' `value(record)`.
  ///
  /// `combine` is `(Value, Value) -> Value`, such as `std::plus{}`, or else it updates in place:
  /// `(Value& total, const Value& more) -> void`. It must be associative and commutative.
  template <class ValueOf, class Combine>
  auto reduce(ValueOf value, Combine combine,
              detail::Where where = detail::Where::current()) const {
    static_assert(detail::RecordFunction<ValueOf, T>,
                  "reduce's first function takes one record, as View<T> or auto; for a field, give "
                  "get<&T::a>()");
    using Value = detail::ResultOf<ValueOf, T>;
    static_assert(Record<Value> && std::semiregular<Value>,
                  "reduce's first function returns a value that can be copied and default-built");
    static_assert(std::invocable<Combine&, Value&, const Value&>,
                  "reduce's second function takes two values, not records");
    if constexpr (std::is_void_v<std::invoke_result_t<Combine&, Value&, const Value&>>) {
      static_assert(!std::invocable<Combine&, Value, const Value&>,
                    "reduce's second function returns nothing, so it must take (Value& total, "
                    "const Value& more) and change total");
    }
    return add_fold({"Reduce", where}, detail::ReduceFold<Value, ValueOf, Combine>(
                                           std::move(value), std::move(combine)));
  }

  /// Each key once. After `running`, that is at the first time that it occurs. With windows, a
  /// pair of the key and each `Window` that it occurs in.
  auto distinct(detail::Where where = detail::Where::current()) const {
    const auto present = add_fold({"Distinct", where}, detail::PresenceFold{});
    if constexpr (detail::SendsUpdates<Extent>) {
      return present;
    } else if constexpr (!kWindows) {
      return Stream<key_type, Time>(present.map(detail::FirstOfPair{}, where));
    } else {
      const auto without_value = [](const auto& windowed) {
        const auto& [key, window, value] = windowed;
        return std::pair(key, window);
      };
      return Stream<std::pair<key_type, Window<typename Extent::Bound>>, Time>(
          present.map(without_value, where));
    }
  }

  /// A pair of each key and a `std::vector` of its `k` records with the highest `score(record)`,
  /// highest first. Of equal scores, the lesser record comes first. `k` is from 1 to 2^20.
  template <class ScoreOf>
  auto top_k(std::size_t k, ScoreOf score, detail::Where where = detail::Where::current()) const {
    static_assert(detail::RecordFunction<ScoreOf, T>,
                  "top_k's function takes one record, as View<T> or auto, and returns its score");
    static_assert(!detail::Boxed<std::tuple<key_type, detail::ResultOf<ScoreOf, T>, T>>,
                  "top_k needs keys, scores and records made of numbers, strings, vectors, "
                  "tuples and plain structs");
    detail::check_top_k(k);
    return add_fold({"TopK", where}, detail::TopFold<T, ScoreOf>(k, std::move(score)));
  }

  /// Each key's record with the greatest `order(record)`, such as its event time. Of several, it is
  /// the greatest record. With windows, that is the value of a `Windowed`.
  template <std::copy_constructible OrderOf>
  auto keep_last(OrderOf order, detail::Where where = detail::Where::current()) const {
    auto fold = agg::last(std::identity{}, std::move(order)).template fold_for<T>();
    auto last = add_fold({"KeepLast", where}, detail::WithoutKey(std::move(fold)));
    if constexpr (detail::SendsUpdates<Extent> || kWindows) {
      return last;
    } else {
      return last.template flat_map<T>([](const auto& pair, auto& out) { out.give(pair.second); },
                                       where);
    }
  }

  /// `combine(left, right)` for each record of this stream and each of `other` with an equal key.
  ///
  /// Both sides must be alike: per time, `running`, with the same tumbling or sliding windows, or
  /// each `updating` or of updates. Or else `other` is `shared`. A running join sends a match at
  /// the later of its two times, and keeps all records for as long as the other side is open. A
  /// windowed one sends it at the last time of each window they share. An updating one sends
  /// updates.
  template <class U, class OtherKeyOf, class OtherExtent, class Combine>
  auto join(const Keyed<U, Time, OtherKeyOf, OtherExtent>& other, Combine combine,
            detail::Where where = detail::Where::current()) const {
    return join_as<detail::JoinKind::inner>({"Join", where}, other, std::move(combine));
  }

  /// The same, and `combine(left, std::nullopt)` for a record with no match. The right record is a
  /// `std::optional` of its view. In place of `running`, this and the next three take `updating`.
  template <class U, class OtherKeyOf, class OtherExtent, class Combine>
  auto left_join(const Keyed<U, Time, OtherKeyOf, OtherExtent>& other, Combine combine,
                 detail::Where where = detail::Where::current()) const {
    return join_as<detail::JoinKind::left>({"LeftJoin", where}, other, std::move(combine));
  }

  /// The same for records of either side with no match. Both arguments are optional.
  template <class U, class OtherKeyOf, class OtherExtent, class Combine>
  auto full_join(const Keyed<U, Time, OtherKeyOf, OtherExtent>& other, Combine combine,
                 detail::Where where = detail::Where::current()) const {
    return join_as<detail::JoinKind::full>({"FullJoin", where}, other, std::move(combine));
  }

  /// This stream's records that have a match, each once.
  template <class U, class OtherKeyOf, class OtherExtent>
  auto semi_join(const Keyed<U, Time, OtherKeyOf, OtherExtent>& other,
                 detail::Where where = detail::Where::current()) const {
    return join_as<detail::JoinKind::semi>({"SemiJoin", where}, other, std::monostate{});
  }

  /// This stream's records that have no match.
  template <class U, class OtherKeyOf, class OtherExtent>
  auto anti_join(const Keyed<U, Time, OtherKeyOf, OtherExtent>& other,
                 detail::Where where = detail::Where::current()) const {
    return join_as<detail::JoinKind::anti>({"AntiJoin", where}, other, std::monostate{});
  }

  /// `combine(left, right)` where the keys are equal, and the right record's time is from `lower`
  /// to `upper` after the left's, both included. Either may be negative. See `by_time`.
  template <class U, class OtherKeyOf, class OtherExtent, class Lower, class Upper, class Combine>
  auto interval_join(const Keyed<U, Time, OtherKeyOf, OtherExtent>& other, Lower lower, Upper upper,
                     Combine combine, detail::Where where = detail::Where::current()) const {
    static_assert(detail::Timing<OtherExtent>, "both sides follow by_key or by_time");
    check_time_join(other);
    using Rule = detail::JoinRule<detail::JoinKind::inner, T, U, Combine>;
    return detail::add_interval_join<Rule, Time>(core_, other.core_, {"IntervalJoin", where},
                                                 *length_of(lower), *length_of(upper),
                                                 {std::move(combine)});
  }

  /// `combine(left, right)` with the key's latest right record at or before the left's time, if
  /// there is one, and it is not older than `tolerance`. Of several at one time, it is the
  /// greatest.
  ///
  /// Without `by_time`, this joins to the latest value of a changing table. `other` may then also
  /// be of updates, where a retraction of the latest value leaves its key with none.
  template <class U, class OtherKeyOf, class OtherExtent, class Combine,
            class Length = std::nullopt_t>
  auto asof_join(const Keyed<U, Time, OtherKeyOf, OtherExtent>& other, Combine combine,
                 Length tolerance = std::nullopt,
                 detail::Where where = detail::Where::current()) const {
    check_time_join(other);
    return detail::add_asof_join<detail::JoinRule<detail::JoinKind::inner, T, U, Combine>, Time>(
        core_, other.core_, {"AsOfJoin", where}, length_of(tolerance), {std::move(combine)});
  }

  /// The same for every left record, with the right one as for `left_join`.
  template <class U, class OtherKeyOf, class OtherExtent, class Combine,
            class Length = std::nullopt_t>
  auto left_asof_join(const Keyed<U, Time, OtherKeyOf, OtherExtent>& other, Combine combine,
                      Length tolerance = std::nullopt,
                      detail::Where where = detail::Where::current()) const {
    check_time_join(other);
    return detail::add_asof_join<detail::JoinRule<detail::JoinKind::left, T, U, Combine>, Time>(
        core_, other.core_, {"LeftAsOfJoin", where}, length_of(tolerance), {std::move(combine)});
  }

  /// Keeps a `State` for each key, and calls `on_record(context, record)` in order of time, where
  /// `context` is a `KeyContext`. When a key's timer is due it calls `on_timer(context)`, or else
  /// drops the key. Within one time, only records from the same worker keep their order.
  template <std::default_initializable State, Record Out, class OnRecord,
            class OnTimer = detail::DropKey>
  Stream<Out, Time> state_machine(OnRecord on_record, OnTimer on_timer = {},
                                  detail::Where where = detail::Where::current()) const {
    using Context = KeyContext<key_type, State, Out, Time>;
    static_assert(detail::TotallyOrderedTime<Time>,
                  "state_machine needs totally ordered times, and a Product is not: use a "
                  "Lexicographic scope");
    static_assert(std::same_as<Extent, detail::EachTime>,
                  "state_machine follows by_key directly: its state lasts until it is dropped");
    static_assert(std::invocable<OnRecord&, Context&, detail::Argument<T>>,
                  "state_machine's first function takes (auto& context, View<T> record)");
    static_assert(std::invocable<OnTimer&, Context&>,
                  "state_machine's second function takes (auto& context)");
    const auto records = exchanged(where);
    OperatorBuilder<Time> builder(records.scope(), {"StateMachine", where});
    auto& input = builder.input(records, Wake::while_holding);
    auto output = builder.template output<Out>();
    builder.build([&input, &port = output.port,
                   machine = detail::StateMachine<T, KeyOf, Context, OnRecord, OnTimer>(
                       builder, core_.key_of, std::move(on_record),
                       std::move(on_timer))]() mutable { machine(input, port); });
    return output.stream;
  }

 private:
  template <Record, Timestamp>
  friend class Stream;
  template <Record, Timestamp, class, class>
  friend class Keyed;

  using Core = detail::KeyedCore<T, Time, KeyOf, Extent>;
  static constexpr bool kWindows = requires { typename Extent::Bound; };

  explicit Keyed(Core core) : core_(std::move(core)) {}

  template <class Other>
  Keyed<T, Time, KeyOf, Other> over(Other extent) const {
    static_assert(std::same_as<Extent, detail::EachTime>,
                  "choose only one of running, updating, shared, by_time, tumbling, sliding and "
                  "sessions, and none after updates_by_key");
    return Keyed<T, Time, KeyOf, Other>({core_.stream, core_.key_of, std::move(extent)});
  }

  template <class F>
  static void check_window_types() {
    static_assert(detail::LinearTime<Time>, "windows need times that are integers or durations");
    static_assert(std::same_as<F, detail::SendingTime> || detail::EventTimeFunction<F, T, Time>,
                  "a window's function takes one record, as View<T> or auto, and returns a time; "
                  "for a std::chrono field, write tumbling<&T::field>(size)");
  }

  Stream<T, Time> exchanged(detail::Where where) const {
    return detail::exchange_by_key(core_.stream, core_.key_of, where);
  }

  template <class Other>
  static void check_same_keys() {
    static_assert(std::same_as<key_type, typename Other::key_type>,
                  "both sides of a join must have the same type of key");
  }

  template <detail::JoinKind Kind, class U, class OtherKeyOf, class OtherExtent, class Combine>
  auto join_as(const Name& name, const Keyed<U, Time, OtherKeyOf, OtherExtent>& other,
               Combine combine) const {
    check_same_keys<std::decay_t<decltype(other)>>();
    return detail::add_any_join<Kind, Time>(
        core_, other.core_, name, detail::JoinRule<Kind, T, U, Combine>{std::move(combine)});
  }

  template <class Other>
  void check_time_join(const Other& other) const {
    check_same_keys<Other>();
    check_window_types<detail::SendingTime>();
    detail::check_same_timing<Time>(core_.extent, other.core_.extent);
  }

  template <class Length>
  std::optional<detail::Ticks> length_of([[maybe_unused]] const Length& length) const {
    if constexpr (std::same_as<Length, std::nullopt_t>) {
      return std::nullopt;
    } else {
      return detail::ticks_beside<typename decltype(detail::timing_of(core_.extent))::Event, Time>(
          length);
    }
  }

  auto add_fold(const Name& name, auto fold) const {
    static_assert(
        !detail::kIs<Extent, detail::ByTime> && !std::same_as<Extent, detail::SharedTable>,
        "by_time is for joins and count_windows, and shared for a join's right side");
    return core_.extent.aggregate(core_.stream, name, core_.key_of, std::move(fold));
  }

  Core core_;
};

namespace detail {

template <class T, class F>
constexpr void check_key() {
  static_assert(RecordFunction<F, T>,
                "by_key's function takes one record, as View<T> or auto; fields of T are named as "
                "by_key<&T::a, &T::b>()");
  using Key = ResultOf<F, T>;
  static_assert(Record<Key> && Hashable<Key> && std::semiregular<Key>,
                "a key must be a number, a string, a pair, tuple, vector or plain struct of "
                "those, or a copyable type with std::hash and ==");
  static_assert(warn_of_views<Key>());
}

template <class T, class Time, class ScoreOf>
Stream<T, Time> add_top_k(const Stream<T, Time>& input, std::size_t k, ScoreOf score, Where where) {
  const auto unpack = [](const auto& top, Emitter<T>& out) {
    for (const auto& record : top.second) {
      out.give(record);
    }
  };
  return input.by_key([](const auto& /*record*/) { return 0; })
      .top_k(k, std::move(score), where)
      .template flat_map<T>(unpack, where);
}

}  // namespace detail
}  // namespace millrace
