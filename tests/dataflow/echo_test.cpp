// Operators that send to an input of their own dataflow.
#include "support/groups.hpp"

namespace echo_test {
using namespace support;

TEST_CASE("a step stays short while an inlined operator keeps sending to its own input") {
  constexpr U64 kEchoes = 500;
  const auto most_in_a_step = mr::execute(group(GENERATE(1, 2)), [](mr::Worker& worker) {
    U64 seen = 0;
    mr::Input<U64> input;
    auto flow = worker.dataflow("echo", [&](mr::Scope<>& scope) {
      scope.from(input).exchange(kItself).inspect([&](U64 own) {
        if (++seen < kEchoes) {
          input.send(own);
        }
      });
    });
    input.send(worker.index());
    U64 before = 0;
    U64 most = 0;
    worker.run_until([&] {
      most = std::max(most, seen - std::exchange(before, seen));
      return seen == kEchoes;
    });
    return most;
  });
  CHECK(*std::ranges::max_element(most_in_a_step) <= 2);
}

TEST_CASE("the last echo arrives although the operator that sends it closes the input") {
  const bool advances = GENERATE(false, true);
  const auto seen_by_each = mr::execute(group(GENERATE(1, 2)), [advances](mr::Worker& worker) {
    U64 seen = 0;
    mr::Input<U64> input;
    auto flow = worker.dataflow("echo", [&](mr::Scope<>& scope) {
      scope.from(input).exchange(kItself).inspect([&](U64 own) {
        if (++seen < 5) {
          input.send(own);
        }
        if (seen == 4) {
          input.close();
        } else if (seen < 4 && advances) {
          input.advance_to(seen);
        }
      });
    });
    input.send(worker.index());
    worker.run_until([&] { return flow.finished(); });
    return seen;
  });
  CHECK(sum(seen_by_each) == 5 * seen_by_each.size());
}

constexpr U64 kInABatch = mr::kBufferBytes / sizeof(U64);

TEST_CASE("echoes that fill a buffer while a full one is sent keep their time and its bounds") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  std::array<U64, 2> at_time{};
  std::size_t largest = 0;
  mr::Input<U64> input;
  mr::Probe<> probe;
  auto flow = worker.dataflow("echo", [&](mr::Scope<>& scope) {
    const auto echo = [&](U64 time, std::span<const U64> records) {
      largest = std::max(largest, records.size());
      at_time.at(time) += records.size();
      for (auto count = std::ranges::count(records, 1); count != 0; --count) {
        input.send(0);
      }
    };
    scope.from(input).inspect_batch(echo).probe(probe);
  });
  for (U64 n = 0; n < kInABatch + 3; ++n) {
    input.send(1);
  }
  worker.step();
  worker.step();
  input.send(1);
  input.advance_to(1);
  worker.run_until(probe, 1);
  CHECK(largest == kInABatch);
  CHECK(at_time == std::array<U64, 2>{2 * (kInABatch + 4), 0});
}

TEST_CASE("an unordered input keeps the times of records and of their echoes apart") {
  const U64 sent = GENERATE(U64{1}, kInABatch + 1);
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  std::array<U64, 3> at_time{};
  mr::UnorderedInput<U64> input;
  std::array<mr::Capability<>, 3> times;
  auto flow = worker.dataflow("echo", [&](mr::Scope<>& scope) {
    scope.from(input).inspect_batch([&](U64 time, std::span<const U64> records) {
      if (std::exchange(at_time.at(time), at_time.at(time) + records.size()) == 0 && time == 0) {
        input.send(times[2], 2);
      }
    });
  });
  times[0] = input.take_capability();
  times[1] = times[0].delayed(1);
  times[2] = times[0].delayed(2);
  for (U64 n = 0; n < sent; ++n) {
    input.send(times[0], 0);
  }
  input.send(times[1], 1);
  flow.wait();
  CHECK(at_time == std::array<U64, 3>{sent, 1, 1});
}

}  // namespace echo_test
