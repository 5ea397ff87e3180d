// The folds that count distinct values and find quantiles. Each state is a function of the set of
// its records, so a result is the same on any number of workers.
#pragma once

#include <millrace/operators/keyed/folds.hpp>
#include <millrace/state/table.hpp>

namespace millrace::detail {

/// How often each value occurs.
template <class Value>
struct Occurrences {
  using Partial = std::vector<std::pair<Value, Diff>>;

  void add(const auto& value, Diff times) {
    const auto found = counts.add(value);
    const Diff before = found.fresh ? 0 : found.value;
    found.value = before + times;
    present += (found.value != 0 ? 1 : 0) - (before != 0 ? 1 : 0);
    if (counts.size() > 2 * present + 64) [[unlikely]] {
      drop_absent();
    }
  }
  void merge(const auto& partial) {
    for (const auto& [value, times] : partial) {
      add(value, times);
    }
  }
  [[nodiscard]] auto partial() const {
    return listed(counts.size(), [this](std::size_t i) {
      return std::pair<decltype(counts.key(i)), Diff>(counts.key(i), counts.value(i));
    });
  }
  [[nodiscard]] std::size_t bytes() const { return counts.bytes(); }
  void clear() {
    counts.clear();
    present = 0;
  }

  [[gnu::noinline]] void drop_absent() {
    kit::Table<Value, Diff> kept;
    for (std::size_t i = 0; i < counts.size(); ++i) {
      if (counts.value(i) != 0) {
        kept[counts.key(i)] = counts.value(i);
      }
    }
    counts = std::move(kept);
  }

  kit::Table<Value, Diff> counts;
  std::size_t present = 0;  // Values whose count is not zero.
};

/// A base for the folds whose state that is.
template <class Value>
struct OccurrenceFold {
  using State = Occurrences<Value>;
  using Partial = typename State::Partial;
  static constexpr bool kInvertible = true;

  static State& begun(State& state, bool fresh) {
    if (fresh) {
      state.clear();
    }
    return state;
  }
  static void merge(State& state, bool fresh, const auto& more) { begun(state, fresh).merge(more); }
  static auto partial(const State& state) { return state.partial(); }
};

template <class T, class ValueOf>
struct DistinctFold : OccurrenceFold<ResultOf<ValueOf, T>> {
  using Result = std::uint64_t;
  static constexpr bool kEmptyIsResult = true;

  explicit DistinctFold(ValueOf of) : value_of(std::move(of)) {}
  void add(auto& state, bool fresh, const auto& record) { add_times(state, fresh, record, 1); }
  void add_times(auto& state, bool fresh, const auto& record, Diff times) {
    this->begun(state, fresh).add(value_of(record), times);
  }
  static Result result(const auto& state) { return state.present; }

  ValueOf value_of;
};

/// Quantiles with a relative error, as in DDSketch. A value's bucket is its own leading bits.
class QuantileBuckets {
 public:
  /// Throws unless each rank is from 0 to 1, and `error` from 10^-6 to 0.5.
  QuantileBuckets(std::span<const double> ranks, double error);

  /// Buckets are in the order of their values.
  [[nodiscard]] std::int64_t bucket_of(double value) const {
    const auto bits = std::bit_cast<std::uint64_t>(value);
    const auto size = static_cast<std::int64_t>(bits << 1 >> (dropped_bits_ + 1));
    return bits >> 63 != 0 ? -size : size;
  }
  /// Replaces each rank by its quantile, or by NaN if there are no values.
  void find(const Occurrences<std::int64_t>& buckets, std::span<double> ranks);

 private:
  int dropped_bits_;
  Vec<std::pair<std::int64_t, Diff>> sorted_;
};

template <class T, class ValueOf, std::size_t Count>
struct QuantileFold : OccurrenceFold<std::int64_t> {
  static_assert(std::is_arithmetic_v<ResultOf<ValueOf, T>>, "quantiles takes numbers");
  using Result = std::array<double, Count>;

  QuantileFold(ValueOf of, const Result& wanted, double error)
      : value_of(std::move(of)), ranks(wanted), buckets(wanted, error) {}
  void add(State& state, bool fresh, const auto& record) { add_times(state, fresh, record, 1); }
  void add_times(State& state, bool fresh, const auto& record, Diff times) {
    begun(state, fresh);
    if (const auto value = static_cast<double>(value_of(record)); !is_nan(value)) {
      state.add(buckets.bucket_of(value), times);
    }
  }
  Result result(const State& state) {
    Result quantiles = ranks;
    buckets.find(state, quantiles);
    return quantiles;
  }

  ValueOf value_of;
  Result ranks;
  QuantileBuckets buckets;
};

/// HyperLogLog with 16,384 registers. While few are in use, only those are kept.
class DistinctSketch {
 public:
  void add(std::uint64_t hash);
  void merge(std::span<const std::uint32_t> other);
  [[nodiscard]] std::uint64_t estimate() const;
  /// Either four registers in each word, or a sorted list of a register's number and its value.
  [[nodiscard]] std::span<const std::uint32_t> words() const { return words_; }
  [[nodiscard]] std::size_t bytes() const { return 4 * words_.capacity(); }
  void clear() { words_.clear(); }

 private:
  void raise(std::uint32_t number, std::uint8_t value);

  Vec<std::uint32_t> words_;
};

template <class T, class ValueOf>
struct SketchFold {
  using State = DistinctSketch;
  using Partial = std::vector<std::uint32_t>;
  using Result = std::uint64_t;
  static constexpr bool kEmptyIsResult = true;

  explicit SketchFold(ValueOf of) : value_of(std::move(of)) {}
  void add(State& state, bool fresh, const auto& record) {
    merge(state, fresh, {});
    state.add(millrace::hash(value_of(record)));
  }
  void add_times(State& state, bool fresh, const auto& record, Diff /*times*/) {
    add(state, fresh, record);
  }
  static void merge(State& state, bool fresh, std::span<const std::uint32_t> more) {
    if (fresh) {
      state.clear();
    }
    if (!more.empty()) {
      state.merge(more);
    }
  }
  static std::span<const std::uint32_t> partial(const State& state) { return state.words(); }
  static Result result(const State& state) { return state.estimate(); }

  ValueOf value_of;
};

}  // namespace millrace::detail
