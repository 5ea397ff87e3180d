// What an aggregation computes for one key. A fold has:
//
// - `State`, with `add(state, fresh, record)`. A fresh state holds leftovers, to be overwritten.
// - `Partial`, the record type in which `partial(state)` goes to the key's worker, and
//   `merge(state, fresh, partial)`, which takes that value or its view.
// - `Result`, the record type of `result(state)`.
#pragma once

#include <millrace/operators/stream_base.hpp>

namespace millrace::detail {

/// For a fold whose state is its partial and its result too.
template <class Value>
struct PlainFold {
  using State = Value;
  using Partial = Value;
  using Result = Value;
  // NOLINTBEGIN(bugprone-return-const-ref-from-parameter): a state lives in its table.
  static const Value& partial(const Value& state) { return state; }
  static const Value& result(const Value& state) { return state; }
  // NOLINTEND(bugprone-return-const-ref-from-parameter)
};

struct CountFold : PlainFold<std::uint64_t> {
  static void add(State& count, bool fresh, const auto& /*record*/) { merge(count, fresh, 1); }
  static void merge(State& count, bool fresh, State more) { count = fresh ? more : count + more; }
};

/// Only notes that the key occurs.
struct PresenceFold : PlainFold<bool> {
  static void add(State& /*state*/, bool /*fresh*/, const auto& /*record*/) {}
  static void merge(State& /*state*/, bool /*fresh*/, State /*more*/) {}
};

template <class Value, class ValueOf, class Combine>
struct ReduceFold : PlainFold<Value> {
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

}  // namespace millrace::detail
