#include <millrace/core.hpp>
#include <millrace/simulate.hpp>

#include "support/catch.hpp"

#include <set>
#include <thread>

namespace simulate_test {
namespace mr = millrace;
using namespace std::chrono_literals;
using support::says;
using U64 = std::uint64_t;

TEST_CASE("an operator that waits for its frontier is right under every seed") {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const auto totals = mr::simulate({.seed = seed, .workers = 3}, [](mr::Worker& worker) {
      std::vector<U64> sums;
      mr::Input<U64> input;
      auto flow = worker.dataflow("sum", [&](mr::Scope<>& scope) {
        scope.from(input).gather().sink("Sum", [&sums, sum = U64{0}](auto& in) mutable {
          for (auto& batch : in) {
            sum += batch[0];
          }
          if (in.complete(0)) {
            sums.push_back(sum);
          }
        });
      });
      input.send(worker.index() + 1);
      flow.wait();
      return sums;
    });
    REQUIRE(totals[0] == std::vector<U64>{6});
  }
}

std::vector<std::size_t> order_of_arrival(U64 seed, std::size_t workers) {
  std::vector<std::size_t> order;
  mr::simulate({.seed = seed, .workers = workers}, [&](mr::Worker& worker) {
    mr::Input<U64> input;
    auto flow = worker.dataflow("race", [&](mr::Scope<>& scope) {
      scope.from(input).gather(1).inspect([&](U64 sender) { order.push_back(sender); });
    });
    input.send(worker.index());
  });
  return order;
}

TEST_CASE("seeds give every order of three workers' messages and each gives the same one again") {
  std::set<std::vector<std::size_t>> orders;
  for (U64 seed = 0; seed < 1000 && orders.size() < 6; ++seed) {
    orders.insert(order_of_arrival(seed, 4));
  }
  CHECK(orders.size() == 6);
  const auto order = order_of_arrival(7, 64);
  CHECK(order.size() == 64);
  CHECK(order == order_of_arrival(7, 64));
}

TEST_CASE("workers share the caller's thread and a year of virtual time") {
  const auto caller = std::this_thread::get_id();
  mr::simulate({.workers = 2}, [&](mr::Worker& worker) {
    const auto deadline = worker.fabric().now() + 8760h;
    CHECK_FALSE(worker.run_until([] { return false; }, deadline));
    CHECK(worker.fabric().now() >= deadline);
    CHECK(std::this_thread::get_id() == caller);
  });
}

TEST_CASE("a worker that throws stops the others and the error names it and the seed") {
  try {
    mr::simulate({.seed = 42, .workers = 3}, [](mr::Worker& worker) {
      mr::Input<U64> input;
      auto flow = worker.dataflow("failing", [&](mr::Scope<>& scope) { scope.from(input); });
      if (worker.index() == 2) {
        throw std::out_of_range("too far");
      }
    });
    FAIL("the simulation passed");
  } catch (const mr::WorkerError& error) {
    CHECK_THAT(error.what(), says("seed 42 with 3 workers: worker 2: too far"));
    CHECK(error.worker() == 2);
    CHECK_THROWS_AS(std::rethrow_exception(error.cause()), std::out_of_range);
  }
}

TEST_CASE("each worker has its own exceptions in flight") {
  struct Pause {
    ~Pause() {
      fabric.wait({fabric.now() + 1ms});
      CHECK(std::uncaught_exceptions() == 1);
    }
    mr::Fabric& fabric;
  };
  mr::simulate({.workers = 4}, [](mr::Fabric& fabric) {
    try {
      try {
        const Pause pause{fabric};
        throw std::runtime_error(std::to_string(fabric.index()));
      } catch (...) {
        fabric.wait({fabric.now() + 1ms});
        throw;
      }
    } catch (const std::runtime_error& error) {
      CHECK(error.what() == std::to_string(fabric.index()));
    }
  });
}

TEST_CASE("a simulated stall is explained") {
  const auto forgets_to_advance = [](mr::Worker& worker) {
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow =
        worker.dataflow("stuck", [&](mr::Scope<>& scope) { scope.from(input).probe(probe); });
    worker.run_until(probe, 1);
  };
  CHECK_THROWS_WITH(mr::simulate({}, forgets_to_advance), says("never end") && says("Input"));
}

TEST_CASE("each stalled worker names the cause or defers to the one that did") {
  const auto program = [](mr::Worker& worker) {
    try {
      mr::Input<U64> input;
      mr::Probe<> probe;
      auto flow =
          worker.dataflow("stuck", [&](mr::Scope<>& scope) { scope.from(input).probe(probe); });
      worker.run_until(probe, 1);
    } catch (const mr::PeerError&) {
      return std::string();
    } catch (const mr::Error& error) {
      return std::string(error.what());
    }
    return std::string("no error");
  };
  // All ask at once, and the first to fail ends the dataflow while others still wait for answers.
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    auto reports = mr::simulate({.seed = seed, .workers = 2 + seed % 4}, program);
    std::erase(reports, "");
    REQUIRE(!reports.empty());
    for (const std::string& report : reports) {
      REQUIRE_THAT(report, says("never end") && says("Input"));
    }
  }
}

TEST_CASE("a simulation without an end is stopped") {
  const auto spins = [](mr::Worker& worker) {
    for (;;) {
      worker.step();
    }
  };
  CHECK_THROWS_WITH(mr::simulate({.max_turns = 1000}, spins), says("not ended after 1000 turns"));
}

TEST_CASE("another thread can wake a simulated worker") {
  mr::simulate({.workers = 2}, [](mr::Fabric& fabric) {
    const std::jthread thread([&] { fabric.wake(); });
    CHECK(fabric.wait() == mr::Fabric::Wakeup::look_again);
  });
}

TEST_CASE("objects travel between simulated threads but not between simulated processes") {
  const auto sends_pointer = [](mr::Fabric& fabric) {
    auto channel = fabric.channel<std::unique_ptr<int>>();
    channel.to(1 - fabric.index()).give(std::make_unique<int>(7));
    for (channel.flush();; fabric.wait()) {
      if (const auto batch = channel.pull()) {
        return *(*batch)[0];
      }
    }
  };
  CHECK(mr::simulate({}, sends_pointer) == std::vector{7, 7});
  CHECK_THROWS_WITH(mr::simulate({.as_processes = true}, sends_pointer),
                    says("cannot cross processes"));
}

TEST_CASE("a buffer that outlives its simulated worker is reported") {
  CHECK_THROWS_WITH(mr::simulate({}, [](mr::Fabric& fabric) { return fabric.pool().acquire(1); }),
                    says("outlived its worker"));
}

TEST_CASE("a simulation past its limits is refused") {
  const auto nothing = [](mr::Fabric&) {};
  CHECK_THROWS_WITH(mr::simulate({.workers = 0}, nothing), says("from 1 to 64 workers"));
  CHECK_THROWS_WITH(mr::simulate({.workers = 65}, nothing), says("from 1 to 64 workers"));
  CHECK_THROWS_WITH(mr::simulate({.memory_bytes = 1}, nothing), says("memory budget"));
}

}  // namespace simulate_test
