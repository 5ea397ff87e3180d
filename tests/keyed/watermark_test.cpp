#include "events.hpp"

namespace keyed::watermark_test {
using namespace std::chrono_literals;

TEST_CASE("a watermark sets aside exactly the records that are too far behind on their worker") {
  const mr::Config config = each_group();
  const U64 lateness = GENERATE(0, 12, 100);
  auto events = make_events(6000, 10, 600);
  for (Event& event : events) {
    event.time += event.value % 20;
  }
  // All are sent at time 0.
  const auto build = [&](const Events& input) {
    const auto [on_time, late] = input.watermark(kTime, lateness);
    return on_time.inspect([](U64 time, mr::View<Event> event) { expect(time <= kTime(event)); })
        .by_key(kKey)
        .sliding(50, 50, kTime)
        .reduce(kValue, std::plus{})
        .map([](auto sum) { return text(sum.template get<0>(), sum.template get<2>()); })
        .concat(late.map([](mr::View<Event> event) { return text("late", kTime(event)); }));
  };
  std::vector<U64> greatest(config.workers);
  std::map<Line, U64> sums;
  Lines expected;
  for (std::size_t i = 0; i < events.size(); ++i) {
    const Event& event = events[i];
    U64& own = greatest[i % config.workers];
    own = std::max(own, event.time);
    if (event.time + lateness < own) {
      expected.emplace_back(0, text("late", event.time));
    } else {
      sums[{event.time / 50 * 50 + 49, event.key}] += event.value;
    }
  }
  CHECK(expected.empty() == (lateness == 100));
  for (const auto& [at, sum] : sums) {
    expected.emplace_back(at.first, text(at.second, sum));
  }
  CHECK(run(config, events, build, ~U64{0}) == sorted(expected));
}

TEST_CASE("time follows the slowest watermark while the input stands still") {
  mr::execute(each_group(), [](mr::Worker& worker) {
    mr::Input<Event> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("marks", [&](mr::Scope<>& scope) {
      scope.from(input).watermark(kTime, 10).on_time.probe(probe);
    });
    input.send("key", U64{0}, 100 + 50 * worker.index());
    input.advance_to(1);
    worker.run_until(probe, 90);
    // The others close their inputs, but worker 0 keeps the stream open.
    expect(worker.index() != 0 || !probe.complete(90));
  });
}

TEST_CASE("an idle worker follows the others and its older records are then late") {
  const auto late_counts = mr::execute(each_group_of_several(), [](mr::Worker& worker) {
    U64 late_count = 0;
    mr::Input<Event> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("idle", [&](mr::Scope<>& scope) {
      const auto [on_time, late] = scope.from(input).watermark(kTime, 10, 5ms);
      on_time.probe(probe);
      late.inspect([&](mr::View<Event>) { ++late_count; });
    });
    if (worker.index() == 0) {
      input.send("key", U64{0}, U64{100});
      input.advance_to(1);
    }
    worker.run_until(probe, 90);
    input.send("key", U64{0}, U64{89});
    input.send("key", U64{0}, U64{90});
    flow.wait();
    return late_count;
  });
  CHECK(late_counts == std::vector<U64>(late_counts.size(), 1));
}

}  // namespace keyed::watermark_test
