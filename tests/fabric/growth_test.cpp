// How traffic and memory grow with the number of workers, as counts.
#include "fabric/shm_fabric.hpp"
#include "support/groups.hpp"
#include "support/memory.hpp"

#include <fmt/core.h>

namespace growth_test {
using namespace support;
using mr::detail::ShmFabric;

struct PerEpoch {
  double messages;
  double bytes;
  double reads;
  double cross_node_reads;
  U64 idle_polls;
};

// All workers take turns on this thread, so the counts are the same in every run. Each sends one
// record per epoch, to a worker chosen by hash.
PerEpoch count_traffic(std::size_t size) {
  constexpr U64 kEpochs = 8;
  const mr::Plan plan = mr::plan(mr::Topology::from("package:24 numa:1 core:16 pu:1"), {}, size);
  const mr::detail::Group shared({.process_of = std::vector<std::size_t>(size),
                                  .pool_bytes = 1 << 20,
                                  .spare_cap_bytes = 1 << 20});
  struct Member {
    Member(const mr::detail::Group& group, std::size_t index) : fabric(group, index) {}
    ShmFabric fabric;
    mr::Worker worker{fabric};
    mr::Input<U64> input;
    mr::Probe<> probe;
    mr::Flow flow = worker.dataflow("epochs", [this](mr::Scope<>& scope) {
      scope.from(input).exchange_by(kItself).probe(probe);
    });
    ~Member() noexcept { flow.cancel(); }
  };
  std::vector<std::unique_ptr<Member>> members;
  for (std::size_t index = 0; index < size; ++index) {
    members.push_back(std::make_unique<Member>(shared, index));
  }
  const auto settle = [&] {
    for (bool worked = true; std::exchange(worked, false);) {
      for (auto& member : members) {
        worked |= member->worker.step();
      }
    }
  };
  const auto totals = [&] {
    std::array<U64, 5> sums{};
    for (std::size_t index = 0; index < size; ++index) {
      const ShmFabric& fabric = members[index]->fabric;
      sums[0] += fabric.traffic().messages_written;
      sums[1] += fabric.traffic().bytes_written;
      sums[2] += fabric.traffic().frames_read;
      sums[4] += fabric.traffic().rings_polled;
      for (const mr::Seat& seat : plan.workers) {
        sums[3] += seat.node != plan.workers[index].node ? fabric.frames_read_from(seat.index) : 0;
      }
    }
    return sums;
  };
  settle();
  const auto before = totals();
  for (U64 epoch = 0; epoch < kEpochs; ++epoch) {
    for (auto& member : members) {
      member->input.send(epoch * size + member->worker.index());
      member->input.advance_to(epoch + 1);
    }
    settle();
    REQUIRE(members.back()->probe.reached(epoch + 1));
  }
  const auto after = totals();
  members[0]->worker.step();
  const auto each = [&](std::size_t i) {
    return static_cast<double>(after[i] - before[i]) / static_cast<double>(kEpochs * size);
  };
  return {each(0), each(1), each(2), each(3), totals()[4] - after[4]};
}

TEST_CASE("what a worker writes per epoch does not grow with its peers") {
  fmt::print("| Workers | Messages | Bytes | Frames read | From other nodes |\n");
  for (const std::size_t size : {2, 8, 32, 96, kSanitized ? 128 : 384}) {
    const PerEpoch counts = count_traffic(size);
    fmt::print("| {} | {:.1f} | {:.0f} | {:.1f} | {:.1f} |\n", size, counts.messages, counts.bytes,
               counts.reads, counts.cross_node_reads);
    CHECK(counts.messages <= 4);  // The record, its credit, and progress before and after it.
    CHECK(counts.bytes <= 128);
    CHECK(counts.idle_polls <= 1);
  }
}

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
    return;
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

}  // namespace growth_test
