// Runs as root inside QEMU. It asks the kernel directly, not through hwloc or millrace, where each
// worker's thread and pages are. scripts/numa/machines describes the two machines.
#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#include <set>
#include <sstream>

#include <millrace/shm/execute.hpp>

#include "support/catch.hpp"

namespace {

using namespace millrace;
using support::says;
using Ints = std::vector<int>;

struct Sighting {
  int process = 0;
  int cpu = -1;
  Ints mask;
  int heap_node = -1;
  int pool_node = -1;
  int ring_node = -1;  // of a message that the previous worker wrote
  int reported_cpu = -1;
  int reported_node = -1;
  Ints distances;
  bool huge = false;
  bool huge_after_trim = false;
  bool ends_at_huge_page = false;
  Ints pool_nodes;
  int thread_policy = -1;
  int pool_policy = -1;
};

int node_of(const void* address) {
  int node = -1;
  static_cast<void>(*static_cast<const volatile char*>(address));
  return ::syscall(SYS_move_pages, 0, 1, &address, nullptr, &node, 0) == 0 ? node : -1;
}

bool in_huge_pages(const void* address) {
  const auto wanted = reinterpret_cast<std::uintptr_t>(address);
  std::ifstream maps("/proc/self/smaps");
  bool inside = false;
  for (std::string line; std::getline(maps, line);) {
    std::istringstream words(line);
    std::string first;
    words >> first;
    if (!first.ends_with(':')) {
      inside = std::stoull(first, nullptr, 16) <= wanted &&
               wanted < std::stoull(first.substr(first.find('-') + 1), nullptr, 16);
    } else if (int kib = 0; inside && (first == "AnonHugePages:" || first == "ShmemPmdMapped:")) {
      if (words >> kib && kib > 0) return true;
    }
  }
  return false;
}

Sighting look_around(Fabric& fabric) {
  Sighting seen{::getpid(), ::sched_getcpu()};
  cpu_set_t mask;
  ::sched_getaffinity(0, sizeof mask, &mask);
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) seen.mask.push_back(cpu);
  }
  // So large that malloc takes new pages, not those that a worker of an earlier run has freed.
  constexpr std::size_t heap_bytes = std::size_t{64} << 20;
  const auto heap = std::make_unique_for_overwrite<char[]>(heap_bytes);
  *static_cast<volatile char*>(&heap[heap_bytes / 2]) = 1;
  seen.heap_node = node_of(&heap[heap_bytes / 2]);

  std::vector<Buffer> buffers;  // Enough to reach a whole huge page.
  while (buffers.size() < 80) {
    buffers.push_back(fabric.pool().acquire(kBufferBytes));
    std::memset(buffers.back().data(), 1, kBufferBytes);
  }
  seen.pool_node = node_of(buffers.back().data());
  seen.huge = in_huge_pages(buffers.back().data());
  std::set<int> spanned;
  for (const Buffer& buffer : buffers) {
    spanned.insert({node_of(buffer.data()), node_of(buffer.data() + 4096)});
  }
  seen.pool_nodes.assign(spanned.begin(), spanned.end());
  const std::byte* first = buffers.front().data();
  ::syscall(SYS_get_mempolicy, &seen.thread_policy, nullptr, 0UL, nullptr, 0UL);
  ::syscall(SYS_get_mempolicy, &seen.pool_policy, nullptr, 0UL, first, long{MPOL_F_ADDR});
  const std::span<std::byte> home = fabric.pool().home();
  seen.ends_at_huge_page = reinterpret_cast<std::uintptr_t>(&home.back() + 1) % (2 << 20) == 0;
  buffers.clear();
  fabric.pool().trim();
  fabric.pool().trim();
  seen.huge_after_trim = in_huge_pages(first);

  const std::array<std::byte, 8> note{};
  fabric.send((fabric.index() + 1) % fabric.peers(), {fabric.open_channel()}, note, {});
  fabric.flush();
  const auto locate = [&](const Header&, Message& message) {
    seen.ring_node = node_of(message.note().data());
  };
  while (fabric.receive(locate) == 0) fabric.wait();

  const Site site = fabric.site(fabric.index());
  seen.reported_cpu = site.cpu ? static_cast<int>(*site.cpu) : -1;
  seen.reported_node = site.node ? static_cast<int>(*site.node) : -1;
  for (std::size_t peer = 0; peer < fabric.peers(); ++peer) {
    seen.distances.push_back(static_cast<int>(fabric.distance(peer)));
  }
  return seen;
}

std::vector<Sighting> run(const std::string& flags) {
  std::istringstream text("guest " + flags);
  const std::vector<std::string> words(std::istream_iterator<std::string>(text), {});
  std::vector<const char*> argv;
  for (const std::string& word : words) argv.push_back(word.c_str());
  return execute(Config::from_args(static_cast<int>(argv.size()), argv.data()), look_around);
}

// Runs with `flags`, and checks that each worker and all its memory are where they should be.
std::vector<Sighting> expect(const std::string& flags, const Ints& cpus, const Ints& nodes) {
  CAPTURE(flags);
  std::vector<Sighting> seen = run(flags);
  REQUIRE(seen.size() == cpus.size());
  for (std::size_t worker = 0; worker < seen.size(); ++worker) {
    CAPTURE(worker);
    CHECK(seen[worker].cpu == cpus[worker]);
    CHECK(seen[worker].mask == Ints{cpus[worker]});
    CHECK(seen[worker].reported_cpu == cpus[worker]);
    CHECK(seen[worker].heap_node == nodes[worker]);
    CHECK(seen[worker].pool_node == nodes[worker]);
    CHECK(seen[worker].ring_node == nodes[worker]);
    CHECK(seen[worker].reported_node == nodes[worker]);
  }
  return seen;
}

void set(const std::string& path, const std::string& value) {
  std::ofstream file(path);
  file << value << std::flush;
  REQUIRE(file.good());
}

// Holds this process in a cgroup with the given settings.
class Cgroup {
 public:
  explicit Cgroup(const std::vector<std::pair<std::string, std::string>>& settings) {
    set("/sys/fs/cgroup/cgroup.subtree_control", "+cpu +cpuset");
    ::mkdir("/sys/fs/cgroup/job", 0755);
    for (const auto& [name, value] : settings) set("/sys/fs/cgroup/job/" + name, value);
    set("/sys/fs/cgroup/job/cgroup.procs", "0");
  }
  ~Cgroup() {
    std::ofstream("/sys/fs/cgroup/cgroup.procs") << "0";
    ::rmdir("/sys/fs/cgroup/job");
  }
};

// What `numactl` does before it starts a program.
struct InheritedPolicy {
  InheritedPolicy(int mode, unsigned long nodes) {
    REQUIRE(::syscall(SYS_set_mempolicy, mode, &nodes, 64UL) == 0);
  }
  ~InheritedPolicy() { ::syscall(SYS_set_mempolicy, MPOL_DEFAULT, nullptr, 0UL); }
};

TEST_CASE("threads and processes and their pages are where the plan puts them", "[two]") {
  const std::string mode = GENERATE("", " --processes 2", " --processes 2 --strict-placement");
  const std::vector<Sighting> seen =
      expect("--placement compact" + mode, {0, 1, 2, 3}, {0, 0, 1, 1});
  CHECK(seen[0].distances == Ints{10, 10, 21, 21});
  CHECK((seen[0].process == seen[3].process) == mode.empty());
  expect("--placement spread --workers 2" + mode, {0, 2}, {0, 1});
  expect("--placement 3,0" + mode, {3, 0}, {1, 0});
  expect("--nodes 1" + mode, {2, 3}, {1, 1});
}

TEST_CASE("each node gets a process of its own", "[two]") {
  const std::vector<Sighting> seen = expect("--process-per node", {0, 1, 2, 3}, {0, 0, 1, 1});
  CHECK(seen[0].process == seen[1].process);
  CHECK(seen[1].process != seen[2].process);
  CHECK(seen[2].process == seen[3].process);
}

TEST_CASE("a looser binding leaves a worker its node and none leaves it the machine", "[two]") {
  const std::vector<Sighting> loose = run(GENERATE("--bind node", "--bind socket"));
  CHECK(loose.at(1).mask == Ints{0, 1});
  CHECK(loose.at(2).mask == Ints{2, 3});
  CHECK(loose.at(2).pool_node == 1);
  const Sighting free = run("--placement none").at(0);
  CHECK(free.mask == Ints{0, 1, 2, 3});
  CHECK(free.reported_cpu == -1);
}

TEST_CASE("a cpuset limits the CPUs and the memory", "[two]") {
  const Cgroup job({{"cpuset.cpus", "1-2"}, {"cpuset.mems", "1"}});
  expect("--strict-placement", {1, 2}, {1, 1});
}

TEST_CASE("memory stays inside an inherited binding", "[two]") {
  const int mode = MPOL_BIND | GENERATE(0, MPOL_F_NUMA_BALANCING);
  const std::string flags = GENERATE("--placement 0,2", "--placement 0,2 --processes 2");
  for (const unsigned long nodes : {0b01UL, 0b10UL, 0b11UL}) {
    const InheritedPolicy policy(mode, nodes);
    const Ints homes{nodes == 0b10 ? 1 : 0, nodes == 0b01 ? 0 : 1};
    for (const Sighting& seen : expect(flags, {0, 2}, homes)) {
      CHECK(seen.thread_policy == mode);  // and no preference, which would spill
      CHECK(seen.pool_policy == MPOL_BIND);
    }
  }
}

TEST_CASE("an inherited interleaving or preference is honoured and hides no node", "[two]") {
  const std::string flags = GENERATE("--placement 0,2", "--placement 0,2 --processes 2");
  const bool interleaved = GENERATE(true, false);
  const int mode = interleaved ? MPOL_INTERLEAVE : MPOL_PREFERRED;
  const InheritedPolicy policy(mode, interleaved ? 0b11 : 0b01);
  CHECK(std::ranges::all_of(Topology::local().nodes(), &Topology::Node::has_memory));
  const Sighting far = run(flags).at(1);
  CHECK(far.mask == Ints{2});
  CHECK(far.thread_policy == mode);
  CHECK(far.pool_nodes == (interleaved ? Ints{0, 1} : Ints{0}));
  CHECK(far.reported_node == -1);
}

TEST_CASE("a CPU quota limits the default number of workers and leaves them unpinned", "[two]") {
  const Cgroup job(std::vector<std::pair<std::string, std::string>>{{"cpu.max", "250000 100000"}});
  const std::vector<Sighting> free = run("");
  CHECK(free.size() == 2);
  CHECK(free.at(1).mask == Ints{0, 1, 2, 3});
  expect("--placement compact", {0, 1}, {0, 0});
}

TEST_CASE("pools get huge pages only when asked and a refusal can be an error", "[two]") {
  const bool shared = GENERATE(false, true);
  const std::string flags = shared ? "--placement 0,2 --processes 2" : "--placement 0,2";
  const std::string setting =
      std::string("/sys/kernel/mm/transparent_hugepage/") + (shared ? "shmem_enabled" : "enabled");
  set(setting, "never");
  CHECK_THROWS_WITH(run(flags + " --huge-pages --strict-placement"), says(setting));
  set(setting, shared ? "advise" : "madvise");
  CHECK_FALSE(run(flags).at(1).huge);
  const Sighting seen = expect(flags + " --huge-pages --strict-placement", {0, 2}, {0, 1})[1];
  CHECK(seen.huge);
  CHECK(seen.huge_after_trim);
  CHECK(seen.ends_at_huge_page);
}

TEST_CASE("a node without memory borrows the nearest and one without CPUs is skipped", "[four]") {
  const std::string mode = GENERATE("", " --processes 2", " --strict-placement");
  expect("--placement compact" + mode, {0, 1, 2, 3}, {0, 0, 2, 2});
  expect("--placement spread --workers 3" + mode, {0, 2, 3}, {0, 2, 2});
  CHECK_THROWS_WITH(run("--nodes 3" + mode), says("node 3 has no CPUs"));
}

TEST_CASE("only nodes with CPUs get a process", "[four]") {
  std::set<int> processes;
  for (const Sighting& seen : expect("--process-per node", {0, 2, 3}, {0, 2, 2})) {
    processes.insert(seen.process);
  }
  CHECK(processes.size() == 3);
}

}  // namespace
