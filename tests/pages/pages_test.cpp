#include "support/groups.hpp"
#include "support/memory.hpp"

#include <unistd.h>

namespace pages_test {
using namespace support;

TEST_CASE("batches that are kept stay intact when the pool gives back their neighbours") {
  constexpr U64 kRecords = 4096 * 300;
  const auto sums = mr::execute(each_group(), [](mr::Worker& worker) {
    std::vector<mr::Batch<U64>> all;
    worker
        .dataflow("keep",
                  [&](mr::Scope<>& scope) {
                    scope.range(1, kRecords + 1).sink("Keep", [&](auto& input) {
                      for (auto& batch : input) {
                        all.push_back(batch);
                      }
                    });
                  })
        .wait();
    U64 total = 0;
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (i % 3 != 0) {
        total = std::accumulate(all[i].begin(), all[i].end(), total);
        all[i] = {};
      }
    }
    worker.fabric().pool().trim();
    worker.fabric().pool().trim();
    expect(worker.fabric().pool().stats().spare_bytes == 0);
    for (const mr::Batch<U64>& batch : all) {
      total = std::accumulate(batch.begin(), batch.end(), total);
    }
    return total;
  });
  CHECK(sum(sums) == kRecords * (kRecords + 1) / 2);
}

TEST_CASE("spare buffers of every size go back to the system and spare their neighbours") {
  constexpr std::size_t kAll = 32 << 20;
  const std::size_t bytes = GENERATE(1024, 4096, 8192, 32768);
  const bool at_once = GENERATE(false, true);
  mr::Pool pool({.spare_cap_bytes = at_once ? 0 : kAll});
  const std::vector<std::byte> ones(bytes, std::byte{1});
  std::vector<mr::Buffer> buffers(kAll / bytes);
  std::ranges::generate(buffers, [&] { return pool.copy(ones); });
  const std::size_t before = resident_bytes();
  for (std::size_t i = 0; i < buffers.size(); ++i) {
    if (i % ((1 << 20) / bytes + 1) != 0) {
      buffers[i] = {};
    }
  }
  if (!at_once) {
    pool.relax();
  }
  CHECK((kSanitized || resident_bytes() + kAll / 4 * 3 < before));
  CHECK(std::ranges::all_of(buffers, [&](const mr::Buffer& kept) {
    return !kept || std::ranges::equal(kept.bytes(), ones);
  }));
}

TEST_CASE("a pool in huge pages is aligned to them and keeps its pages when it is trimmed") {
  mr::Config config = each_group();
  config.placement.huge_pages = true;
  config.warnings = false;
  const auto kept = mr::execute(config, [](mr::Fabric& fabric) {
    mr::Pool& pool = fabric.pool();
    expect(reinterpret_cast<std::uintptr_t>(&pool.home().back() + 1) % (2 << 20) == 0);
    std::array<mr::Buffer, 3> buffers;
    for (mr::Buffer& buffer : buffers) {
      buffer = pool.acquire(mr::kBufferBytes);
      std::memset(buffer.data(), 7, mr::kBufferBytes);
    }
    buffers = {};
    pool.trim();
    pool.trim();
    expect(pool.stats().spare_bytes == 0);  // Or an idle worker would keep waking to trim.
    return std::to_integer<U64>(pool.acquire(mr::kBufferBytes).data()[0]);
  });
  CHECK(sum(kept) == 7 * kept.size());
}

TEST_CASE("a stream's buffers grow and shrink around records that are held") {
  const std::string name = "pages-" + std::to_string(::getpid());
  mr::Reader<std::string> reader(name);
  mr::Writer<std::string> writer(name);
  writer.send(std::string(5000, 'k'));
  const auto held = reader.receive();
  for (const std::size_t size : {70'000, 3'000'000, 100, 9'000'000}) {
    writer.send(std::string(size, 'x'));
    CHECK((reader.receive()[0] == std::string(size, 'x')));
  }
  CHECK((held[0] == std::string(5000, 'k')));
  writer.close();
}

}  // namespace pages_test
