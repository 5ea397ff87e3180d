#include "events.hpp"

namespace keyed::state_machine_test {

struct Visit {
  U64 records = 0;
  U64 last_time = 0;
};

TEST_CASE("a state machine sees times in order and its timers fire after their records") {
  const auto events = make_events(2000, 60, 300);
  // Sent at time 0 and in reverse, and then put off to their own times.
  const std::vector<Event> reversed(events.rbegin(), events.rend());
  const auto build = [](const Events& input) {
    const auto to_own_time = [](auto& in, auto& out) {
      for (auto& batch : in) {
        for (const auto event : batch) {
          out.at(out.retain(batch, kTime(event))).give(event);
        }
      }
    };
    return input.unary<Event>("OwnTime", to_own_time)
        .by_key(kKey)
        .state_machine<Visit, std::string>(
            [](auto& context, mr::View<Event> event) {
              Visit& visit = context.state();
              expect(context.key() == kKey(event) && context.time() == kTime(event));
              expect(visit.last_time <= context.time());
              visit = {visit.records + 1, context.time()};
              context.set_timer(context.time() + 6);
            },
            [](auto& context) {
              context.give(text(context.key(), context.state().records));
              context.drop();
            });
  };
  std::map<std::string, std::vector<Visit>> visits;
  for (const Event& event : events) {
    auto& own = visits[event.key];
    if (own.empty() || own.back().last_time + 6 < event.time) {
      own.emplace_back();
    }
    own.back() = {own.back().records + 1, event.time};
  }
  Lines expected;
  for (const auto& [key, own] : visits) {
    for (const Visit& visit : own) {
      expected.emplace_back(visit.last_time + 6, text(key, visit.records));
    }
  }
  const mr::Config config = each_group();
  CHECK(run(config, reversed, build, ~U64{0}) == sorted(expected));
  CHECK(run(config, events, build) == sorted(expected));
}

TEST_CASE("timers can be cancelled and repeated and not set in the past") {
  const auto play = [](const std::vector<Event>& events, U64 period) {
    return run(group(1), events, [period](const Events& input) {
      return input.by_key(kKey).state_machine<U64, std::string>(
          [](auto& context, mr::View<Event> event) {
            kValue(event) == 0 ? context.cancel_timer() : context.set_timer(kValue(event));
          },
          [period](auto& context) {
            context.give(context.key());
            if (++context.state() < 3) {
              context.set_timer(context.time() + period);
            }
          });
    });
  };
  CHECK(play({{"a", 5, 0}, {"b", 5, 0}, {"b", 0, 5}}, 2) == Lines{{5, "a"}, {7, "a"}, {9, "a"}});
  CHECK_THROWS_WITH(play({{"a", 3, 4}}, 1), says("for time 3 at time 4"));
  CHECK_THROWS_WITH(play({{"a", 4, 4}}, 0), says("for time 4 at time 4"));
}

TEST_CASE("a timer with no function of its own drops its key") {
  const std::vector<Event> events{{"a", 0, 0}, {"a", 0, 3}, {"a", 0, 7}};
  const Lines lines = run(group(1), events, [](const Events& input) {
    return input.by_key(kKey).state_machine<U64, std::string>([](auto& context, mr::View<Event>) {
      context.give(text(++context.state()));
      context.set_timer(context.time() + 3);
    });
  });
  CHECK(lines == Lines{{0, "1 "}, {3, "2 "}, {7, "1 "}});
}

}  // namespace keyed::state_machine_test
