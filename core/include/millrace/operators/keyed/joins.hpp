// Which join two extents make.
#pragma once

#include <millrace/operators/keyed/join.hpp>
#include <millrace/operators/keyed/shared_join.hpp>
#include <millrace/operators/keyed/time_joins.hpp>
#include <millrace/operators/keyed/updating_join.hpp>

namespace millrace::detail {

template <class Extent>
concept SendsUpdates = std::same_as<Extent, Updating> || std::same_as<Extent, Retracting>;

template <class Extent>
concept Timing = std::same_as<Extent, EachTime> || kIs<Extent, ByTime>;

/// Throws unless the two sides of a join have the same windows.
void check_same_windows(const WindowGrid& left, const WindowGrid& right);

template <class Time, class Left, class Right>
void check_same_timing(const Left& /*left*/, const Right& /*right*/) {
  static_assert(Timing<Left> && (Timing<Right> || std::same_as<Right, Retracting>),
                "both sides of an as-of or interval join follow by_key or by_time");
  if constexpr (kIs<Left, ByTime> && kIs<Right, ByTime>) {
    static_assert(
        std::same_as<BoundOf<typename Left::Event, Time>, BoundOf<typename Right::Event, Time>>,
        "both sides of a join must have the same type of event time");
  }
}

template <JoinKind Kind, class Time, class Left, class Right, class Rule>
auto add_any_join(const Left& left, const Right& right, const Name& name, Rule rule) {
  using First = decltype(left.extent);
  using Second = decltype(right.extent);
  if constexpr (std::same_as<Second, SharedTable>) {
    static_assert(std::same_as<First, EachTime>,
                  "a join to a shared table follows by_key directly");
    static_assert(Kind != JoinKind::full, "a full join cannot have a shared side");
    return add_shared_join<Rule, Time>(left, right, name, std::move(rule));
  } else if constexpr (SendsUpdates<First> && SendsUpdates<Second>) {
    static_assert(Hashable<typename Left::record_type> && Hashable<typename Right::record_type>,
                  "an updating join needs records that can be keys: hashed, compared and copied");
    return add_updating_join<Rule, Time>(left, right, name, std::move(rule));
  } else {
    if constexpr (kIs<First, Sliding> && kIs<Second, Sliding>) {
      static_assert(std::same_as<typename First::Bound, typename Second::Bound>,
                    "both sides of a join must have the same type of event time");
      check_same_windows(left.extent.grid, right.extent.grid);
    } else {
      static_assert(std::same_as<First, Second> &&
                        (std::same_as<First, EachTime> || std::same_as<First, Running>),
                    "both sides of a join must be per time, running, updating, or in tumbling or "
                    "sliding windows");
      static_assert(Kind == JoinKind::inner || !std::same_as<First, Running>,
                    "a later match would change this join's result: use updating() on both sides, "
                    "or shared() on the right");
    }
    return add_join<Rule, Time>(left, right, name, std::move(rule));
  }
}

}  // namespace millrace::detail
