#include "events.hpp"

namespace keyed::top_test {

// Few scores, so that there are many ties.
constexpr auto kScore = [](mr::View<Event> event) { return kValue(event) % 5; };

std::string best_of(std::vector<Event> events, std::size_t k) {
  std::sort(events.begin(), events.end(), [](const Event& a, const Event& b) {
    return std::tuple(b.value % 5, a.key, a.value, a.time) <
           std::tuple(a.value % 5, b.key, b.value, b.time);
  });
  std::string line;
  for (std::size_t i = 0; i < std::min(k, events.size()); ++i) {
    line += text(events[i].key, events[i].value, events[i].time);
  }
  return line;
}

TEST_CASE("top_k by key ranks by score and breaks ties the same way on any number of workers") {
  const mr::Config config = each_group();
  const bool running = GENERATE(false, true);
  const auto events = make_events(500, 8, 12);
  const Lines lines = run(config, events, [&](const Events& input) {
    const auto keyed = input.by_key(kKey);
    return (running ? keyed.running().top_k(4, kScore) : keyed.top_k(4, kScore)).map([](auto top) {
      std::string line;
      for (const auto [key, value, time] : top.second) {
        line += text(key, value, time);
      }
      return line;
    });
  });
  std::map<std::string, std::vector<Event>> so_far;
  std::map<Line, std::vector<Event>> candidates;
  for (const Event& event : events) {
    so_far[event.key].push_back(event);
    auto& own = candidates[{event.time, event.key}];
    own.push_back(event);
    own = running ? so_far[event.key] : own;
  }
  Lines expected;
  for (const auto& [at, own] : candidates) {
    expected.emplace_back(at.first, best_of(own, 4));
  }
  CHECK(lines == sorted(expected));
}

TEST_CASE("top_k of a stream sends the best records in order and ranks NaN last") {
  const auto program = [](std::size_t k) {
    return [k](mr::Worker& worker) {
      std::vector<double> seen;
      mr::Input<double> input;
      auto flow = worker.dataflow("top", [&](mr::Scope<>& scope) {
        scope.from(input).top_k(k, std::identity{}).inspect([&](double x) { seen.push_back(x); });
      });
      for (std::size_t i = worker.index(); i < 1000; i += worker.peers()) {
        input.send(i % 2 == 0 ? std::numeric_limits<double>::quiet_NaN() : double(i * 7 % 1000));
      }
      flow.wait();
      return seen;
    };
  };
  auto results = mr::execute(each_group(), program(3));
  std::erase(results, std::vector<double>{});
  CHECK(results == decltype(results){{999, 997, 995}});
  CHECK_THROWS_WITH(mr::execute(group(1), program(0)), says("from 1 to 1048576"));
}

}  // namespace keyed::top_test
