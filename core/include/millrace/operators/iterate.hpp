// Loops. Each builds a nested scope that counts rounds, so several outer times can be in one loop
// at once, and one of them is complete outside as soon as its own records have stopped going round.
#pragma once

#include <millrace/operators/generic.hpp>
#include <millrace/operators/keyed/table.hpp>

namespace millrace {

/// The time inside a loop: `outer` is the time around it, and `inner` the round, from 0.
template <Timestamp Time = Epoch>
using Round = Product<Time, std::uint32_t>;

namespace detail {

/// Passes on each record the first time that it comes at an outer time, in whichever round.
template <class T, class Time>
class FirstSight {
 public:
  void operator()(InputPort<T, Round<Time>>& input, OutputPort<T, Round<Time>>& output) {
    for (auto& batch : input) {
      constexpr std::uint32_t kLastRound = std::numeric_limits<std::uint32_t>::max();
      auto& seen = seen_.request(Round<Time>{batch.time().outer, kLastRound});
      auto session = output.at(batch);
      for (const auto& record : batch) {
        if (seen.add(record).fresh) {
          session.give(record);
        }
      }
    }
    seen_.for_each_complete(input, [](auto& /*capability*/) {});
  }

 private:
  Notifications<Round<Time>, Table<T, std::monostate>> seen_;
};

template <class T, class Time>
class LoopOperators {
 public:
  /// Sends records round a loop until none is left. `body` is called once, with the stream of this
  /// stream's records in round 0 and of those that went round in later ones. It returns either
  ///
  /// - a stream of `T`, whose records both go round again and leave the loop, or
  /// - a pair of streams, as from `branch`: the first goes round again, and the second leaves.
  ///
  /// The result is what left, at its outer time. A record is dropped after 2^32 rounds.
  template <class Body>
  auto iterate(Body&& body, Where where = Where::current()) const {
    using Inner = Stream<T, Round<Time>>;
    static_assert(std::invocable<Body&, const Inner&>, "iterate's body takes (auto stream)");
    const Scope<Time> outer = self(this).scope();
    return outer.nested({"Iterate", where}, [&](Scope<Round<Time>>& loop) {
      const auto back = loop.template feedback<T>({{}, 1}, where);
      const Inner records = loop.enter(self(this), where).concat(back.stream(), where);
      const auto result = body(records);
      if constexpr (std::convertible_to<decltype(result), Inner>) {
        back.connect(result);
        return result.leave(outer, where);
      } else {
        static_assert(
            requires { back.connect(result.first); },
            "iterate's body returns a stream of the type that it was given, or a pair whose first "
            "is one");
        back.connect(result.first);
        return result.second.leave(outer, where);
      }
    });
  }

  /// The fixed point of `step`: at each time, this stream's records and all that `step` makes of
  /// them, again and again, each once. `step` maps a stream of `T` to one, as `iterate`'s body
  /// does, and sees each distinct record once. What was seen at a time is freed when that is
  /// complete.
  template <class Step>
  Stream<T, Time> fixed_point(Step&& step, Where where = Where::current()) const {
    static_assert(Hashable<T> && std::semiregular<T>,
                  "fixed_point needs records that can be keys: hashed, compared and copied");
    return iterate(
        [&](const Stream<T, Round<Time>>& found) {
          const auto fresh =
              found.exchange([](Argument<T> record) { return millrace::hash(record); }, where)
                  .template unary<T>({"FirstSight", where}, FirstSight<T, Time>{});
          return std::pair(Stream<T, Round<Time>>(step(fresh)), fresh);
        },
        where);
  }
};

}  // namespace detail
}  // namespace millrace
