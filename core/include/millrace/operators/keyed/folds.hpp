// Folds: what an aggregation computes for one key.
#pragma once

#include <millrace/operators/stream_base.hpp>

namespace millrace {

/// How many copies of a record are added or, if it is negative, retracted.
using Diff = std::int64_t;
/// A change to a collection of records.
template <class T>
using Update = std::pair<T, Diff>;

namespace kit {

/// What `Keyed::aggregate` computes for each key's records of type `T`. It is copied, and has:
///
/// - `State`, with `add(state, fresh, record)`. A fresh state holds leftovers, to be overwritten.
/// - `Partial`, the record type in which the static `partial(state)` goes to the key's worker, and
///   `merge(state, fresh, partial)`, which takes that value or its view.
/// - `Result`, the record type of `result(state)`.
///
/// Records are added, and partial results merged, in any order and any grouping.
template <class F, class T>
concept Fold = std::copy_constructible<F> && std::default_initializable<typename F::State> &&
               Record<typename F::Partial> && Record<typename F::Result> &&
               requires(F& fold, typename F::State& state, detail::Argument<T> record) {
                 fold.add(state, true, record);
                 fold.merge(state, true, F::partial(state));
                 fold.result(state);
               };

/// A base for a fold whose state is a record, and is its partial and its result too. To send
/// another result, declare `Result` and `result` again.
template <Record Value>
struct PlainFold {
  using State = Value;
  using Partial = Value;
  using Result = Value;
  // NOLINTBEGIN(bugprone-return-const-ref-from-parameter): a state lives in its table.
  static const Value& partial(const Value& state) { return state; }
  static const Value& result(const Value& state) { return state; }
  // NOLINTEND(bugprone-return-const-ref-from-parameter)
};

}  // namespace kit

namespace detail {

template <class F, class T>
constexpr void check_fold() {
  static_assert(kit::Fold<F, T>,
                "a fold has State, Partial and Result, add(state, fresh, View<T> record), a static "
                "partial(state), merge(state, fresh, partial) and result(state)");
}

/// A fold that can take a record back by `add_times` with a negative number.
template <class F>
concept Invertible = requires { requires F::kInvertible; };

/// Adds several copies of a record. Only an `Invertible` fold takes fewer than one.
template <class F>
void add_copies(F& fold, typename F::State& state, bool fresh, const auto& record, Diff copies) {
  if constexpr (requires { fold.add_times(state, fresh, record, copies); }) {
    fold.add_times(state, fresh, record, copies);
  } else {
    for (Diff copy = 0; copy < copies % 16; ++copy) {
      fold.add(state, std::exchange(fresh, false), record);
    }
    if (copies >= 16) [[unlikely]] {
      typename F::State power{};  // Of `unit` copies.
      typename F::State same{};
      fold.add(power, true, record);
      for (Diff unit = 1; unit <= copies / 2;) {
        fold.merge(same, true, F::partial(power));
        fold.merge(power, false, F::partial(same));
        if (unit *= 2; unit >= 16 && (copies & unit) != 0) {
          fold.merge(state, std::exchange(fresh, false), F::partial(power));
        }
      }
    }
  }
}

struct CountFold : kit::PlainFold<std::uint64_t> {
  static void add(State& count, bool fresh, const auto& /*record*/) { merge(count, fresh, 1); }
  static void merge(State& count, bool fresh, State more) { count = fresh ? more : count + more; }

  static constexpr bool kInvertible = true;
  static constexpr bool kEmptyIsResult = true;
  static void add_times(State& count, bool fresh, const auto& /*record*/, Diff times) {
    merge(count, fresh, static_cast<State>(times));
  }
};

/// Only notes that the key occurs.
struct PresenceFold : kit::PlainFold<bool> {
  static void add(State& /*state*/, bool /*fresh*/, const auto& /*record*/) {}
  static void merge(State& /*state*/, bool /*fresh*/, State /*more*/) {}

  static constexpr bool kInvertible = true;
  static void add_times(State& /*state*/, bool /*fresh*/, const auto& /*record*/, Diff /*times*/) {}
};

template <class Value, class ValueOf, class Combine>
struct ReduceFold : kit::PlainFold<Value> {
  ReduceFold(ValueOf of, Combine with) : value_of(std::move(of)), combine(std::move(with)) {}

  void add(Value& total, bool fresh, const auto& record) { merge(total, fresh, value_of(record)); }

  template <class V>
  void merge(Value& total, bool fresh, const V& more) {
    if (fresh) {
      millrace::assign(total, more);
    } else if constexpr (!std::same_as<V, Value>) {
      millrace::assign(scratch, more);
      merge(total, false, scratch);
    } else if constexpr (std::is_void_v<decltype(combine(total, more))>) {
      combine(total, more);
    } else {
      total = static_cast<Value>(combine(total, more));
    }
  }

  ValueOf value_of;
  Combine combine;
  Value scratch{};
};

/// Sends a record given as its fields, which may be views even if it is stored as an object.
template <class Out, class Time>
void give_fields(Session<Out, Time>& session, const auto&... fields) {
  if constexpr (Boxed<Out>) {
    session.give(Out{millrace::own(fields)...});
  } else {
    session.give(fields...);
  }
}

}  // namespace detail
}  // namespace millrace
