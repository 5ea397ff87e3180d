#include "support/groups.hpp"

#include <sys/mman.h>
#include <atomic>

namespace coordination_test {
using namespace support;

TEST_CASE("no worker passes a barrier before all have reached it") {
  const mr::Config config = each_group();
  void* page = ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  auto& arrivals = *::new (page) std::atomic<U64>(0);
  mr::execute(config, [&](mr::Worker& worker) {
    mr::Barrier barrier(worker);
    for (U64 round = 1; round <= 100; ++round) {
      ++arrivals;
      barrier.wait();
      expect(arrivals >= round * worker.peers());
    }
  });
  CHECK(arrivals == 100 * config.workers);
  ::munmap(page, 4096);
}

TEST_CASE("a worker that fails releases those at a barrier") {
  const mr::Config config = each_group_of_several();
  const std::string error = error_of([&] {
    mr::execute(config, [](mr::Worker& worker) {
      mr::Barrier barrier(worker);
      if (worker.index() == 1) {
        throw mr::Error("never arrives");
      }
      barrier.wait();
      std::abort();
    });
  });
  CHECK_THAT(error, says("never arrives"));
}

TEST_CASE("a sequencer gives all workers one order that keeps each worker's own") {
  const mr::Config config = each_group();
  const auto orders = mr::execute(config, [](mr::Worker& worker) {
    mr::Sequencer<U64> sequencer(worker);
    std::vector<U64> order;
    for (U64 n = 0; n < 500; ++n) {
      sequencer.send(worker.index() * 500 + n);
      if (n % 10 == worker.index()) {
        order.push_back(sequencer.receive());
      }
      worker.step();
    }
    while (order.size() < 500 * worker.peers()) {
      order.push_back(sequencer.receive());
    }
    expect(!sequencer.try_receive());
    return order;
  });
  CHECK(std::count(orders.begin(), orders.end(), orders[0]) == std::ssize(orders));
  std::vector<U64> by_worker = orders[0];
  std::stable_sort(by_worker.begin(), by_worker.end(),
                   [](U64 a, U64 b) { return a / 500 < b / 500; });
  std::vector<U64> expected(500 * config.workers);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK(by_worker == expected);
}

}  // namespace coordination_test
