// The folds that keep what comes first or last in some order. `Sign` is 1 for the last and -1 for
// the first.
#pragma once

#include <millrace/containers/compare.hpp>
#include <millrace/operators/keyed/folds.hpp>
#include <millrace/support/flat_array.hpp>

namespace millrace::detail {

/// Compares what a view shows with a value. `scratch` serves where their types differ.
template <class Value, class V>
int compare_view(const V& view, const Value& value, Value& scratch) {
  if constexpr (std::same_as<V, Value>) {
    return detail::compare(view, value);
  } else if constexpr (std::same_as<Value, std::string>) {
    return detail::compare<std::string_view>(view, value);
  } else {
    millrace::assign(scratch, view);
    return detail::compare(scratch, value);
  }
}

template <int Sign, class T, class ValueOf>
struct ExtremeFold : kit::PlainFold<ResultOf<ValueOf, T>> {
  using Value = ResultOf<ValueOf, T>;

  explicit ExtremeFold(ValueOf of) : value_of(std::move(of)) {}
  void add(Value& best, bool fresh, const auto& record) { merge(best, fresh, value_of(record)); }
  void add_times(Value& best, bool fresh, const auto& record, Diff /*times*/) {
    add(best, fresh, record);
  }
  void merge(Value& best, bool fresh, const auto& more) {
    if constexpr (std::integral<Value>) {
      best = fresh || (Sign > 0 ? best < more : more < best) ? more : best;
    } else if (fresh || beats(compare_view(more, best, scratch))) {
      millrace::assign(best, more);
    }
  }
  static bool beats(int order) { return Sign > 0 ? order > 0 : order < 0; }

  ValueOf value_of;
  Value scratch{};
};

/// The value of the record that is first or last by `order_of`, and then by that value.
template <int Sign, class T, class ValueOf, class OrderOf>
struct EndFold : kit::PlainFold<std::pair<ResultOf<OrderOf, T>, ResultOf<ValueOf, T>>> {
  using Result = ResultOf<ValueOf, T>;
  using State = std::pair<ResultOf<OrderOf, T>, Result>;

  EndFold(ValueOf value, OrderOf order) : value_of(std::move(value)), order_of(std::move(order)) {}
  void add(State& best, bool fresh, const auto& record) {
    offer(best, fresh, order_of(record), value_of(record));
  }
  void add_times(State& best, bool fresh, const auto& record, Diff /*times*/) {
    add(best, fresh, record);
  }
  void merge(State& best, bool fresh, const auto& more) {
    offer(best, fresh, more.first, more.second);
  }
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a state lives in its table.
  static const Result& result(const State& best) { return best.second; }

  void offer(State& best, bool fresh, const auto& place, const auto& value) {
    int order = fresh ? Sign : compare_view(place, best.first, scratch.first);
    order = order != 0 ? order : compare_view(value, best.second, scratch.second);
    if (Sign > 0 ? order > 0 : order < 0) {
      millrace::assign(best.first, place);
      millrace::assign(best.second, value);
    }
  }

  ValueOf value_of;
  OrderOf order_of;
  State scratch{};
};

/// The values of all records that share the best score, in order.
template <int Sign, class T, class ScoreOf, class ValueOf>
struct TiesFold {
  using Score = ResultOf<ScoreOf, T>;
  using Value = ResultOf<ValueOf, T>;
  struct State {
    [[nodiscard]] std::size_t bytes() const { return values.capacity() * sizeof(Value); }
    void clear() { size = 0; }
    Score score{};
    std::size_t size = 0;
    Array<Value> values;  // Those from the size on keep their memory for later ones.
  };
  using Result = std::vector<Value>;
  using Partial = std::pair<Score, Result>;
  static constexpr bool kEmptyIsResult = true;

  TiesFold(ScoreOf score, ValueOf value) : score_of(std::move(score)), value_of(std::move(value)) {}
  void add(State& state, bool fresh, const auto& record) {
    if (admits(state, fresh, score_of(record))) {
      append(state, value_of(record));
    }
  }
  void merge(State& state, bool fresh, const auto& more) {
    if (admits(state, fresh, more.first)) {
      for (const auto& value : more.second) {
        append(state, value);
      }
    }
  }
  static std::pair<const Score&, std::span<const Value>> partial(const State& state) {
    return {state.score, {state.values.data(), state.size}};
  }
  static std::span<const Value> result(State& state) {
    std::sort(state.values.data(), state.values.data() + state.size,
              [](const Value& a, const Value& b) { return detail::compare(a, b) < 0; });
    return partial(state).second;
  }

  bool admits(State& state, bool fresh, const auto& score) {
    const int order = fresh ? Sign : compare_view(score, state.score, scratch);
    if (Sign > 0 ? order > 0 : order < 0) {
      millrace::assign(state.score, score);
      state.size = 0;
      return true;
    }
    return order == 0;
  }
  static void append(State& state, const auto& value) {
    if (state.size == state.values.size()) {
      state.values.emplace_back();
    }
    millrace::assign(state.values[state.size++], value);
  }

  ScoreOf score_of;
  ValueOf value_of;
  Score scratch{};
};

}  // namespace millrace::detail
