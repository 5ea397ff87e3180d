#include <algorithm>
#include <set>

#include <millrace/error.hpp>
#include <millrace/numa/placement.hpp>

#include "machines.hpp"
#include "support/catch.hpp"

namespace placement_tests {

using namespace millrace;
using machines::column;
using support::says;
using Ints = std::vector<int>;

// CPUs 2k and 2k + 1 share core k. An L3 group has 4 CPUs, a node 8 and a socket 16.
Topology two_sockets() { return Topology::from("package:2 numa:2 l3:2 core:2 pu:2"); }

Placement flags(const std::vector<std::string_view>& words) {
  Placement placement;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (!detail::parse_placement_flag(placement, words[i], [&] { return words.at(++i); })) {
      throw Error("not a placement flag");
    }
  }
  return placement;
}

TEST_CASE("by default each physical core gets one worker") {
  const Plan made = plan(two_sockets(), {});
  CHECK(column(made, &Seat::core) == Ints{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15});
  CHECK(made.warnings.empty());
  CHECK_FALSE(made.oversubscribed);
}

TEST_CASE("compact fills an L3 group then a node then a socket") {
  const Plan made = plan(two_sockets(), {}, 9);
  CHECK(column(made, &Seat::cache) == Ints{0, 0, 1, 1, 2, 2, 3, 3, 4});
  CHECK(column(made, &Seat::node) == Ints{0, 0, 0, 0, 1, 1, 1, 1, 2});
  CHECK(column(made, &Seat::socket) == Ints{0, 0, 0, 0, 0, 0, 0, 0, 1});
}

TEST_CASE("spread takes turns among sockets then nodes then L3 groups") {
  const Plan made = plan(two_sockets(), flags({"--placement", "spread"}), 8);
  CHECK(column(made, &Seat::node) == Ints{0, 2, 1, 3, 0, 2, 1, 3});
  CHECK(column(made, &Seat::cache) == Ints{0, 4, 2, 6, 1, 5, 3, 7});
}

TEST_CASE("no SMT sibling is used while a core is free and no CPU twice while one is free") {
  const Placement placement = flags({"--placement", GENERATE("compact", "spread")});
  const std::size_t processes = GENERATE(1, 3);
  const Topology topology = two_sockets();
  for (std::size_t workers = processes; workers <= 40; ++workers) {
    const Plan made = plan(topology, placement, workers, processes);
    const Ints cores = column(made, &Seat::core);
    const Ints cpus = column(made, &Seat::cpu);
    CHECK(std::set(cores.begin(), cores.end()).size() == std::min<std::size_t>(workers, 16));
    CHECK(std::set(cpus.begin(), cpus.end()).size() == std::min<std::size_t>(workers, 32));
    CHECK(made.oversubscribed == (workers > 32));
    CHECK(made.warnings.size() == (workers > 32 ? 1U : 0U));
  }
}

TEST_CASE("fast cores come before efficient ones") {
  const auto kind = [](const char* cpus, int rank, const char* type) {
    return fmt::format(
        "<cpukind cpuset=\"{}\" forced_efficiency=\"{}\">\n<info name=\"{}\" value=\"{}\"/>\n"
        "</cpukind>\n",
        cpus, rank, *type != 0 ? "CoreType" : "Note", type);
  };
  const auto order = [](const std::string& kinds) {
    return column(plan(Topology::from(machines::xml({{0, {0, 1, 2, 3}}}, kinds)), {}), &Seat::cpu);
  };
  CHECK(order(kind("0x3", 0, "") + kind("0x4", 1, "") + kind("0x8", 2, "")) == Ints{3, 2, 0, 1});
  CHECK(order(kind("0x3", 0, "IntelAtom") + kind("0x4", 1, "IntelCore") +
              kind("0x8", 2, "IntelCore")) == Ints{2, 3, 0, 1});
}

TEST_CASE("cores whose top frequencies differ a little are of one kind") {
  // The last core of each of four nodes is the favoured one.
  const auto nodes_of_four = [](int favoured_mhz, int other_capacity = 1024) {
    const auto kind = [](const char* cpus, int rank, int mhz, int capacity) {
      return fmt::format(
          "<cpukind cpuset=\"{}\" forced_efficiency=\"{}\">\n"
          "<info name=\"FrequencyMaxMHz\" value=\"{}\"/>\n"
          "<info name=\"LinuxCapacity\" value=\"{}\"/>\n</cpukind>\n",
          cpus, rank, mhz, capacity);
    };
    const std::string machine = machines::xml(
        {{0, {0, 1, 2, 3}}, {1, {4, 5, 6, 7}}, {2, {8, 9, 10, 11}}, {3, {12, 13, 14, 15}}},
        kind("0x7777", 0, 3000, other_capacity) + kind("0x8888", 1, favoured_mhz, 1024));
    return column(plan(Topology::from(machine), {}, 4), &Seat::node);
  };
  CHECK(nodes_of_four(3021) == Ints{0, 0, 0, 0});
  CHECK(nodes_of_four(4000) == Ints{0, 1, 2, 3});
  CHECK(nodes_of_four(3021, 400) == Ints{0, 1, 2, 3});
}

TEST_CASE("under a quota that is less than the cores workers are pinned only on request") {
  const auto under = [](double quota, const Placement& placement, std::size_t workers = 0) {
    return detail::plan_among({quota}, two_sockets(), placement, workers, 1);
  };
  CHECK(column(under(2.5, {}), &Seat::cpu) == Ints{-1, -1});
  CHECK(column(under(2.5, flags({"--placement", "compact"})), &Seat::cpu) == Ints{0, 2});
  CHECK(column(under(2.5, flags({"--nodes", "1"})), &Seat::cpu) == Ints{8, 10});
  CHECK(under(16, {}).workers[0].cpu == 0);
  CHECK(under(0.5, {}).warnings.empty());
  CHECK(under(2, {}, 2).warnings.empty());
  CHECK(under(1.5, {}, 2).oversubscribed);
  CHECK_THAT(under(1.5, {}, 2).warnings.at(0), says("2 workers share a cgroup quota of 1.5"));
}

TEST_CASE("a plan keeps off the cores of other programs while there are enough") {
  const auto beside = [](const std::map<int, int>& claims, std::size_t workers,
                         const Placement& placement = {}) {
    const Topology topology = Topology::from("package:2 numa:1 l3:2 core:2 pu:2");
    return column(detail::plan_among({0, claims}, topology, placement, workers, 1), &Seat::cpu);
  };
  CHECK(beside({{0, 1}}, 1) == Ints{2});
  CHECK(beside({{0, 1}}, 2) == Ints{4, 6});           // one L3 group
  CHECK(beside({{0, 1}}, 4) == Ints{8, 10, 12, 14});  // one node
  CHECK(beside({{0, 1}}, 2, flags({"--placement", "spread"})) == Ints{2, 8});
  CHECK(beside({{0, 1}}, 1, flags({"--placement", "0"})) == Ints{0});
  const Ints nearly_all = beside({{0, 1}}, 16);
  CHECK(Ints(nearly_all.end() - 2, nearly_all.end()) == Ints{1, 0});
  std::map<int, int> crowded;
  for (int cpu = 0; cpu < 16; ++cpu) crowded[cpu] = cpu < 8 ? 2 : 1;
  CHECK(beside(crowded, 2) == Ints{8, 10});
}

TEST_CASE("a list of CPUs is followed in its order") {
  const Placement placement = flags({"--placement", "31,4-5"});
  CHECK(column(plan(two_sockets(), placement), &Seat::cpu) == Ints{31, 4, 5});
  CHECK(column(plan(two_sockets(), placement), &Seat::node) == Ints{3, 0, 0});
  const Plan crowded = plan(two_sockets(), placement, 4, 2);
  CHECK(column(crowded, &Seat::cpu) == Ints{31, 4, 5, 31});
  CHECK_THAT(crowded.warnings.at(0), says("4 workers share 3 CPUs"));
}

TEST_CASE("without placement workers have no seats and no known distance") {
  const Plan made = plan(two_sockets(), flags({"--placement", "none"}), 2);
  CHECK(column(made, &Seat::cpu) == Ints{-1, -1});
  CHECK(column(made, &Seat::node) == Ints{-1, -1});
  CHECK(made.distance(0, 1) == Distance::unknown);
}

TEST_CASE("a choice of nodes limits the workers to them") {
  const Plan made = plan(two_sockets(), flags({"--nodes", "1,3"}));
  CHECK(column(made, &Seat::node) == Ints{1, 1, 1, 1, 3, 3, 3, 3});
}

TEST_CASE("processes get consecutive workers on neighbouring seats") {
  const Plan made = plan(two_sockets(), flags({"--placement", "spread"}), 5, 2);
  CHECK(column(made, &Seat::process) == Ints{0, 0, 0, 1, 1});
  CHECK(column(made, &Seat::socket) == Ints{0, 0, 0, 1, 1});
  CHECK(column(made, &Seat::index) == Ints{0, 1, 2, 3, 4});
}

TEST_CASE("each node or socket can have a process of its own") {
  const Plan by_node = plan(two_sockets(), flags({"--process-per", "node"}), 6);
  CHECK(by_node.processes == 4);
  CHECK(column(by_node, &Seat::process) == Ints{0, 0, 1, 1, 2, 3});
  CHECK(column(by_node, &Seat::node) == column(by_node, &Seat::process));
  const Plan by_socket = plan(two_sockets(), flags({"--process-per", "socket"}));
  CHECK(by_socket.workers.size() == 16);
  CHECK(column(by_socket, &Seat::socket) == column(by_socket, &Seat::process));
  CHECK(plan(two_sockets(), flags({"--process-per", "node"}), 2).processes == 2);
}

TEST_CASE("a process for each of unequal nodes oversubscribes none of them by default") {
  const Topology uneven = Topology::from(machines::xml({{0, {0, 1, 2}}, {1, {3}}}));
  CHECK(column(plan(uneven, flags({"--process-per", "node"})), &Seat::cpu) == Ints{0, 3});
}

TEST_CASE("the distance between workers is the smallest part that they share") {
  const Plan made = plan(two_sockets(), flags({"--placement", "0,0,1,2,4,8,16"}));
  CHECK(made.distance(0, 1) == Distance::same_cpu);
  CHECK(made.distance(0, 2) == Distance::same_core);
  CHECK(made.distance(0, 3) == Distance::same_cache);
  CHECK(made.distance(0, 4) == Distance::same_node);
  CHECK(made.distance(0, 5) == Distance::same_socket);
  CHECK(made.distance(6, 0) == Distance::other_socket);
  CHECK_THROWS_WITH(made.distance(0, 7), says("no worker 7"));
}

TEST_CASE("workers on nodes without memory use the nearest node that has some") {
  // Linux also leaves such nodes out of the allowed set.
  const Topology topology = Topology::from(
      machines::xml({{0, {0}, false}, {1, {1}}, {2, {2}, false}, {3, {3}}},
                    machines::four_distances("10 30 15 20 30 10 20 30 15 20 10 30 20 30 30 10"),
                    GENERATE("", "allowed_nodeset=\"0xa\"")));
  const Plan made = plan(topology, {});
  CHECK(column(made, &Seat::cpu_node) == Ints{0, 1, 2, 3});
  CHECK(column(made, &Seat::node) == Ints{3, 1, 1, 3});
}

TEST_CASE("a node without CPUs is skipped and asking for it is an error") {
  const Topology topology = Topology::from(machines::xml({{0, {0, 1}}, {5, {8, 9}}, {2, {}}}));
  CHECK(column(plan(topology, flags({"--placement", "spread"})), &Seat::node) == Ints{0, 5, 0, 5});
  CHECK(plan(topology, flags({"--process-per", "node"})).processes == 2);
  CHECK_THROWS_WITH(plan(topology, flags({"--nodes", "2"})),
                    "node 2 has no CPUs that may be used; choose --nodes among 0,5");
}

TEST_CASE("CPUs outside the cpuset get no worker") {
  const Topology topology =
      Topology::from(machines::xml({{0, {0, 1}}, {1, {2, 3}}}, "", "allowed_cpuset=\"0x6\""));
  CHECK(column(plan(topology, {}), &Seat::cpu) == Ints{1, 2});
  CHECK_THROWS_WITH(plan(topology, flags({"--placement", "0"})), says("choose among 1-2"));
}

TEST_CASE("choices that cannot be met are refused") {
  const Topology topology = two_sockets();
  CHECK(plan(topology, {}, 1024).workers.size() == 1024);
  CHECK_THROWS_WITH(plan(topology, {}, 1025), says("at most 1024"));
  CHECK_THROWS_WITH(plan(topology, {}, 2, 3), says("3 processes"));
  CHECK_THROWS_WITH(plan(topology, flags({"--nodes", "4"})), says("node 4 does not exist"));
  CHECK_THROWS_WITH(plan(topology, flags({"--nodes", "1", "--placement", "0"})),
                    says("outside --nodes"));
  CHECK_THROWS_WITH(plan(topology, flags({"--process-per", "node"}), 8, 2), says("makes 4"));
  CHECK_THROWS_WITH(plan(topology, flags({"--process-per", "node", "--placement", "none"})),
                    says("cannot be combined"));
}

TEST_CASE("a bad value names its flag") {
  const char* flag = GENERATE("--placement", "--nodes", "--bind", "--process-per");
  for (const char* value : {"", "tight", "1,", "3-1", "-1", "1-2-3", "1 ", "0-99999999999"}) {
    CHECK_THROWS_WITH(flags({flag, value}), says(flag));
  }
  CHECK_THROWS_WITH(flags({"--workers"}), "not a placement flag");
}

}  // namespace placement_tests
