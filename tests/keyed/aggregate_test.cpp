#include "events.hpp"

namespace keyed::aggregate_test {

/// What adding up `amount` by key should give, for each time or running.
Lines sums(const std::vector<Event>& events, bool running, U64 (*amount)(const Event&)) {
  std::map<std::string, U64> totals;
  std::map<Line, U64> latest;
  for (const Event& event : events) {
    U64& sum = latest[{event.time, event.key}];
    sum = running ? totals[event.key] += amount(event) : sum + amount(event);
  }
  Lines lines;
  for (const auto& [at, sum] : latest) {
    lines.emplace_back(at.first, text(at.second, sum));
  }
  return sorted(lines);
}

TEST_CASE("count gives each key once for each time or its running total") {
  const mr::Config config = each_group();
  const bool running = GENERATE(false, true);
  const auto events = make_events(3000, 200, 30);
  const Lines lines = run(config, events, [&](const Events& input) {
    const auto keyed = input.by_key<&Event::key>();
    return (running ? keyed.running().count() : keyed.count()).map(kPairText);
  });
  CHECK(lines == sums(events, running, [](const Event&) { return U64{1}; }));
}

TEST_CASE("reduce combines the values of each time or of all so far") {
  const mr::Config config = each_group();
  const bool running = GENERATE(false, true);
  const auto events = make_events(3000, 200, 30);
  const Lines lines = run(config, events, [&](const Events& input) {
    const auto keyed = input.by_key(kKey);
    return (running ? keyed.running().reduce(kValue, std::plus{})
                    : keyed.reduce(kValue, std::plus{}))
        .map(kPairText);
  });
  CHECK(lines == sums(events, running, [](const Event& event) { return event.value; }));
}

TEST_CASE("reduce takes compound keys and values that own memory") {
  const auto events = make_events(2000, 40, 10);
  const Lines lines = run(each_group(), events, [](const Events& input) {
    return input
        .by_key([](mr::View<Event> event) {
          return std::pair(kKey(event).substr(0, 3), kValue(event) % 3);
        })
        .reduce(kKey,
                [](std::string& most, const std::string& more) { most = std::max(most, more); })
        .map([](auto pair) { return text(pair.first.first, pair.first.second, pair.second); });
  });
  std::map<Line, std::string> greatest;
  for (const Event& event : events) {
    std::string& most = greatest[{event.time, text(event.key.substr(0, 3), event.value % 3)}];
    most = std::max(most, event.key);
  }
  Lines expected;
  for (const auto& [at, most] : greatest) {
    expected.emplace_back(at.first, at.second + text(most));
  }
  CHECK(lines == sorted(expected));
}

TEST_CASE("distinct gives a key once for each time or once ever") {
  const mr::Config config = each_group();
  const bool running = GENERATE(false, true);
  const auto events = make_events(2000, 300, 30);
  const Lines lines = run(config, events, [&](const Events& input) -> mr::Stream<std::string> {
    const auto keyed = input.by_key<&Event::key>();
    return running ? keyed.running().distinct() : keyed.distinct();
  });
  std::set<Line> seen;
  Lines expected;
  for (const Event& event : events) {
    if (seen.emplace(running ? 0 : event.time, event.key).second) {
      expected.emplace_back(event.time, event.key);
    }
  }
  CHECK(lines == sorted(expected));
}

}  // namespace keyed::aggregate_test
