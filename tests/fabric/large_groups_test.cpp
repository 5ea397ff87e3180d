// Groups of many threads and processes.
#include "support/groups.hpp"
#include "support/memory.hpp"

#include <fmt/core.h>

namespace large_groups_test {
using namespace support;

TEST_CASE("hundreds of workers exchange and finish") {
  const std::size_t size = kSanitized ? 48 : 384;
  const auto sums = mr::execute(group(size, GENERATE(1, 24)), [](mr::Worker& worker) {
    U64 total = 0;
    mr::Input<U64> input;
    auto flow = worker.dataflow("all to all", [&](mr::Scope<>& scope) {
      scope.from(input).exchange(kItself).inspect([&](U64 n) { total += n; });
    });
    for (U64 n = 0; n < worker.peers(); ++n) {
      input.send(n);
    }
    flow.wait();
    return total;
  });
  for (std::size_t index = 0; index < size; ++index) {
    REQUIRE(sums[index] == index * size);
  }
}

TEST_CASE("64 idle workers with 100 exchanges hold under 256 MiB") {
  if (kSanitized) {
    return skip("sanitizers multiply the memory of this many workers");
  }
  const auto resident = mr::execute(group(64), [](mr::Worker& worker) {
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("deep", [&](mr::Scope<>& scope) {
      auto stream = scope.from(input);
      for (U64 stage = 0; stage < 100; ++stage) {
        stream = stream.exchange([stage](U64 n) { return mr::hash(n + stage); });
      }
      stream.probe(probe);
    });
    input.send(worker.index());
    input.advance_to(1);
    worker.run_until(probe, 1);
    const std::size_t bytes = resident_bytes();
    input.advance_to(2);  // No one leaves before everyone has measured.
    worker.run_until(probe, 2);
    return bytes;
  });
  const std::size_t most = *std::max_element(resident.begin(), resident.end());
  fmt::print("resident: {} MiB\n", most >> 20);
  CHECK(most < std::size_t{256} << 20);
}

}  // namespace large_groups_test
