#include <millrace/allocations.hpp>

#include "sources/scratch.hpp"

namespace sources_test {
using namespace support;

TEST_CASE("reading and writing text allocate nothing once warm") {
  const mr::Config config = each_group();
  const Scratch scratch;
  std::string text;
  while (text.size() < 3'000'000) {
    text += "a line that is too long for the small string optimisation\n";
  }
  const mr::TextFiles files({scratch.write("text", text)}, {.part_bytes = 50'000});
  const auto calls = mr::execute(config, [&](mr::Worker& worker) {
    std::optional<mr::AllocationCounter> counter;
    U64 lines = 0;
    U64 counted = ~U64{0};
    auto flow = worker.dataflow("copy", [&](mr::Scope<>& scope) {
      scope.read_lines(files)
          .inspect([&](std::string_view) {
            if (++lines == 3'000) {
              counter.emplace();
            } else if (lines == 15'000) {
              counted = counter->counts().calls();
            }
          })
          .write_lines("/dev/null");
    });
    flow.wait();
    return counted;
  });
  CHECK(sum(calls) == 0);
}

TEST_CASE("loops and splits and routes and barriers allocate nothing once warm") {
  const mr::Config config = each_group();
  const auto calls = mr::execute(config, [](mr::Worker& worker) {
    mr::Barrier barrier(worker);
    mr::UnorderedInput<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("busy", [&](mr::Scope<>& scope) {
      scope.from(input)
          .route([peers = scope.peers()](U64 n, auto to) { to(n % peers); })
          .delay([](mr::Epoch time, U64 n) { return time + n % 2; })
          .fixed_point([](auto numbers) {
            return numbers.branch([](U64 n) { return n > 0; }).first.map([](U64 n) {
              return n / 2;
            });
          })
          .probe(probe);
    });
    auto capability = input.take_capability();
    const auto run_epochs = [&](int epochs) {
      for (; epochs > 0; --epochs) {
        for (U64 n = 100; n < 200; ++n) {
          input.send(capability, n);
        }
        capability.downgrade(capability.time() + 1);
        worker.run_until(probe, capability.time());
        barrier.wait();
      }
    };
    run_epochs(5);
    const mr::AllocationCounter counter;
    run_epochs(30);
    return counter.counts().calls();
  });
  CHECK(sum(calls) == 0);
}

}  // namespace sources_test
