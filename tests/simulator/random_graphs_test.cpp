#include "random_graphs/trial.hpp"
#include "support/catch.hpp"

namespace random_graphs_test {

#if defined(__SANITIZE_THREAD__)
constexpr std::uint64_t kSeeds = 30;  // It is slow to make a fiber, and there is only one thread.
#elif defined(__SANITIZE_ADDRESS__)
constexpr std::uint64_t kSeeds = 150;
#else
constexpr std::uint64_t kSeeds = 2000;
#endif

simulator::Coverage run(std::uint64_t first, std::uint64_t count) {
  simulator::Coverage coverage;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    simulator::run_trial(seed, coverage);
  }
  return coverage;
}

TEST_CASE("random dataflows end and match the reference and no frontier passes a time to come") {
  const simulator::Coverage coverage = run(0, kSeeds);
  INFO(coverage.text());
  CHECK(coverage.nested_loops > kSeeds / 50);
  CHECK(coverage.out_of_credit > kSeeds / 50);
  CHECK(coverage.dry_pool > kSeeds / 50);
  CHECK(coverage.congested > kSeeds / 50);
  CHECK(coverage.tallied > kSeeds / 50);
  CHECK(coverage.sorted > kSeeds / 50);
  CHECK(coverage.keyed > kSeeds / 50);
  CHECK(coverage.windowed > kSeeds / 50);
  CHECK(coverage.watermarked > kSeeds / 50);
  CHECK(coverage.cancelled > kSeeds / 50);
}

TEST_CASE("a seed replays which operator of a random dataflow runs when") {
  const std::uint64_t fingerprint = run(1, 3).fingerprint;
  CHECK(run(4, 3).fingerprint != fingerprint);
  CHECK(run(1, 3).fingerprint == fingerprint);
}

}  // namespace random_graphs_test
