// What keeps the cost of many open times low: each against the plain way, and then as counts.
#include <millrace/dataflow/dataflow.hpp>
#include <millrace/progress/withheld.hpp>
#include <millrace/simulate.hpp>

#include "support/groups.hpp"

#include <random>

namespace many_times_test {
using namespace support;
using namespace millrace::detail;
using Pair = mr::Product<U64, std::uint32_t>;

TEST_CASE("equal pairs are encoded alike whatever lies in their padding") {
  Pair dirty;
  std::memset(static_cast<void*>(&dirty), 0xFF, sizeof(dirty));
  dirty.outer = 3;
  dirty.inner = 4;
  CHECK(encode(dirty) == std::array<Word, 2>{3, 4});
}

TEST_CASE("withholding later times moves no frontier") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    const TimeDomain& domain = seed % 2 == 0 ? kDomain<U64> : kDomain<Pair>;
    std::array<Tracker, 2> trackers;
    for (Tracker& tracker : trackers) {
      tracker.add_location(domain, 0);
      tracker.seal();
    }
    Withheld withheld;
    std::vector<std::array<Word, 2>> held;
    std::array<std::size_t, 2> words{};
    for (int round = 0; round < 100; ++round) {
      std::vector<Word> changes;
      for (int i = 0; i < 10; ++i) {
        const bool adds = held.empty() || random() % 100 > static_cast<unsigned>(round);
        if (adds) {
          held.push_back({random() % 1000, random() % 5});
        } else {
          std::swap(held[random() % held.size()], held.back());
        }
        // A harvest has no order: this one has the newest change first.
        changes.insert(changes.begin(), held.back().begin(), held.back().begin() + domain.words);
        changes.insert(changes.begin(), static_cast<Word>(adds ? 1 : -1) << 32);
        held.resize(held.size() - (adds ? 0 : 1));
      }
      const std::array<std::span<const Word>, 2> published{
          changes, round < 3
                       ? changes
                       : withheld.filter(changes, trackers[1], [](Location) { return true; })};
      for (const int i : {0, 1}) {
        trackers[i].apply(published[i]);
        trackers[i].propagate([](std::uint32_t) {});
        words[i] += published[i].size();
      }
      REQUIRE(trackers[0].frontier(0).same_as(domain, trackers[1].frontier(0).words()));
      REQUIRE(trackers[1].empty() == held.empty());
    }
    CHECK(4 * words[1] < words[0]);
  }
}

/// Stands for an input, and counts how often it is asked.
struct Asked {
  [[nodiscard]] bool complete(const Pair& time) const {
    return ++questions, frontier.complete(time);
  }
  [[nodiscard]] static bool throttled() { return false; }
  mr::Antichain<Pair> frontier;
  mutable std::size_t questions = 0;
};

TEST_CASE("notifications come in order and look at few of thousands of open epochs") {
  constexpr U64 kEpochs = 3000;
  mr::Notifications<Pair> waiting;
  for (U64 epoch = 0; epoch < kEpochs; ++epoch) {
    waiting.request(Pair{epoch, 0});
    waiting.request(Pair{epoch, 2});
  }
  Asked input;
  std::vector<Pair> got;
  std::vector<Pair> expected;
  for (U64 epoch = 0; epoch < kEpochs; ++epoch) {
    input.frontier.clear();
    input.frontier.insert({epoch + 1, 0});
    waiting.for_each_complete(input, [&](const mr::Capability<Pair>& capability) {
      got.push_back(capability.time());
      if (capability.time().inner == 0) {
        waiting.request(Pair{epoch, 1});
      }
    });
    expected.insert(expected.end(), {{epoch, 0}, {epoch, 1}, {epoch, 2}});
  }
  CHECK((got == expected));
  CHECK(input.questions < 20 * kEpochs);
}

TEST_CASE("a worker's open times reach no other worker's tracker") {
  static constexpr U64 kTimes = 4000;
  const mr::Simulation simulation{.seed = GENERATE(range<U64>(0, 4)), .workers = 3};
  const auto results = mr::simulate(simulation, [&](mr::Worker& worker) {
    std::pair<U64, std::size_t> result;
    auto flow = worker.dataflow("windows", [&](mr::Scope<>& scope) {
      const Tracker& tracker = Access::core(scope).flow->tracker();
      scope.range(U64{0}, kTimes)
          .by_key([](U64 n) { return n % 7; })
          .tumbling(1, [](U64 n) { return n * 37 % kTimes; })
          .count()
          .inspect([&result, &tracker](const auto& window) {
            result.first += window.value;
            std::size_t counts = 0;
            for (Location at = 0; at < tracker.size(); ++at) {
              tracker.counts(at).for_each(tracker.domain(at),
                                          [&](const Word*, auto) { return ++counts != 0; });
            }
            result.second = std::max(result.second, counts);
          });
    });
    flow.wait();
    return result;
  });
  CHECK(results[0].first + results[1].first + results[2].first == kTimes);
  for (const auto& [records, most_counts] : results) {
    CHECK(most_counts < kTimes / 10);
  }
}

TEST_CASE("delay gathers the records of a time from several batches and keeps their order") {
  constexpr U64 kRecords = 200'000;
  static constexpr U64 kTimes = 1000;
  const auto batches = mr::execute(group(1), [&](mr::Worker& worker) {
    std::vector<U64> next(kTimes);
    std::iota(next.begin(), next.end(), 0);
    U64 count = 0;
    auto flow = worker.dataflow("delay", [&](mr::Scope<>& scope) {
      scope.range(U64{0}, kRecords)
          .delay([](U64, U64 n) { return n % kTimes; })
          .inspect_batch([&](U64 time, std::span<const U64> all) {
            ++count;
            for (const U64 n : all) {
              expect(std::exchange(next[time], n + kTimes) == n);
            }
          });
    });
    flow.wait();
    expect(next[0] == kRecords);
    return count;
  });
  CHECK(kRecords / batches[0] >= 12);
}

}  // namespace many_times_test
