#include "support/groups.hpp"

#include <ranges>

namespace shapes_test {
using namespace support;
using Timed = std::vector<std::pair<mr::Epoch, U64>>;

TEST_CASE("a range is shared out in order with nothing lost at the ends of its type") {
  const mr::Config config = each_group();
  const auto between = [&](std::int64_t first, std::int64_t last) {
    return mr::collect(config, [&](mr::Scope<>& scope) { return scope.range(first, last); });
  };
  std::vector<std::int64_t> expected(200'001);
  std::iota(expected.begin(), expected.end(), -7);
  CHECK((between(-7, 199'994) == expected));
  CHECK(between(INT64_MAX - 2, INT64_MAX) == decltype(expected){INT64_MAX - 2, INT64_MAX - 1});
  CHECK(between(5, 4).empty());
}

TEST_CASE("an endless range is paused while its reader takes nothing") {
  const auto made = mr::execute(group(1), [](mr::Worker& worker) {
    U64 count = 0;
    auto flow = worker.dataflow("endless", [&](mr::Scope<>& scope) {
      scope.from_range(std::views::iota(U64{0}))
          .inspect([&](U64 n) { expect(n == count++); })
          .sink("Stuck", [](auto& input) { input.activator().activate(); });
    });
    for (int i = 0; i < 1000; ++i) {
      worker.step();
    }
    flow.cancel();
    return count;
  });
  CHECK(made[0] > 0);
  CHECK(made[0] < 100'000);
}

TEST_CASE("partition deals each record to one part and refuses any other number") {
  const auto dealt = [](std::vector<std::string> words) {
    return mr::collect(group(1), [&](mr::Scope<>& scope) {
      const auto parts =
          scope.from_range(words).partition(3, [](std::string_view word) { return word.size(); });
      return parts[2].concat(parts[0]);
    });
  };
  auto kept = dealt({"ab", "c", "", "de"});
  std::sort(kept.begin(), kept.end());
  CHECK(kept == std::vector<std::string>{"", "ab", "de"});
  CHECK_THAT(error_of([&] { dealt({"abc"}); }), says("chose part 3"));
}

TEST_CASE("delay moves records later and holds the new time open") {
  const mr::Config config = each_group();
  const auto seen = mr::execute(config, [](mr::Worker& worker) {
    Timed timed;
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("delay", [&](mr::Scope<>& scope) {
      scope.from(input)
          .delay([](mr::Epoch time, U64 n) { return time + n % 3; })
          .delay([](mr::Epoch time) { return time + 10; })
          .exchange(kItself)
          .inspect([&](mr::Epoch time, U64) { expect(!probe.complete(time)); })
          .collect(timed)
          .probe(probe);
    });
    for (U64 n = 0; n < 6 && worker.index() == 0; ++n) {
      input.send(n);
    }
    flow.wait();
    return timed;
  });
  CHECK(merged(seen) == Timed{{10, 0}, {10, 3}, {11, 1}, {11, 4}, {12, 2}, {12, 5}});
}

TEST_CASE("delay refuses an earlier time") {
  const std::string error = error_of([] {
    mr::collect(group(1), [](mr::Scope<>& scope) {
      return scope.range(0, U64{1})
          .delay([](mr::Epoch time) { return time + 5; })
          .delay([](mr::Epoch time) { return time - 1; });
    });
  });
  CHECK_THAT(error, says("asked for time 4"));
}

TEST_CASE("an unordered input completes a time only when no capability is at or before it") {
  const mr::Config config = each_group();
  const auto seen = mr::execute(config, [](mr::Worker& worker) {
    std::array<U64, 3> counts{};
    mr::UnorderedInput<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("unordered", [&](mr::Scope<>& scope) {
      scope.from(input)
          .exchange(kItself)
          .inspect([&](mr::Epoch time, U64 n) {
            expect(!probe.complete(time) && n / 10'000 == time);
            ++counts.at(time);
          })
          .probe(probe);
    });
    auto zero = input.take_capability();
    auto one = zero.delayed(1);
    const auto two = zero.delayed(2);
    for (U64 n = 0; n < 10'000; ++n) {
      input.send(n < 9'000 || n % 2 == 0 ? two : one,
                 n < 9'000 || n % 2 == 0 ? 20'000 + n : 10'000);
    }
    input.send(zero, 0);
    zero.drop();
    worker.run_until(probe, 1);
    expect(!probe.complete(1));
    expect(!error_of([&] { input.send(zero, 0); }).empty());
    expect(!error_of([&] { static_cast<void>(input.take_capability()); }).empty());
    input.send(one, 10'000);
    flow.wait();  // With two capabilities still held.
    expect(!one && !two && error_of([&] { input.send(one, 1); }) == "this input is closed");
    return counts;
  });
  std::array<U64, 3> totals{};
  for (const auto& counts : seen) {
    std::transform(counts.begin(), counts.end(), totals.begin(), totals.begin(), std::plus());
  }
  CHECK(totals == std::array<U64, 3>{config.workers, 501 * config.workers, 9'500 * config.workers});
}

}  // namespace shapes_test
