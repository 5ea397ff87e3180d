// Operators by key. `Stream::by_key` names the key, an optional step says which of a key's records
// belong together, and the last step says what to compute: `words.by_key().running().count()`.
#pragma once

#include <millrace/operators/keyed/join.hpp>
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
/// Throws unless the two sides of a join have the same windows.
void check_same_windows(const WindowGrid& left, const WindowGrid& right);

}  // namespace detail

/// A stream with a key for each record, from `Stream::by_key`. It is a handle for building a graph.
///
/// Its operators bring equal keys to one worker, and send a result when its time is complete. They
/// treat each time on its own, unless `running` or a kind of window came first. With windows, a
/// result is a `Windowed` in place of a pair. The functions given to them may be copied.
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

  /// A pair of each key and the result of a `kit::Fold` of your own. It works as the others do: on
  /// the sender first, with any kind of window, and under backpressure.
  template <class F>
  auto aggregate(const Name& name, F fold) const {
    static_assert(
        kit::Fold<F, T>,
        "a fold has State, Partial and Result, add(state, fresh, View<T> record), a static "
        "partial(state), merge(state, fresh, partial) and result(state)");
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
    if constexpr (std::same_as<Extent, detail::EachTime> || std::same_as<Extent, detail::Running>) {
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

  /// `combine(left, right)` for each record of this stream and each of `other` with an equal key.
  ///
  /// Both sides must be alike: per time, `running`, or with the same tumbling or sliding windows.
  /// A running join sends a match at the later of its two times, and keeps all records for as long
  /// as the other side is open. A windowed one sends it at the last time of each window they share.
  template <class U, class OtherKeyOf, class OtherExtent, class Combine>
  auto join(const Keyed<U, Time, OtherKeyOf, OtherExtent>& other, Combine combine,
            detail::Where where = detail::Where::current()) const {
    constexpr bool kWindows =
        detail::kIs<Extent, detail::Sliding> && detail::kIs<OtherExtent, detail::Sliding>;
    static_assert(kWindows || (std::same_as<Extent, OtherExtent> && std::is_empty_v<Extent>),
                  "both sides of a join must be per time, running, or in tumbling or sliding "
                  "windows");
    static_assert(std::same_as<key_type, detail::ResultOf<OtherKeyOf, U>>,
                  "both sides of a join must have the same type of key");
    static_assert(std::invocable<Combine&, detail::Argument<T>, detail::Argument<U>>,
                  "join's function takes a record of each side, as View<T> or auto");
    using Out = Owned<std::invoke_result_t<Combine&, detail::Argument<T>, detail::Argument<U>>>;
    static_assert(Record<Out>, "join's function must return a record");
    if constexpr (kWindows) {
      static_assert(std::same_as<typename Extent::Bound, typename OtherExtent::Bound>,
                    "both sides of a join must have the same type of event time");
      detail::check_same_windows(core_.extent.grid, other.core_.extent.grid);
    }
    using Join =
        detail::Join<key_type, Time, Out, detail::JoinSide<key_type, T, Time, KeyOf, Extent>,
                     detail::JoinSide<key_type, U, Time, OtherKeyOf, OtherExtent>, Combine>;
    const auto left = exchanged(where);
    const auto right = other.exchanged(where);
    OperatorBuilder<Time> builder(left.scope(), {"Join", where});
    decltype(Join::left) first(builder, "left", left, core_.key_of, core_.extent);
    decltype(Join::right) second(builder, "right", right, other.core_.key_of, other.core_.extent);
    auto output = builder.template output<Out>();
    builder.build(
        Join{std::move(first), std::move(second), output.port,
             builder.template state<kit::PerTime<Time, typename Join::State>>("open times"),
             std::move(combine)});
    return Stream<Out, Time>(std::move(output.stream));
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
  friend class Stream<T, Time>;
  template <Record, Timestamp, class, class>
  friend class Keyed;

  struct Core {
    Stream<T, Time> stream;
    KeyOf key_of;
    Extent extent;
  };
  explicit Keyed(Core core) : core_(std::move(core)) {}

  template <class Other>
  Keyed<T, Time, KeyOf, Other> over(Other extent) const {
    static_assert(std::same_as<Extent, detail::EachTime>,
                  "choose only one of running, tumbling, sliding and sessions");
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

  auto add_fold(const Name& name, auto fold) const {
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
