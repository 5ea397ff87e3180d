#include "events.hpp"

namespace keyed::window_test {
using namespace std::chrono_literals;

constexpr auto kWindowText = [](const auto& windowed) {
  const auto [key, window, value] = windowed;
  return text(key, window.start, window.end, value);
};

/// Events that are out of order within each run of `step` times.
std::vector<Event> shuffled_within(std::vector<Event> events, U64 step) {
  std::shuffle(events.begin(), events.end(), std::mt19937_64(step));
  std::stable_sort(events.begin(), events.end(), [step](const Event& a, const Event& b) {
    return a.time / step < b.time / step;
  });
  return events;
}

Lines window_sums(const std::vector<Event>& events, U64 size, U64 slide) {
  std::map<Line, U64> sums;
  for (const Event& event : events) {
    for (U64 end = size % slide; end <= event.time + size; end += slide) {
      if (event.time < end) {
        sums[{end, event.key}] += event.value;
      }
    }
  }
  Lines lines;
  for (const auto& [at, sum] : sums) {
    const U64 end = at.first;
    lines.emplace_back(end - 1, text(at.second, end - std::min(end, size), end, sum));
  }
  return sorted(lines);
}

TEST_CASE("tumbling and sliding windows add up the records whose event times they hold") {
  const mr::Config config = each_group();
  const auto shape = GENERATE(table<U64, U64>({{10, 10}, {12, 4}, {10, 6}, {3, 8}}));
  const U64 size = std::get<0>(shape);
  const U64 slide = std::get<1>(shape);
  const auto events = shuffled_within(make_events(1000, 20, 100), 25);
  const auto build = [&](const Events& input) -> mr::Stream<std::string> {
    return input.by_key(kKey)
        .sliding(size, slide, kTime)
        .reduce(kValue, std::plus{})
        .map(kWindowText);
  };
  CHECK(run(config, events, build, 25) == window_sums(events, size, slide));
}

TEST_CASE("sessions end after a gap and are joined by a record that falls between them") {
  const mr::Config config = each_group();
  const U64 gap = GENERATE(1, 7, 20);
  const auto events = make_events(1500, 30, 400);
  const auto build = [&](const Events& input) -> mr::Stream<std::string> {
    return input.by_key(kKey).sessions(gap, kTime).reduce(kValue, std::plus{}).map(kWindowText);
  };
  std::map<std::string, std::vector<std::array<U64, 3>>> sessions;
  for (const Event& event : events) {
    auto& own = sessions[event.key];
    if (own.empty() || own.back()[1] <= event.time) {
      own.push_back({event.time, 0, 0});
    }
    own.back()[1] = event.time + gap;
    own.back()[2] += event.value;
  }
  Lines expected;
  for (const auto& [key, own] : sessions) {
    for (const auto& [start, end, sum] : own) {
      expected.emplace_back(end - 1, text(key, start, end, sum));
    }
  }
  CHECK(run(config, shuffled_within(events, 60), build, 60) == sorted(expected));
}

TEST_CASE("a window is sent as soon as its last time is complete and not before") {
  using Time = std::chrono::milliseconds;
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  std::string seen;
  mr::Input<int, Time> input;
  auto flow = worker.dataflow<Time>("windows", [&](mr::Scope<Time>& scope) {
    const auto keyed = scope.from(input).by_key();
    keyed.tumbling(1s).distinct().inspect([&](std::pair<int, mr::Window<Time>> present) {
      seen += "tumbling " + text(present.first, present.second.end.count());
    });
    keyed.sessions(300ms).count().inspect([&](const mr::Windowed<int, U64, Time>& session) {
      seen += "session " + text(session.window.end.count(), session.value);
    });
  });
  const auto at = [&](Time time) {
    input.advance_to(time);
    for (int i = 0; i < 20; ++i) {
      worker.step();
    }
    return std::exchange(seen, {});
  };
  input.send(7);
  CHECK(at(299ms).empty());
  input.send(7);
  CHECK(at(598ms).empty());
  CHECK(at(599ms) == "session 599 2 ");
  CHECK(at(999ms).empty());
  CHECK(at(1s) == "tumbling 7 1000 ");
}

TEST_CASE("windows before time zero are aligned like the others") {
  const mr::detail::WindowGrid grid(10, 5);
  std::vector<int> lasts;
  grid.for_each_window<int>(-11, [&](int last) { lasts.push_back(last); });
  CHECK(lasts == std::vector{-6, -11});
}

TEST_CASE("windows that cannot work are refused with the cause") {
  const auto error = [](U64 size, U64 slide, U64 event_time) {
    return error_of([&] {
      mr::LocalFabric fabric;
      mr::Worker worker(fabric);
      mr::Input<Event> input;
      auto flow = worker.dataflow("bad", [&](mr::Scope<>& scope) {
        scope.from(input).by_key(kKey).sliding(size, slide, kTime).reduce(kValue, std::plus{});
      });
      input.advance_to(50);
      input.send("key", U64{1}, event_time);
      flow.wait();
    });
  };
  CHECK(error(4096, 1, 50).empty());
  CHECK_THAT(error(0, 1, 50), says("more than zero"));
  CHECK_THAT(error(1, 0, 50), says("more than zero"));
  CHECK_THAT(error(4097, 1, 50), says("more than 4096"));
  CHECK_THAT(error(10, 10, 49), says("event time 49") && says("watermark"));
  CHECK_THAT(error(10, 10, ~U64{0}), says("past the greatest time"));
}

}  // namespace keyed::window_test
