// Joins and windows that take records in order of event time.
#include "keyed/events.hpp"

namespace keyed::by_time_test {

constexpr auto kBoth = [](mr::View<Event> left, const std::optional<mr::View<Event>>& right) {
  return text(kTime(left), kValue(left), right ? text(kTime(*right), kValue(*right)) : "-");
};

auto side(const Events& input, U64 parity) {
  return input.filter([parity](mr::View<Event> event) { return kValue(event) % 2 == parity; })
      .by_key(kKey);
}

std::vector<std::string> texts(const Lines& lines) {
  std::vector<std::string> all;
  for (const auto& [time, line] : lines) {
    all.push_back(line);
  }
  std::ranges::sort(all);
  return all;
}

std::string match_text(const Event& left, const Event* right) {
  return text(left.time, left.value, right != nullptr ? text(right->time, right->value) : "-");
}

TEST_CASE("an interval join matches records whose times are within its bounds") {
  const auto events = make_events(600, 10, 100);
  const auto bounds =
      GENERATE(std::pair(-5, 3), std::pair(2, 9), std::pair(-9, -2), std::pair(0, 0));
  const auto build = [bounds](const Events& input) {
    return side(input, 0).by_time(kTime).interval_join(side(input, 1).by_time(kTime), bounds.first,
                                                       bounds.second, kBoth);
  };
  Lines expected;
  for (const Event& left : events) {
    for (const Event& right : events) {
      const auto gap = static_cast<int>(right.time - left.time);
      if (left.value % 2 == 0 && right.value % 2 == 1 && left.key == right.key &&
          gap >= bounds.first && gap <= bounds.second) {
        expected.emplace_back(0, match_text(left, &right));
      }
    }
  }
  CHECK(texts(run(group(1), events, build)) == texts(expected));
  CHECK(texts(run(group(2), events, build, 1000)) == texts(expected));
  const Lines lines = run(group(3, 2), events, build, 7);
  CHECK(texts(lines) == texts(expected));
  CHECK(std::ranges::all_of(
      lines, [](const Line& line) { return line.first <= std::stoull(line.second); }));
}

Lines latest_by_hand(const std::vector<Event>& events, U64 tolerance) {
  Lines expected;
  for (const Event& left : events) {
    const Event* best = nullptr;
    for (const Event& right : events) {
      if (right.value % 2 == 1 && left.key == right.key && right.time <= left.time &&
          left.time - right.time <= tolerance &&
          (best == nullptr ||
           std::pair(right.time, right.value) > std::pair(best->time, best->value))) {
        best = &right;
      }
    }
    if (left.value % 2 == 0) {
      expected.emplace_back(left.time, match_text(left, best));
    }
  }
  return sorted(expected);
}

TEST_CASE("an as-of join takes the latest record within its tolerance") {
  const auto events = make_events(800, 15, 120);
  const U64 tolerance = GENERATE(0, 4, 1000);
  const auto build = [tolerance](const Events& input) {
    return side(input, 0).by_time(kTime).left_asof_join(side(input, 1).by_time(kTime), kBoth,
                                                        tolerance);
  };
  const auto expected = texts(latest_by_hand(events, tolerance));
  CHECK(texts(run(group(1), events, build)) == expected);
  CHECK(texts(run(group(3, 2), events, build, 9)) == expected);
  CHECK(texts(run(group(64), events, build, 1000)) == expected);
}

TEST_CASE("a record joins the latest value that a table of updates has at its time") {
  const auto events = make_events(800, 15, 120);
  const Lines lines = run(each_group(), events, [](const Events& input) {
    const auto table = side(input, 1).updating().keep_last(kTime);
    return side(input, 0).left_asof_join(table.updates_by_key(kKey), kBoth);
  });
  CHECK(lines == latest_by_hand(events, 1000));
}

TEST_CASE("joins by time free their records as the frontier moves") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  mr::Input<Event> input;
  auto flow = worker.dataflow("frees", [&](mr::Scope<>& scope) {
    const Events events = scope.from(input);
    const auto left = side(events, 0).by_time(kTime);
    left.interval_join(side(events, 1).by_time(kTime), -5, 5, kBoth);
    left.left_asof_join(side(events, 1).by_time(kTime), kBoth, U64{5});
  });
  const auto kept = [&] {
    for (int step = 0; step < 5; ++step) {
      worker.step();
    }
    std::pair<std::size_t, std::size_t> all;
    for (const auto& state : worker.states()) {
      all = {all.first + state.entries, all.second + state.bytes};
    }
    return all;
  };
  for (U64 time = 0; time < 5000; input.advance_to(++time)) {
    input.send(key_named(time / 2), time, time);
    worker.step();
  }
  CHECK(kept().first < 40);
  CHECK(kept().second < 64 << 10);
  input.advance_to(6000);
  CHECK(kept().first == 0);
}

TEST_CASE("windows by count cover each key's records in order of time") {
  const auto events = make_events(500, 9, 60);
  const auto shape = GENERATE(std::pair<U64, U64>(5, 5), std::pair<U64, U64>(11, 1),
                              std::pair<U64, U64>(7, 3), std::pair<U64, U64>(2, 5));
  const auto [size, slide] = shape;
  const auto build = [shape](const Events& input) {
    return input.by_key(kKey)
        .by_time(kTime)
        .count_windows(shape.first, shape.second)
        .reduce(kValue, std::plus{})
        .map([](const auto& sum) {
          const auto [key, window, value] = sum;
          return text(key, window.start, window.end, value);
        });
  };
  std::map<std::string, std::vector<std::pair<U64, U64>>> by_key;
  for (const Event& event : events) {
    by_key[event.key].emplace_back(event.time, event.value);
  }
  Lines expected;
  for (auto& [key, own] : by_key) {
    std::ranges::sort(own);
    for (U64 end = slide; end < own.size() + slide; end += slide) {
      const U64 start = end - std::min(end, size);
      U64 total = 0;
      for (U64 i = start; i < std::min<U64>(end, own.size()); ++i) {
        total += own[i].second;
      }
      if (start < own.size()) {
        expected.emplace_back(0, text(key, start, std::min<U64>(end, own.size()), total));
      }
    }
  }
  for (const mr::Config& config : {group(1), group(3, 2), group(64)}) {
    CHECK(texts(run(config, events, build, 8)) == texts(expected));
  }
}

TEST_CASE("an offset moves windows") {
  const auto events = make_events(300, 3, 60);
  const int offset = GENERATE(3, -7, 13);
  const Lines lines = run(group(2), events, [offset](const Events& input) {
    return input.by_key(kKey)
        .tumbling(10, kTime)
        .offset(offset)
        .reduce(kValue, std::plus{})
        .map([](const auto& sum) {
          const auto [key, window, value] = sum;
          return text(key, window.start, value);
        });
  });
  std::map<std::pair<U64, std::string>, U64> sums;
  for (const Event& event : events) {
    sums[{(event.time + 7) / 10 * 10 + 2, event.key}] += event.value;
  }
  Lines expected;
  for (const auto& [place, total] : sums) {
    expected.emplace_back(place.first,
                          text(place.second, std::max<U64>(place.first, 9) - 9, total));
  }
  CHECK(lines == sorted(expected));
}

TEST_CASE("windows of processing time close by the clock while the input is open") {
  const auto now = [] {
    return static_cast<U64>(std::chrono::system_clock::now().time_since_epoch() /
                            std::chrono::milliseconds(1));
  };
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  mr::Input<U64> input;
  std::vector<mr::Windowed<U64, U64>> counts;
  auto flow = worker.dataflow("clock", [&](mr::Scope<>& scope) {
    scope.from(input)
        .processing_time(std::chrono::milliseconds(5))
        .by_key()
        .tumbling(20)
        .count()
        .collect(counts);
  });
  const U64 before = now();
  input.send(U64{7});
  worker.run_until([&] { return !counts.empty(); });
  CHECK(counts[0].value == 1);
  CHECK(counts[0].window.end + 1 >= before);
  CHECK(counts[0].window.end <= now() + 1);
}

}  // namespace keyed::by_time_test
