#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>

#include <millrace/error.hpp>
#include <millrace/numa/placement.hpp>

#include "machines.hpp"
#include "support/catch.hpp"

namespace topology_tests {

using namespace millrace;
using support::says;
namespace fs = std::filesystem;

struct Folder {
  fs::path path = fs::temp_directory_path() / fmt::format("millrace-topology-{}", ::getpid());
  ~Folder() { fs::remove_all(path); }

  std::string write(const std::string& name, const std::string& text) const {
    fs::create_directories((path / name).parent_path());
    std::ofstream(path / name) << text;
    return path / name;
  }
};

TEST_CASE("a topology without packages or caches or memory is flat and warns") {
  const Plan bare = plan(Topology::from("pu:3"), {});
  CHECK(machines::column(bare, &Seat::cpu) == std::vector{0, 1, 2});
  CHECK(machines::column(bare, &Seat::node) == std::vector{0, 0, 0});
  REQUIRE(bare.warnings.size() == 2);
  CHECK_THAT(bare.warnings[0], says("no packages"));
  CHECK_THAT(bare.warnings[1], says("no caches"));

  const Plan empty = plan(Topology::from(machines::xml({{0, {0, 1}, false}})), {});
  CHECK(machines::column(empty, &Seat::node) == std::vector{0, 0});
  CHECK_THAT(empty.warnings.at(0), says("no memory"));
}

TEST_CASE("of several nodes beside a CPU the nearest and first is its own") {
  const Topology topology = Topology::from("package:2 [numa] l3:2 [numa] [numa] core:1 pu:1");
  CHECK(topology.nodes().size() == 10);
  CHECK(machines::column(plan(topology, {}), &Seat::node) == std::vector{0, 2, 5, 7});
  CHECK_FALSE(topology.node(1)->has_cpus);
}

TEST_CASE("an XML file loads with a byte order mark and Windows line ends") {
  std::string text = "\xef\xbb\xbf<?xml version='1.0'?>\r\n<!-- two nodes -->\r\n";
  for (const char c : machines::xml({{0, {0}}, {1, {1}}})) {
    text += c == '\n' ? "\r\n" : std::string(1, c);
  }
  const Folder folder;
  const Topology topology = Topology::from(folder.write("a machine", text));
  CHECK(topology.nodes().size() == 2);
  CHECK_FALSE(topology.is_local());
}

TEST_CASE("a bad description is an error and never this machine") {
  const Folder folder;
  const std::string good = machines::xml({{0, {0, 1}}});
  CHECK_THROWS_WITH(Topology::from(""), says("neither a file nor"));
  CHECK_THROWS_WITH(Topology::from("package:two"), says("neither a file nor"));
  CHECK_THROWS_WITH(Topology::from("missing.xml"), says("cannot open"));
  CHECK_THROWS_WITH(Topology::from("/"), says("cannot read"));
  CHECK_THROWS_WITH(Topology::from("package:999 core:999 pu:999"), says("more than 16384"));
  CHECK_THROWS_WITH(Topology::from("<topology version=\"3.0\"></topology>"), says("version 3"));
  std::string lacking = good;  // hwloc 2.9 crashes on this.
  lacking.replace(lacking.find("complete_nodeset", lacking.find("NUMANode")), 8, "mistyped");
  CHECK_THROWS_WITH(Topology::from(lacking), says("cannot read"));
  for (std::size_t length = 0; length + 2 < good.size(); length += 37) {
    CHECK_THROWS_AS(Topology::from(folder.write("cut", good.substr(0, length))), Error);
  }
}

TEST_CASE("hwloc's variables replace this machine and a bad one is an error") {
  ::setenv("HWLOC_SYNTHETIC", "package:3 core:5 pu:1", 1);
  CHECK(Topology::local().cpus().size() == 15);
  CHECK_FALSE(Topology::local().is_local());
  CHECK(Topology::from("pu:7").cpus().size() == 7);
  ::setenv("HWLOC_SYNTHETIC", "nonsense", 1);
  CHECK_THROWS_AS(Topology::local(), Error);
  ::unsetenv("HWLOC_SYNTHETIC");
  ::setenv("HWLOC_XMLFILE", "/no/such/file", 1);
  CHECK_THROWS_WITH(Topology::local(), says("/no/such/file"));
  ::unsetenv("HWLOC_XMLFILE");
}

TEST_CASE("loading this machine starts no thread") {
  const auto threads = [] { return std::distance(fs::directory_iterator("/proc/self/task"), {}); };
  const auto before = threads();
  const Topology topology = Topology::local();
  CHECK(threads() <= before);
  CHECK(topology.is_local());
}

TEST_CASE("the CPU quota is the tightest among a cgroup and its ancestors") {
  const Folder root;
  CHECK(detail::cgroup_cpu_quota(root.path) == 0);
  SECTION("version 2") {
    root.write("proc/self/cgroup", "0::/jobs/one/step\n");
    root.write("sys/fs/cgroup/jobs/one/step/cpu.max", "max 100000\n");
    CHECK(detail::cgroup_cpu_quota(root.path) == 0);
    root.write("sys/fs/cgroup/jobs/one/cpu.max", "400000 100000\n");
    root.write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
    CHECK(detail::cgroup_cpu_quota(root.path) == 2.5);
  }
  SECTION("version 1 in a container that sees only its own group") {
    root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/1f\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
    CHECK(detail::cgroup_cpu_quota(root.path) == 0);
    root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
    CHECK(detail::cgroup_cpu_quota(root.path) == 0.5);
  }
}

TEST_CASE("the room for memory is the least that the process's own cgroups have left") {
  const Folder root;
  CHECK(detail::cgroup_memory_room(root.path) == ~std::uint64_t{0});
  SECTION("version 2, with the limit on a job above the step") {
    root.write("proc/self/cgroup", "0::/slurm/job_7/step_0\n");
    root.write("sys/fs/cgroup/slurm/job_7/step_0/memory.max", "max\n");
    root.write("sys/fs/cgroup/slurm/job_7/memory.max", "9000\n");
    root.write("sys/fs/cgroup/slurm/job_7/memory.current", "5000\n");
    root.write("sys/fs/cgroup/slurm/job_7/memory.stat", "anon 2000\ninactive_file 3000\n");
    root.write("sys/fs/cgroup/slurm/job_8/memory.max", "10\n");
    CHECK(detail::cgroup_memory_room(root.path) == 7000);
    root.write("sys/fs/cgroup/slurm/memory.high", "4000\n");
    CHECK(detail::cgroup_memory_room(root.path) == 4000);
  }
  SECTION("version 1") {
    root.write("proc/self/cgroup", "4:memory:/slurm/job_7\n0::/\n");
    root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    root.write("sys/fs/cgroup/memory/slurm/job_7/memory.limit_in_bytes", "9000\n");
    root.write("sys/fs/cgroup/memory/slurm/job_7/memory.usage_in_bytes", "1000\n");
    CHECK(detail::cgroup_memory_room(root.path) == 8000);
  }
}

}  // namespace topology_tests
