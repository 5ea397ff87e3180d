// The folds behind `agg::sum` and `agg::mean`.
#pragma once

#include <millrace/operators/keyed/folds.hpp>

#include <chrono>

namespace millrace::detail {

[[noreturn]] void fail_sum_overflows();

/// A sum in 128 bits, so that whether it fits in 64 does not depend on the order of its terms.
struct WideSum {
  __extension__ using Wide = __int128;

  static WideSum of(Wide value) {
    return {static_cast<std::uint64_t>(value), static_cast<std::int64_t>(value >> 64)};
  }
  [[nodiscard]] Wide value() const { return Wide{high} << 64 | low; }
  WideSum operator+(const WideSum& more) const { return of(value() + more.value()); }

  std::uint64_t low;
  std::int64_t high;
};

/// How values of one type are added up.
template <class Value>
struct Summed {
  static_assert(std::is_arithmetic_v<Value>, "sum and mean take numbers or durations");
  using Sum = double;
  using Result = double;
  using Mean = double;
  static Sum term(Value value, Diff times) {
    return static_cast<double>(value) * static_cast<double>(times);
  }
  static double result(Sum sum) { return sum; }
  static double real(Sum sum) { return sum; }
};

template <std::integral Value>
struct Summed<Value> {
  using Sum = WideSum;
  using Result = std::conditional_t<std::is_signed_v<Value>, std::int64_t, std::uint64_t>;
  using Mean = double;
  static Sum term(Value value, Diff times) { return Sum::of(Sum::Wide{value} * times); }
  static Result result(Sum sum) {
    if (static_cast<Result>(sum.low) != sum.value()) [[unlikely]] {
      fail_sum_overflows();
    }
    return static_cast<Result>(sum.low);
  }
  static double real(Sum sum) { return static_cast<double>(sum.value()); }
};

template <class Rep, class Period>
struct Summed<std::chrono::duration<Rep, Period>> : Summed<Rep> {
  using Result = std::chrono::duration<typename Summed<Rep>::Result, Period>;
  using Mean = std::chrono::duration<double, Period>;
  static auto term(std::chrono::duration<Rep, Period> value, Diff times) {
    return Summed<Rep>::term(value.count(), times);
  }
  static Result result(typename Summed<Rep>::Sum sum) { return Result(Summed<Rep>::result(sum)); }
};

template <class T, class ValueOf>
struct SumFold : kit::PlainFold<typename Summed<ResultOf<ValueOf, T>>::Sum> {
  using Terms = Summed<ResultOf<ValueOf, T>>;
  using Sum = typename Terms::Sum;
  using Result = typename Terms::Result;
  // Taking a large floating-point number back would leave its rounding error behind.
  static constexpr bool kInvertible = std::same_as<Sum, WideSum>;
  static constexpr bool kEmptyIsResult = true;

  explicit SumFold(ValueOf of) : value_of(std::move(of)) {}
  void add(Sum& sum, bool fresh, const auto& record) { add_times(sum, fresh, record, 1); }
  void add_times(Sum& sum, bool fresh, const auto& record, Diff times) {
    merge(sum, fresh, Terms::term(value_of(record), times));
  }
  static void merge(Sum& sum, bool fresh, const Sum& more) { sum = fresh ? more : sum + more; }
  static Result result(const Sum& sum) { return Terms::result(sum); }

  ValueOf value_of;
};

template <class Sum>
struct SumAndCount {
  Sum sum;
  Diff count;
};

template <class T, class ValueOf>
struct MeanFold : kit::PlainFold<SumAndCount<typename Summed<ResultOf<ValueOf, T>>::Sum>> {
  using Terms = Summed<ResultOf<ValueOf, T>>;
  using State = SumAndCount<typename Terms::Sum>;
  using Result = typename Terms::Mean;
  static constexpr bool kInvertible = SumFold<T, ValueOf>::kInvertible;

  explicit MeanFold(ValueOf of) : value_of(std::move(of)) {}
  void add(State& state, bool fresh, const auto& record) { add_times(state, fresh, record, 1); }
  void add_times(State& state, bool fresh, const auto& record, Diff times) {
    merge(state, fresh, {Terms::term(value_of(record), times), times});
  }
  static void merge(State& state, bool fresh, const State& more) {
    state = fresh ? more : State{state.sum + more.sum, state.count + more.count};
  }
  static Result result(const State& state) {
    return Result(Terms::real(state.sum) / static_cast<double>(state.count));
  }

  ValueOf value_of;
};

}  // namespace millrace::detail
