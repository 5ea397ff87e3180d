#include "support/groups.hpp"

#include <set>

namespace loops_test {
using namespace support;
using Timed = std::vector<std::pair<mr::Epoch, U64>>;

TEST_CASE("a loop runs until no record goes round and gives what left it") {
  const mr::Config config = each_group();
  struct Walk {
    U64 at;
    U64 steps;
  };
  auto steps = mr::collect(config, [](mr::Scope<>& scope) {
    return scope.range(1, U64{8})
        .map([](U64 n) { return Walk{n, 0}; })
        .iterate([](auto walks) {
          const auto [going, done] = walks.branch([](Walk walk) { return walk.at != 1; });
          const auto next = going.map([](Walk walk) {
            return Walk{walk.at % 2 == 0 ? walk.at / 2 : 3 * walk.at + 1, walk.steps + 1};
          });
          return std::pair(next.exchange([](Walk walk) { return walk.at; }), done);
        })
        .map([](Walk walk) { return walk.steps; });
  });
  std::sort(steps.begin(), steps.end());
  CHECK(steps == std::vector<U64>{0, 1, 2, 5, 7, 8, 16});
}

TEST_CASE("a later epoch is in the loop while an earlier one is still open") {
  const mr::Config config = each_group();
  const auto seen = mr::execute(config, [](mr::Worker& worker) {
    Timed left;
    mr::UnorderedInput<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("countdown", [&](mr::Scope<>& scope) {
      scope.from(input)
          .iterate([](auto numbers) {
            return numbers.filter([](U64 n) { return n > 0; })
                .map([](U64 n) { return n - 1; })
                .exchange(kItself);
          })
          .gather()
          .collect(left)
          .probe(probe);
    });
    auto early = input.take_capability();
    if (worker.index() == 0) {
      input.send(early.delayed(1), 3);
      worker.run_until([&] { return left.size() == 3; });
      expect(!probe.complete(0));
      input.send(early, 2);
    }
    early.drop();
    worker.run_until(probe);
    return left;
  });
  CHECK(merged(seen) == Timed{{0, 0}, {0, 1}, {1, 0}, {1, 1}, {1, 2}});
}

TEST_CASE("a fixed point over a cycle gives each record once for each epoch") {
  const mr::Config config = each_group();
  const auto seen = mr::execute(config, [](mr::Worker& worker) {
    Timed reached;
    mr::Input<U64> starts;
    auto flow = worker.dataflow("orbit", [&](mr::Scope<>& scope) {
      scope.from(starts)
          .fixed_point([](auto numbers) { return numbers.map([](U64 n) { return n * 2 % 101; }); })
          .collect(reached);
    });
    for (U64 epoch = 0; epoch < 4; ++epoch) {
      starts.send(epoch);
      starts.advance_to(epoch + 1);
    }
    flow.wait();
    return reached;
  });
  std::set<std::pair<mr::Epoch, U64>> expected;
  for (U64 epoch = 0; epoch < 4; ++epoch) {
    for (U64 n = epoch; expected.emplace(epoch, n).second;) {
      n = n * 2 % 101;
    }
  }
  CHECK(merged(seen) == Timed(expected.begin(), expected.end()));
}

TEST_CASE("branching on the round bounds a loop that would never end") {
  const auto doubled = mr::collect(group(2), [](mr::Scope<>& scope) {
    return scope.range(1, U64{3}).iterate([](auto numbers) {
      return numbers.map([](U64 n) { return 2 * n; }).branch_when([](mr::Round<> round) {
        return round.inner + 1 < 10;
      });
    });
  });
  CHECK(doubled == std::vector<U64>{1024, 2048});
}

}  // namespace loops_test
