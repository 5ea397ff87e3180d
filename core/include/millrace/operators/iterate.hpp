// Loops. Each builds a nested scope that counts rounds, so several outer times can be in one loop
// at once, and one of them is complete outside as soon as its own records have stopped going round.
#pragma once

#include <millrace/operators/exchange.hpp>
#include <millrace/operators/generic.hpp>
#include <millrace/state/table.hpp>

namespace millrace {

/// The time inside a loop: `outer` is the time around it, and `inner` the round, from 0.
template <Timestamp Time = Epoch>
using Round = Product<Time, std::uint32_t>;

namespace detail {

/// Passes on each record the first time that it comes at an outer time, in whichever round.
template <class T, class Time>
Stream<T, Round<Time>> add_first_sight(const Stream<T, Round<Time>>& stream, Where where) {
  using Seen = Notifications<Round<Time>, kit::Table<T, std::monostate>>;
  OperatorBuilder<Round<Time>> builder(stream.scope(), {"FirstSight", where});
  auto& input = builder.input(stream);
  auto output = builder.template output<T>();
  builder.own().reach = Reach::one_time;
  auto& seen = builder.template state_by_key<Seen>("seen");
  builder.build([&input, &port = output.port, &seen] {
    for (auto& batch : input) {
      constexpr std::uint32_t kLastRound = std::numeric_limits<std::uint32_t>::max();
      auto& table = seen.request(Round<Time>{batch.time().outer, kLastRound});
      auto session = port.at(batch);
      for (const auto& record : batch) {
        if (table.add(record).fresh) {
          session.give(record);
        }
      }
    }
    seen.for_each_complete(input, [](auto& /*capability*/) {});
  });
  return output.stream;
}

template <class T, class Time, class Body>
auto add_loop(const Stream<T, Time>& stream, Body& body, Where where) {
  using Inner = Stream<T, Round<Time>>;
  static_assert(std::invocable<Body&, const Inner&>, "iterate's body takes (auto stream)");
  const Scope<Time> outer = stream.scope();
  return outer.nested({"Iterate", where}, [&](Scope<Round<Time>>& loop) {
    const auto back = loop.template feedback<T>({{}, 1}, where);
    const Inner records = loop.enter(stream, where).concat(back.stream(), where);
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

template <class T, class Time, class Step>
Stream<T, Time> add_fixed_point(const Stream<T, Time>& stream, Step& step, Where where) {
  static_assert(Hashable<T> && std::semiregular<T>,
                "fixed_point needs records that can be keys: hashed, compared and copied");
  return stream.iterate(
      [&](const Stream<T, Round<Time>>& found) {
        const auto fresh = add_first_sight(exchange_by_key(found, std::identity{}, where), where);
        return std::pair(Stream<T, Round<Time>>(step(fresh)), fresh);
      },
      where);
}

}  // namespace detail
}  // namespace millrace
