#include <millrace/allocations.hpp>

#include "readings/read_rows.hpp"
#include "readings/statistics.hpp"
#include "support/groups.hpp"

namespace kit_test {
using namespace support;
using namespace std::chrono_literals;
using readings::Reading;

TEST_CASE("a source and windowed aggregates made from the kit allocate nothing once warm") {
  constexpr std::int64_t kRows = 1'000'000;
  const std::unique_ptr<std::FILE, decltype([](std::FILE* file) { std::fclose(file); })> file(
      std::tmpfile());
  for (std::int64_t i = 0; i < kRows; ++i) {
    const Reading row{std::chrono::sys_seconds(i / 50 * 1s), static_cast<std::uint32_t>(i % 50), 1};
    std::fwrite(&row, sizeof row, 1, file.get());
  }
  REQUIRE(std::fflush(file.get()) == 0);
  const std::string path = "/dev/fd/" + std::to_string(::fileno(file.get()));

  const auto [calls, results] = mr::execute(group(1), [&](mr::Worker& worker) {
    mr::Probe<> probe;
    U64 seen = 0;
    const auto count = [&](const auto& /*result*/) { ++seen; };
    auto flow = worker.dataflow("kit", [&](mr::Scope<>& scope) {
      const auto rows =
          readings::read_rows<Reading>(scope, path).watermark<&Reading::at>(0s).on_time;
      rows.apply(readings::medians, 10s).inspect(count).probe(probe);
      rows.by_key<&Reading::sensor>()
          .tumbling<&Reading::at>(10s)
          .aggregate("Spread", readings::SpreadFold{})
          .inspect(count)
          .probe(probe);
    });
    worker.run_until(probe, 5'000);
    const mr::AllocationCounter counter;
    worker.run_until(probe, 18'000);
    const U64 steady = counter.counts().calls();
    flow.wait();
    return std::pair(steady, seen);
  })[0];
  CHECK(calls == 0);
  CHECK(results == 2 * kRows / 10);
}

}  // namespace kit_test
