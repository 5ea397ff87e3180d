#include "fabric/shm_fabric.hpp"
#include "support/conformance.hpp"
#include "support/groups.hpp"

#include <future>

namespace shm_test {
using namespace support;
using mr::detail::ShmFabric;

TEST_CASE("order and contents survive ring positions that wrap") {
  const U64 limit = GENERATE(U64{1} << 31, U64{1} << 32, U64{0});
  const std::size_t workers = GENERATE(2, 9);
  for (const auto check : {conformance::order_per_sender, conformance::broadcasts_in_order}) {
    const mr::detail::Group shared({.process_of = std::vector<std::size_t>(workers),
                                    .pool_bytes = 1 << 20,
                                    .spare_cap_bytes = 1 << 20,
                                    .first_position = limit - 101});
    const auto work = [&](std::size_t index) {
      ShmFabric fabric(shared, index);
      check(fabric);
      fabric.finish();
    };
    std::vector<std::future<void>> all;
    for (std::size_t index = 0; index < workers; ++index) {
      all.push_back(std::async(std::launch::async, work, index));
    }
    for (std::future<void>& one : all) {
      CHECK_NOTHROW(one.get());
    }
  }
}

TEST_CASE("old contents that look like the next stamp are not taken for a frame") {
  std::vector<mr::detail::Slot> slots(8);
  mr::detail::ReadPosition position{};
  mr::detail::RingWriter<> writer(slots, {&position, 1});
  mr::detail::RingReader<> reader(slots, position);
  // The second slot of this frame is where position 9 will start.
  const std::uint32_t forged = mr::detail::stamp_for(9);
  std::memcpy(writer.claim(100) + 56, &forged, sizeof(forged));
  writer.publish(100, 1, 0);
  for (int frame = 0; frame < 8; ++frame) {
    reader.pop(*reader.peek());
    CHECK(reader.peek() == nullptr);
    REQUIRE(writer.claim(8) != nullptr);
    writer.publish(8, 1, 0);
  }
}

TEST_CASE("a batch is read where its sender built it") {
  const auto addresses = mr::execute(group(2, GENERATE(1, 2)), [](mr::Fabric& fabric) {
    auto channel = fabric.channel<U64>();
    std::optional<mr::Batch<U64>> batch;
    if (fabric.index() == 0) {
      mr::BatchBuilder<U64> builder(fabric.pool());
      for (U64 n = 0; n < 1'000; ++n) {
        builder.give(n);
      }
      batch = builder.finish();
      channel.to(1).give_batch(*batch);
    }
    while (!batch && !(batch = channel.pull())) {
      fabric.wait();
    }
    return std::pair(reinterpret_cast<std::uintptr_t>(batch->buffer().data()), (*batch)[999]);
  });
  CHECK(addresses[0] == addresses[1]);
}

TEST_CASE("a receiver that keeps every buffer cannot stop a sender whose pool is dry") {
  mr::Config config = group(2, 2);
  config.memory_bytes = 64 << 10;
  constexpr U64 kRecords = 1'000'000;
  const auto sums = mr::execute(config, [](mr::Fabric& fabric) {
    auto channel = fabric.channel<U64>();
    for (U64 n = 0; n < kRecords; ++n) {
      channel.to(1 - fabric.index()).give(n);
    }
    channel.flush();
    std::vector<mr::Batch<U64>> kept;
    for (U64 seen = 0; seen < kRecords;) {
      if (auto batch = channel.pull()) {
        seen += kept.emplace_back(std::move(*batch)).size();
      } else {
        fabric.wait();
      }
    }
    U64 total = 0;
    for (const auto& batch : kept) {
      total = std::accumulate(batch.begin(), batch.end(), total);
    }
    return total;
  });
  CHECK(sums == std::vector<U64>(2, kRecords * (kRecords - 1) / 2));
}

TEST_CASE("a record of a gibibyte arrives whole") {
  constexpr std::size_t kBytes = kSanitized ? 8 << 20 : 1 << 30;
  const auto hashes = mr::execute(group(2, GENERATE(1, 2)), [](mr::Fabric& fabric) {
    auto channel = fabric.channel<std::string>();
    U64 hash = 0;
    if (fabric.index() == 0) {
      std::string record(kBytes, 'x');
      for (std::size_t i = 0; i < kBytes; i += 4099) {
        record[i] = static_cast<char>(i);
      }
      channel.to(1).give(record);
      channel.flush();
      return mr::hash(record);
    }
    conformance::pull_records(fabric, channel, 1,
                              [&](std::string_view got) { hash = mr::hash(got); });
    return hash;
  });
  CHECK(hashes[0] == hashes[1]);
}

}  // namespace shm_test
