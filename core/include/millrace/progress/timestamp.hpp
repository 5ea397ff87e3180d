// Logical times, their order, and the summaries that say how a path advances them.
#pragma once

#include <chrono>
#include <compare>
#include <concepts>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <type_traits>

namespace millrace {

/// The time of a dataflow that names no other.
using Epoch = std::uint64_t;

/// Specialise it to use a type of your own as a time. It needs:
///
/// - `Summary`: how a path advances a time. `Summary{}` does not advance it, and all others do.
/// - `static T minimum()`.
/// - `static bool less_equal(T, T)`: the partial order. `T`'s own `<` must be a total order that
///   agrees with it wherever it holds.
/// - `static std::optional<T> results_in(Summary, T)`: nothing if the time would overflow. It must
///   keep the order, and give nothing for all times after one for which it gives nothing.
///
/// It may have `static std::string to_string(T)`, and `static constexpr bool total = true`.
template <class T>
struct TimestampTraits;

/// A logical time: an integer, a `std::chrono::duration`, a `Product` or `Lexicographic` pair of
/// times, or a trivially copyable type of at most 512 bytes with `TimestampTraits`.
template <class T>
concept Timestamp =
    std::is_trivially_copyable_v<T> && std::default_initializable<T> && std::totally_ordered<T> &&
    sizeof(T) <= 512 && requires(const T& time, const typename TimestampTraits<T>::Summary& path) {
      { TimestampTraits<T>::minimum() } -> std::same_as<T>;
      { TimestampTraits<T>::less_equal(time, time) } -> std::same_as<bool>;
      { TimestampTraits<T>::results_in(path, time) } -> std::same_as<std::optional<T>>;
      { path == path } -> std::same_as<bool>;
    };

/// How a path advances a `Time`.
template <Timestamp Time>
using Summary = typename TimestampTraits<Time>::Summary;

/// Whether `a` comes before `b` or is `b`, in the order of times. For a `Product`, `<=` is only an
/// order to sort by.
template <Timestamp Time>
constexpr bool less_equal(const Time& a, const Time& b) {
  return TimestampTraits<Time>::less_equal(a, b);
}

/// The time as messages show it.
template <Timestamp Time>
std::string to_string(const Time& time) {
  if constexpr (requires { TimestampTraits<Time>::to_string(time); }) {
    return TimestampTraits<Time>::to_string(time);
  } else {
    return "(a time with no to_string)";
  }
}

/// A pair of times where one comes before another only if both its parts do: the time in a loop.
template <class Outer, class Inner>
struct Product {
  Outer outer{};  ///< The time around the scope.
  Inner inner{};  ///< The counter within it.
  auto operator<=>(const Product&) const = default;
};

/// A pair of times ordered by `outer`, and then by `inner`.
template <class Outer, class Inner>
struct Lexicographic {
  Outer outer{};  ///< The part that counts first.
  Inner inner{};  ///< The part that breaks ties.
  auto operator<=>(const Lexicographic&) const = default;
};

/// Integers start at their least value.
template <std::integral T>
  requires(!std::same_as<T, bool>)
struct TimestampTraits<T> {
  using Summary = std::make_unsigned_t<T>;
  static constexpr bool total = true;
  static constexpr T minimum() { return std::numeric_limits<T>::min(); }
  static constexpr bool less_equal(T a, T b) { return a <= b; }
  static constexpr std::optional<T> results_in(Summary path, T time) {
    return __builtin_add_overflow(time, path, &time) ? std::nullopt : std::optional(time);
  }
  static std::string to_string(T time) { return std::to_string(time); }
};

/// Durations start at zero.
template <std::integral Rep, class Period>
struct TimestampTraits<std::chrono::duration<Rep, Period>> {
  using Summary = std::chrono::duration<Rep, Period>;
  static constexpr bool total = true;
  static constexpr Summary minimum() { return Summary::zero(); }
  static constexpr bool less_equal(Summary a, Summary b) { return a <= b; }
  static constexpr std::optional<Summary> results_in(Summary path, Summary time) {
    Rep sum{};
    const bool none = path < minimum() || __builtin_add_overflow(time.count(), path.count(), &sum);
    return none ? std::nullopt : std::optional(Summary(sum));
  }
  static std::string to_string(Summary time) { return std::to_string(time.count()); }
};

namespace detail {

template <class Time>
concept TotallyOrderedTime = TimestampTraits<Time>::total;

/// The earliest time that `path` can make of `time` or of any later one.
template <Timestamp Time>
constexpr std::optional<Time> least_result(const Summary<Time>& path, const Time& time) {
  if constexpr (requires { TimestampTraits<Time>::least_result(path, time); }) {
    return TimestampTraits<Time>::least_result(path, time);
  } else {
    return TimestampTraits<Time>::results_in(path, time);
  }
}

template <template <class, class> class Pair, Timestamp Outer, Timestamp Inner>
struct PairTraits {
  using Time = Pair<Outer, Inner>;
  using Summary = Pair<millrace::Summary<Outer>, millrace::Summary<Inner>>;

  static constexpr Time minimum() {
    return {TimestampTraits<Outer>::minimum(), TimestampTraits<Inner>::minimum()};
  }
  static constexpr std::optional<Time> both(std::optional<Outer> outer,
                                            std::optional<Inner> inner) {
    return outer && inner ? std::optional(Time{*outer, *inner}) : std::nullopt;
  }
  static constexpr std::optional<Time> results_in(const Summary& path, const Time& time) {
    return both(TimestampTraits<Outer>::results_in(path.outer, time.outer),
                TimestampTraits<Inner>::results_in(path.inner, time.inner));
  }
  static std::string to_string(const Time& time) {
    return '(' + millrace::to_string(time.outer) + ", " + millrace::to_string(time.inner) + ')';
  }
};

}  // namespace detail

/// A product is partially ordered.
template <Timestamp Outer, Timestamp Inner>
struct TimestampTraits<Product<Outer, Inner>> : detail::PairTraits<Product, Outer, Inner> {
  using Time = Product<Outer, Inner>;
  static constexpr bool less_equal(const Time& a, const Time& b) {
    return millrace::less_equal(a.outer, b.outer) && millrace::less_equal(a.inner, b.inner);
  }
  static constexpr std::optional<Time> least_result(const auto& path, const Time& time) {
    return TimestampTraits::both(detail::least_result(path.outer, time.outer),
                                 detail::least_result(path.inner, time.inner));
  }
};

/// A lexicographic pair is totally ordered if its parts are.
template <Timestamp Outer, Timestamp Inner>
struct TimestampTraits<Lexicographic<Outer, Inner>>
    : detail::PairTraits<Lexicographic, Outer, Inner> {
  using Time = Lexicographic<Outer, Inner>;
  static constexpr bool total =
      detail::TotallyOrderedTime<Outer> && detail::TotallyOrderedTime<Inner>;
  static constexpr bool less_equal(const Time& a, const Time& b) {
    return a.outer == b.outer ? millrace::less_equal(a.inner, b.inner)
                              : millrace::less_equal(a.outer, b.outer);
  }
  // When only the inner part overflows, times with a later outer part still have a path.
  static constexpr std::optional<Time> least_result(const auto& path, const Time& time) {
    const auto outer = detail::least_result(path.outer, time.outer);
    const auto inner = detail::least_result(path.inner, time.inner);
    if constexpr (std::constructible_from<millrace::Summary<Outer>, int> &&
                  !std::is_aggregate_v<millrace::Summary<Outer>>) {
      if (outer && !inner) {
        return TimestampTraits::both(detail::least_result(millrace::Summary<Outer>(1), *outer),
                                     TimestampTraits<Inner>::minimum());
      }
    }
    return TimestampTraits::both(outer, inner.value_or(time.inner));
  }
};

}  // namespace millrace
