#include <millrace/simulate.hpp>

#include "support/conformance.hpp"
#include "support/groups.hpp"

namespace conformance_test {

TEST_CASE("the local fabric conforms") {
  for (const auto& check : conformance::kChecks) {
    INFO(check.name);
    mr::LocalFabric fabric;
    CHECK_NOTHROW(check.run(fabric));
  }
}

TEST_CASE("the shared-memory fabric conforms") {
  const mr::Config config = support::each_group();
  for (const auto& check : conformance::kChecks) {
    INFO(check.name);
    CHECK_NOTHROW(mr::execute(config, check.run));
  }
}

TEST_CASE("the shared-memory fabric conforms with shared rings and dry pools") {
  const int workers = GENERATE(take(support::kSanitized ? 1 : 3, values({9, 6, 18})));
  mr::Config config = support::group(workers, GENERATE(1, 3));
  config.memory_bytes = 64 << 10;
  config.spin = {};
  for (const auto& check : conformance::kChecks) {
    INFO(check.name);
    CHECK_NOTHROW(mr::execute(config, check.run));
  }
}

TEST_CASE("the simulated fabric conforms") {
  const auto seed = GENERATE(range<std::uint64_t>(0, support::kSanitized ? 3 : 12));
  const mr::Simulation simulation{
      .seed = seed, .workers = 1 + seed % 3, .as_processes = seed % 2 == 0};
  for (const auto& check : conformance::kChecks) {
    INFO(check.name);
    CHECK_NOTHROW(mr::simulate(simulation, check.run));
  }
}

}  // namespace conformance_test
