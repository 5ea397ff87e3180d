// Aggregates for `Keyed::summarize`, which computes several at once:
// `sales.by_key<&Sale::shop>().summarize(agg::count(), agg::max(get<&Sale::cents>()))`.
//
// Each function here takes functions of one record. Values are ordered as by `<`, field by field,
// with NaN least.
#pragma once

#include <millrace/operators/keyed/compound_folds.hpp>
#include <millrace/operators/keyed/extreme_folds.hpp>
#include <millrace/operators/keyed/number_folds.hpp>
#include <millrace/operators/keyed/sketch_folds.hpp>

namespace millrace {

/// One thing to compute for each key, from a function of `millrace::agg`.
template <class Make>
class Aggregate {
 public:
  /// @private For the runtime. `make(std::type_identity<T>{})` is its fold for records of type `T`.
  Aggregate(Make make, detail::Where place) : make_(std::move(make)), place_(place) {}

  /// The same over only the records for which `predicate(record)` is true. For a key with none, a
  /// count or a sum is zero and a list is empty. Other results become a `std::optional`.
  template <std::copy_constructible F>
  [[nodiscard]] auto where(F predicate) const {
    auto make = [inner = make_, keeps = std::move(predicate)]<class T>(std::type_identity<T> type) {
      static_assert(detail::RecordFunction<F, T>,
                    "where's function takes one record, as View<T> or auto");
      return detail::FilteredFold(inner(type), keeps);
    };
    return Aggregate<decltype(make)>(std::move(make), place_);
  }

  /// @private For the runtime.
  template <class T>
  [[nodiscard]] auto fold_for() const {
    return make_(std::type_identity<T>{});
  }
  /// @private For the runtime.
  [[nodiscard]] detail::Where place() const { return place_; }

 private:
  Make make_;
  detail::Where place_;
};

namespace detail {

template <class T, class... F>
constexpr void check_aggregate_functions() {
  static_assert((RecordFunction<F, T> && ...),
                "an aggregate's function takes one record, as View<T> or auto; for a field, give "
                "get<&T::a>()");
}

template <template <class...> class Fold, class... F>
auto aggregate_of(Where where, F... functions) {
  return Aggregate(
      [=]<class T>(std::type_identity<T> /*type*/) {
        check_aggregate_functions<T, F...>();
        return Fold<T, F...>(functions...);
      },
      where);
}

template <template <int, class...> class Fold, int Sign, class... F>
auto signed_aggregate(Where where, F... functions) {
  return Aggregate(
      [=]<class T>(std::type_identity<T> /*type*/) {
        check_aggregate_functions<T, F...>();
        return Fold<Sign, T, F...>(functions...);
      },
      where);
}

}  // namespace detail

/// The aggregates.
namespace agg {

/// The number of records, as `std::uint64_t`.
inline auto count(detail::Where where = detail::Where::current()) {
  return Aggregate([](auto /*type*/) { return detail::CountFold{}; }, where);
}

/// The sum of numbers or durations, in 64 bits. One of integers that does not fit is an error.
template <std::copy_constructible F>
auto sum(F value, detail::Where where = detail::Where::current()) {
  return detail::aggregate_of<detail::SumFold>(where, std::move(value));
}

/// Their mean, as a `double` or a duration of that.
template <std::copy_constructible F>
auto mean(F value, detail::Where where = detail::Where::current()) {
  return detail::aggregate_of<detail::MeanFold>(where, std::move(value));
}

/// The least value.
template <std::copy_constructible F>
auto min(F value, detail::Where where = detail::Where::current()) {
  return detail::signed_aggregate<detail::ExtremeFold, -1>(where, std::move(value));
}

/// The greatest value.
template <std::copy_constructible F>
auto max(F value, detail::Where where = detail::Where::current()) {
  return detail::signed_aggregate<detail::ExtremeFold, 1>(where, std::move(value));
}

/// The value of the record with the least `order(record)`, such as its event time. Of several, it
/// is the least value.
template <std::copy_constructible F, std::copy_constructible Order>
auto first(F value, Order order, detail::Where where = detail::Where::current()) {
  return detail::signed_aggregate<detail::EndFold, -1>(where, std::move(value), std::move(order));
}

/// The value of the record with the greatest `order(record)`. Of several, it is the greatest value.
template <std::copy_constructible F, std::copy_constructible Order>
auto last(F value, Order order, detail::Where where = detail::Where::current()) {
  return detail::signed_aggregate<detail::EndFold, 1>(where, std::move(value), std::move(order));
}

/// A sorted `std::vector` of all the records that share the greatest `score(record)`, or of their
/// `value(record)`.
template <std::copy_constructible Score, std::copy_constructible F = std::identity>
auto argmax(Score score, F value = {}, detail::Where where = detail::Where::current()) {
  return detail::signed_aggregate<detail::TiesFold, 1>(where, std::move(score), std::move(value));
}

/// The same for the least.
template <std::copy_constructible Score, std::copy_constructible F = std::identity>
auto argmin(Score score, F value = {}, detail::Where where = detail::Where::current()) {
  return detail::signed_aggregate<detail::TiesFold, -1>(where, std::move(score), std::move(value));
}

/// The number of different values. It keeps each.
template <std::copy_constructible F>
auto count_distinct(F value, detail::Where where = detail::Where::current()) {
  return detail::aggregate_of<detail::DistinctFold>(where, std::move(value));
}

/// The same by HyperLogLog, in at most 16 KiB for a key, with a standard error of 0.81%.
template <std::copy_constructible F>
auto approx_count_distinct(F value, detail::Where where = detail::Where::current()) {
  return detail::aggregate_of<detail::SketchFold>(where, std::move(value));
}

/// A `std::array` with a `double` for each of `ranks`, which are from 0 to 1: the least value that
/// this share of the values is at or below, rounded towards zero by less than `error` times itself.
/// NaN is left out. `error` is from 0.000001 to 0.5.
template <std::copy_constructible F, std::size_t Count>
auto quantiles(F value, const double (&ranks)[Count], double error = 0.01,
               detail::Where where = detail::Where::current()) {
  return Aggregate(
      [=, wanted = std::to_array(ranks)]<class T>(std::type_identity<T> /*type*/) {
        detail::check_aggregate_functions<T, F>();
        return detail::QuantileFold<T, F, Count>(value, wanted, error);
      },
      where);
}

/// The result of a `kit::Fold` of your own.
template <std::copy_constructible F>
auto fold(F own, detail::Where where = detail::Where::current()) {
  return Aggregate(
      [=]<class T>(std::type_identity<T> /*type*/) {
        detail::check_fold<F, T>();
        return own;
      },
      where);
}

}  // namespace agg
}  // namespace millrace
