// What one node can show. `./dev test-numa` checks the rest on a kernel with several.
#include <sys/mman.h>

#include <algorithm>
#include <future>

#include <millrace/numa/binding.hpp>

#include "machines.hpp"
#include "support/catch.hpp"
#include "support/deny.hpp"

namespace binding_tests {

using namespace millrace;
using support::says;

// Bindings last, so each case takes them on a thread of its own.
void on_new_thread(const std::function<void()>& body) {
  std::async(std::launch::async, body).get();
}

struct Pages {
  static constexpr std::size_t bytes = 1 << 16;
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  ~Pages() { ::munmap(start, bytes); }
};

TEST_CASE("a bound thread is on its CPU and its pages are on its node") {
  const Topology topology = Topology::local();
  for (const Seat& seat : plan(topology, {}).workers) {
    on_new_thread([&] {
      const Bound bound = bind_thread(topology, {}, seat);
      CHECK(bound.cpu);
      CHECK(current_cpu() == seat.cpu);
      CHECK(allowed_cpus(topology) == std::vector{seat.cpu});
      CHECK(bound.memory == bound.refusal.empty());

      const Pages pages;
      CHECK(bind_memory(topology, {}, pages.start, Pages::bytes, seat) == bound.memory);
      CHECK(nodes_holding(topology, pages.start, Pages::bytes).empty());
      *static_cast<volatile char*>(pages.start) = 1;
      const std::vector<int> nodes = nodes_holding(topology, pages.start, Pages::bytes);
      if (!nodes.empty()) CHECK(nodes == std::vector{seat.node});  // a container may not say
    });
  }
}

TEST_CASE("a looser binding leaves a thread the CPUs of its node") {
  const Topology topology = Topology::local();
  const Placement placement{.bind = Placement::Bind::node};
  const Seat seat = plan(topology, placement).workers[0];
  on_new_thread([&] {
    CHECK(bind_thread(topology, placement, seat).cpu);
    const std::vector<int> allowed = allowed_cpus(topology);
    for (const Topology::Cpu& cpu : topology.cpus()) {
      CHECK(std::ranges::binary_search(allowed, cpu.id) == (cpu.node == seat.cpu_node));
    }
  });
}

TEST_CASE("under an inherited mask the worker count and every pin stay inside it") {
  const Topology whole = Topology::local();
  const int cpu = whole.cpus().back().id;
  on_new_thread([&] {
    REQUIRE(bind_thread(whole, {}, {.cpu = cpu}).cpu);
    const Topology masked = Topology::local();
    CHECK(plan(masked, {}).workers.size() == 1);
    const Placement placement{.bind = Placement::Bind::socket};
    const Plan crowded = plan(masked, placement, 3);
    CHECK(machines::column(crowded, &Seat::cpu) == std::vector{cpu, cpu, cpu});
    CHECK(crowded.oversubscribed);
    CHECK(bind_thread(masked, placement, crowded.workers[2]).cpu);
    CHECK(allowed_cpus(whole) == std::vector{cpu});
  });
}

TEST_CASE("where memory binding is denied it is reported and only strict placement fails") {
  on_new_thread([] {
    REQUIRE(support::deny_memory_binding());
    const Topology topology = Topology::local();
    const Seat seat = plan(topology, {}).workers[0];
    const Pages pages;
    const Bound bound = bind_thread(topology, {}, seat);
    CHECK(bound.cpu);
    CHECK_FALSE(bound.memory);
    CHECK_THAT(bound.refusal, says("memory not bound"));
    CHECK_FALSE(bind_memory(topology, {}, pages.start, Pages::bytes, seat));

    const Placement strict{.strict = true};
    CHECK_THROWS_WITH(bind_thread(topology, strict, seat), says("memory not bound"));
    CHECK_THROWS_WITH(bind_memory(topology, strict, pages.start, Pages::bytes, seat),
                      says("--strict-placement"));
  });
}

TEST_CASE("nothing is reported as bound on a described machine") {
  const Topology topology = Topology::from("package:1 core:2 pu:1");
  const Bound bound = bind_thread(topology, {}, plan(topology, {}).workers[0]);
  CHECK_FALSE(bound.cpu);
  CHECK_FALSE(bound.memory);
  CHECK_THAT(bound.refusal, says("not this machine"));
}

TEST_CASE("without placement nothing is bound and nothing is refused") {
  const Topology topology = Topology::local();
  const Placement placement{.policy = Placement::Policy::none, .strict = true};
  const std::vector<int> before = allowed_cpus(topology);
  CHECK_FALSE(bind_thread(topology, placement, plan(topology, placement).workers[0]).cpu);
  CHECK(allowed_cpus(topology) == before);
}

}  // namespace binding_tests
