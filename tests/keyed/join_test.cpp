#include "events.hpp"

namespace keyed::join_test {

constexpr auto kBoth = [](mr::View<Event> left, mr::View<Event> right) {
  return text(kKey(left), kValue(left), kValue(right));
};

/// Events with even values are on the left, and odd ones on the right.
auto side(const Events& input, U64 parity) {
  return input.filter([parity](mr::View<Event> event) { return kValue(event) % 2 == parity; })
      .by_key(kKey);
}

/// `times` gives the times at which a match of events at two times is sent.
Lines matches(const std::vector<Event>& events, mr::FunctionRef<std::vector<U64>(U64, U64)> times) {
  Lines lines;
  for (const Event& left : events) {
    for (const Event& right : events) {
      if (left.value % 2 == 0 && right.value % 2 == 1 && left.key == right.key) {
        for (const U64 time : times(left.time, right.time)) {
          lines.emplace_back(time, text(left.key, left.value, right.value));
        }
      }
    }
  }
  return sorted(lines);
}

TEST_CASE("a join matches records of the same time") {
  const auto events = make_events(600, 12, 12);
  const Lines lines = run(each_group(), events, [](const Events& input) {
    return side(input, 0).join(side(input, 1), kBoth);
  });
  CHECK(lines == matches(events, [](U64 a, U64 b) { return std::vector<U64>(a == b, a); }));
}

TEST_CASE("a running join sends each match once at the later of its times") {
  const auto events = make_events(600, 40, 30);
  const Lines lines = run(each_group(), events, [](const Events& input) {
    return side(input, 0).running().join(side(input, 1).running(), kBoth);
  });
  CHECK(lines == matches(events, [](U64 a, U64 b) { return std::vector{std::max(a, b)}; }));
}

TEST_CASE("a windowed join sends a match for each window that its records share") {
  const auto events = make_events(600, 25, 80);
  const auto build = [](U64 other_slide) {
    return [other_slide](const Events& input) {
      return side(input, 0)
          .sliding(12, 4, kTime)
          .join(side(input, 1).sliding(12, other_slide, kTime), kBoth);
    };
  };
  const Lines expected = matches(events, [](U64 a, U64 b) {
    std::vector<U64> times;
    for (U64 end = std::max(a, b) / 4 * 4 + 4; end <= std::min(a, b) + 12; end += 4) {
      times.push_back(end - 1);
    }
    return times;
  });
  CHECK(run(each_group(), events, build(4), 10) == expected);
  CHECK_THROWS_WITH(run(group(1), events, build(6)), says("the same windows"));
}

TEST_CASE("a running join frees one side once the other has ended") {
  using Box = std::shared_ptr<U64>;
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  const Box box = std::make_shared<U64>(7);
  U64 matched = 0;
  mr::Input<Box> stream;
  mr::Input<Box> table;
  mr::Probe<> probe;
  auto flow = worker.dataflow("look up", [&](mr::Scope<>& scope) {
    const auto key = [](const Box& record) { return *record; };
    scope.from(stream)
        .by_key(key)
        .running()
        .join(scope.from(table).by_key(key).running(), [](const Box&, const Box&) { return 1; })
        .inspect([&](int) { ++matched; })
        .probe(probe);
  });
  table.send(std::make_shared<U64>(7));
  table.advance_to(10);
  for (U64 time = 1; time <= 6; ++time) {
    if (time == 4) {
      CHECK(box.use_count() == 4);
      table.close();
    }
    stream.send(box);
    stream.advance_to(time);
    worker.run_until(probe, time);
  }
  CHECK(matched == 6);
  CHECK(box.use_count() == 1);
}

}  // namespace keyed::join_test
