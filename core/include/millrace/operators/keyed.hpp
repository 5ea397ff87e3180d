// Operators by key. `Stream::by_key` names the key, an optional step says which of a key's records
// belong together, and the last step says what to compute: `words.by_key().running().count()`.
#pragma once

#include <millrace/operators/keyed/aggregate.hpp>

namespace millrace {
namespace detail {
template <class T, class Time>
class KeyedOperators;
}

/// A stream with a key for each record, from `Stream::by_key`. It is a handle for building a graph.
///
/// Its operators bring equal keys to one worker. They treat each time on its own, unless `running`
/// came first, and send a result when its time is complete. The functions given to them are copied.
template <Record T, Timestamp Time, class KeyOf, class Extent = detail::EachTime>
class Keyed {
 public:
  using key_type = ResultOf<KeyOf, T>;

  /// Makes the next operator cover all times so far. At each time it sends results only for the
  /// keys that had a record then.
  [[nodiscard]] auto running() const {
    static_assert(detail::TotallyOrderedTime<Time>,
                  "running() needs totally ordered times, and a Product is not: leave it out to "
                  "work on each time, or use a Lexicographic scope");
    return over(detail::Running{});
  }

  /// A pair of each key and its number of records, as `std::uint64_t`.
  auto count(detail::Where where = detail::Where::current()) const {
    return aggregate({"Count", where}, detail::CountFold{});
  }

  /// A pair of each key and the combination of its records' `value(record)`.
  ///
  /// `combine` is `(Value, Value) -> Value`, such as `std::plus{}`, or else it updates in place:
  /// `(Value& total, const Value& more) -> void`. It must be associative and commutative.
  template <class ValueOf, class Combine>
  auto reduce(ValueOf value, Combine combine,
              detail::Where where = detail::Where::current()) const {
    static_assert(RecordFunction<ValueOf, T>,
                  "reduce's first function takes one record, as View<T> or auto");
    using Value = ResultOf<ValueOf, T>;
    static_assert(Record<Value> && std::semiregular<Value>,
                  "reduce's first function returns a value that can be copied and default-built");
    static_assert(std::invocable<Combine&, Value&, const Value&>,
                  "reduce's second function takes two values, not records");
    if constexpr (std::is_void_v<std::invoke_result_t<Combine&, Value&, const Value&>>) {
      static_assert(!std::invocable<Combine&, Value, const Value&>,
                    "reduce's second function returns nothing, so it must take (Value& total, "
                    "const Value& more) and change total");
    }
    return aggregate({"Reduce", where}, detail::ReduceFold<Value, ValueOf, Combine>(
                                            std::move(value), std::move(combine)));
  }

  /// Each key once. After `running`, that is at the first time that it occurs.
  auto distinct(detail::Where where = detail::Where::current()) const {
    return aggregate({"Distinct", where}, detail::PresenceFold{}).map(detail::FirstOfPair{}, where);
  }

 private:
  friend class detail::KeyedOperators<T, Time>;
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

  auto aggregate(const Name& name, auto fold) const {
    return core_.extent.aggregate(core_.stream, name, core_.key_of, std::move(fold));
  }

  Core core_;
};

namespace detail {

template <auto Member>
struct FieldOf {
  decltype(auto) operator()(const auto& record) const { return millrace::get<Member>(record); }
};

template <class T, class Time>
class KeyedOperators {
 public:
  /// Groups the records by `key(record)`, or else by the whole record. The key may be a view, or a
  /// pair or tuple of views: it is copied only when it is new.
  template <class F = std::identity>
  [[nodiscard]] auto by_key(F key = {}) const {
    static_assert(RecordFunction<F, T>, "by_key's function takes one record, as View<T> or auto");
    using Key = ResultOf<F, T>;
    static_assert(Record<Key> && Hashable<Key> && std::semiregular<Key>,
                  "a key must be a number, a string, a pair, tuple, vector or plain struct of "
                  "those, or a copyable type with std::hash and ==");
    using Result = Keyed<T, Time, F>;
    return Result({self(this), std::move(key), {}});
  }

  /// Groups the records by a field: `by_key<&Bid::auction>()`.
  template <auto Member>
    requires std::is_member_object_pointer_v<decltype(Member)>
  [[nodiscard]] auto by_key() const {
    return by_key(FieldOf<Member>{});
  }
};

}  // namespace detail
}  // namespace millrace
