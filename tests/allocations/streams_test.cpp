#include <millrace/allocations.hpp>

#include "../streams/sandbox.hpp"

namespace stream_tests::allocations {

TEST_CASE("a writer and a reader allocate nothing once warm") {
  const Sandbox sandbox;
  mr::Writer<std::string> writer("s");
  mr::Reader<std::string> reader("s");
  const std::string text(20'000, 'x');
  std::optional<mr::AllocationCounter> counter;
  for (U64 round = 0; round < 3000; ++round) {
    writer.give(std::string_view(text).substr(0, 1 + round * 6));
    writer.advance_to(round + 1);
    expect(reader.receive()[0].size() == 1 + round * 6);
    if (round == 0) {
      counter.emplace();
    }
  }
  CHECK(counter->counts().calls() == 0);
}

TEST_CASE("publishing and subscribing in a dataflow allocate nothing once warm") {
  const Sandbox sandbox;
  const auto calls = mr::execute(support::group(2, GENERATE(1, 2)), [](mr::Worker& worker) {
    std::optional<mr::AllocationCounter> counter;
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("there and back", [&](mr::Scope<>& scope) {
      scope.from(input).publish("s", {.memory_bytes = 128 << 10});
      scope.subscribe<U64>("s").exchange(support::kItself).probe(probe);
    });
    while (input.time() < 100) {
      for (U64 n = 0; n < 6000; ++n) {
        input.send(n);
      }
      input.advance_to(input.time() + 1);
      worker.run_until(probe, input.time());
      if (input.time() == 20) {
        counter.emplace();
      }
    }
    return U64{counter->counts().calls()};
  });
  CHECK(support::sum(calls) == 0);
}

}  // namespace stream_tests::allocations
