#include "support/groups.hpp"

#include <map>
#include <numeric>
#include <ranges>
#include <set>
#include <thread>

namespace operators_test {
using namespace support;

struct Word {
  std::string text;
  std::int64_t diff;
};

TEST_CASE("give_all sends arrays and views and other ranges in order", "[operators]") {
  std::vector<U64> expected(10'000);
  std::iota(expected.begin(), expected.end(), 0);
  const auto seen = mr::collect(group(1), [&](mr::Scope<>& scope) {
    return scope.source<U64>("All", [&](mr::Capability<>& capability, auto& output) {
      auto session = output.at(capability);
      session.give_all(std::span(expected).first(5));
      session.give_all(std::vector<U64>());
      session.give_all(std::span(expected).subspan(5, 4995));
      session.give_all(std::views::iota(U64{5'000}, U64{9'998}));
      session.give_all(std::set<U64>{9'998, 9'999});
      capability.drop();
    });
  });
  CHECK(seen == expected);
}

TEST_CASE("words are counted once each and on one worker", "[operators]") {
  const mr::Config config = each_group();
  const auto counts = mr::execute(config, [](mr::Worker& worker) {
    std::map<std::string, std::int64_t> seen;
    mr::Input<std::string> lines;
    mr::Probe<> probe;
    auto flow = worker.dataflow("count", [&](mr::Scope<>& scope) {
      scope.from(lines)
          .flat_map<Word>([](std::string_view line, auto& out) {
            out.give(line.substr(0, 4), 1);
            out.give(line.substr(5), 1);
          })
          .exchange_by([](mr::View<Word> word) { return mr::get<&Word::text>(word); })
          .inspect([&](mr::View<Word> word) {
            const auto [text, diff] = word;
            seen[std::string(text)] += diff;
          })
          .probe(probe);
    });
    for (U64 round = 0; round < 5; ++round) {
      for (int i = 0; i < 2000; ++i) {
        lines.send("flat container");
      }
      lines.advance_to(round + 1);
      worker.run_until(probe, round + 1);
    }
    return seen;
  });
  std::multimap<std::string, std::int64_t> all;
  for (const auto& part : counts) {
    all.insert(part.begin(), part.end());
  }
  const auto each = static_cast<std::int64_t>(10'000 * config.workers);
  CHECK(all == decltype(all){{"container", each}, {"flat", each}});
}

TEST_CASE("maps and filters and fan-out and concat give each record its due", "[operators]") {
  const mr::Config config = each_group();
  std::vector<U64> numbers(30'000);
  std::iota(numbers.begin(), numbers.end(), 0);
  const auto results = mr::execute(config, [&](mr::Worker& worker) {
    std::vector<U64> seen;
    U64 calls = 0;
    mr::Input<U64> input;
    auto flow = worker.dataflow("chain", [&](mr::Scope<>& scope) {
      const auto mapped = scope.from(input)
                              .map([&](U64 n) { return ++calls, n + 1; })
                              .map([](U64 n) { return static_cast<std::uint32_t>(n * 3); })
                              .map([](std::uint32_t n) { return U64{n}; });
      mapped.filter([](U64 n) { return n % 2 == 0; })
          .concat(mapped.map([](U64 n) { return n + 1'000'000; }))
          .exchange([](U64 n) { return n / 2; })
          .inspect([&](U64 n) {
            expect(n / 2 % worker.peers() == worker.index());
            seen.push_back(n);
          });
    });
    if (worker.index() == 0) {
      input.send(numbers[0]);
      input.send_all(std::span(numbers).subspan(1));
    }
    flow.wait();
    expect(calls == (worker.index() == 0 ? numbers.size() : 0));
    return seen;
  });
  std::vector<U64> expected;
  for (const U64 n : numbers) {
    expected.insert(expected.end(), n % 2, (n + 1) * 3);
    expected.push_back((n + 1) * 3 + 1'000'000);
  }
  std::sort(expected.begin(), expected.end());
  CHECK(merged(results) == expected);
}

TEST_CASE("broadcast reaches every worker and gather reaches one", "[operators]") {
  const mr::Config config = each_group();
  const auto sums = mr::execute(config, [](mr::Worker& worker) {
    std::pair<U64, U64> seen;
    mr::Input<U64> input;
    auto flow = worker.dataflow("spread", [&](mr::Scope<>& scope) {
      const auto all = scope.from(input).broadcast().inspect([&](U64 n) { seen.first += n; });
      all.gather(worker.peers() - 1).inspect([&](U64 n) { seen.second += n; });
    });
    for (U64 n = 1; n <= 10'000; ++n) {
      input.send(n);
    }
    flow.wait();
    return seen;
  });
  const U64 total = 50'005'000 * config.workers;
  for (std::size_t i = 0; i < sums.size(); ++i) {
    CHECK(sums[i].first == total);
    CHECK(sums[i].second == (i + 1 == sums.size() ? total * config.workers : 0));
  }
}

TEST_CASE("move-only records travel between threads and are refused by name for processes",
          "[operators]") {
  const auto program = [](mr::Worker& worker) {
    U64 total = 0;
    mr::Input<std::unique_ptr<U64>> input;
    auto flow = worker.dataflow("boxes", [&](mr::Scope<>& scope) {
      scope.from(input)
          .exchange([](const auto& box) { return *box; })
          .filter([](const auto& box) { return *box % 3 != 0; })
          .sink("Take", [&](auto& in) {
            for (auto& batch : in) {
              for (std::size_t i = 0; i < batch.size(); ++i) {
                total += *batch.take(i);
              }
            }
          });
    });
    for (U64 n = 0; n < 9'000; ++n) {
      input.send(std::make_unique<U64>(n));
    }
    flow.wait();
    return total;
  };
  CHECK(sum(mr::execute(group(2), program)) == 2 * 27'000'000);
  CHECK_THROWS_WITH(mr::execute(group(2, 2), program),
                    says("unique_ptr") && says("cannot cross processes"));
}

TEST_CASE("flat_map expands ranges and a view that map returns is copied", "[operators]") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  std::string seen;
  mr::Input<std::string> input;
  auto flow = worker.dataflow("expand", [&](mr::Scope<>& scope) {
    scope.from(input)
        .map([](std::string_view text) { return text.substr(1); })
        .flat_map([](std::string_view text) { return text; })
        .inspect([&](U64 time, char letter) { seen += letter + std::to_string(time); });
  });
  input.send("xab");
  input.send("x");
  input.advance_to(4);
  input.send("xc");
  flow.wait();
  CHECK(seen == "a0b0c4");
}

TEST_CASE("a chain of thousands of inlined operators does not exhaust the stack", "[operators]") {
  const auto seen = mr::execute(group(1), [](mr::Worker& worker) {
    U64 last = 0;
    mr::Input<U64> input;
    auto flow = worker.dataflow("long", [&](mr::Scope<>& scope) {
      auto stream = scope.from(input);
      for (int i = 0; i < 50'000; ++i) {
        stream = stream.map([](U64 n) { return n + 1; });
      }
      stream.inspect([&](U64 n) { last = n; });
    });
    input.send(0);
    flow.wait();
    return last;
  });
  CHECK(seen[0] == 50'000);
}

TEST_CASE("other threads feed an input and move its time", "[operators]") {
  const mr::Config config = each_group();
  const auto totals = mr::execute(config, [](mr::Worker& worker) {
    std::array<U64, 3> by_time{};
    mr::Feeder<U64> feeder;
    std::jthread thread;
    auto flow = worker.dataflow("fed", [&](mr::Scope<>& scope) {
      scope.from(feeder).gather().inspect([&](U64 time, U64 n) { by_time.at(time) += n; });
    });
    thread = std::jthread([own = std::move(feeder)]() mutable {
      for (U64 time = 0; time < 3; own.advance_to(++time)) {
        for (int i = 0; i < 50'000; ++i) {
          own.send(time + 1);
        }
      }
    });
    flow.wait();
    return by_time;
  });
  const U64 each = 50'000 * config.workers;
  CHECK(totals[0] == std::array{each, 2 * each, 3 * each});
}

TEST_CASE("an operator may send to an input of its own dataflow", "[operators]") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  std::vector<U64> seen;
  mr::Input<U64> input;
  auto flow = worker.dataflow("echo", [&](mr::Scope<>& scope) {
    scope.from(input).inspect([&](U64 time, U64 n) {
      seen.push_back(time);
      if (n > 0) {
        input.send(n - 1);
        input.advance_to(input.time() + 1);
      }
    });
  });
  input.send(3);
  worker.run_until([&] { return seen.size() == 4; });
  CHECK(seen == std::vector<U64>{0, 0, 1, 2});
}

}  // namespace operators_test
