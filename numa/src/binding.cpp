#include <millrace/numa/binding.hpp>

#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <system_error>

#include <millrace/error.hpp>

#include "hwloc_handle.hpp"
#include "memory_policy.hpp"

namespace millrace {
namespace {

using detail::Bitmap;
using detail::Hwloc;
using detail::MemoryPolicy;

// hwloc would report success here, and do nothing.
constexpr const char* described_machine = "the topology is not this machine's";

std::string last_system_error() { return std::generic_category().message(errno); }

[[noreturn]] void fail_strictly(const Seat& seat, const std::string& refusal) {
  detail::fail(fmt::format("worker {}: {}; leave out --strict-placement to run anyway", seat.index,
                           refusal));
}

// The CPUs that a worker is held to, ascending; empty if it is free.
std::vector<int> cpus_for(const Topology& topology, const Placement& placement, const Seat& seat) {
  if (seat.cpu >= 0 && placement.bind == Placement::Bind::core) return {seat.cpu};
  if (seat.cpu < 0 && placement.nodes.empty()) return {};
  std::vector<int> ids;
  for (const Topology::Cpu& cpu : topology.cpus()) {
    const bool near = placement.bind == Placement::Bind::node ? cpu.node == seat.cpu_node
                                                              : cpu.socket == seat.socket;
    const bool chosen =
        placement.nodes.empty() || std::ranges::count(placement.nodes, cpu.node) > 0;
    if (chosen && (near || seat.cpu < 0)) ids.push_back(cpu.id);
  }
  std::ranges::sort(ids);
  return ids;
}

// Without STRICT the node is a preference: a full node slows the run instead of killing it.
int membind_flags(const Placement& placement) {
  return HWLOC_MEMBIND_BYNODESET | (placement.strict ? HWLOC_MEMBIND_STRICT : 0);
}

// Whether `numactl --interleave` or `--preferred` sends pages elsewhere than to this node.
bool inherited_policy_decides(const Topology& topology, int node) {
  const MemoryPolicy& inherited = detail::facts_of(topology).memory_policy;
  return inherited.places_pages() && inherited.nodes != std::vector{node};
}

// A preference would replace `numactl --membind`, and let pages spill out of it.
const MemoryPolicy* inherited_binding(const Topology& topology) {
  const MemoryPolicy& inherited = detail::facts_of(topology).memory_policy;
  return inherited.kind == MemoryPolicy::Kind::bind ? &inherited : nullptr;
}

// Each of the next four returns why it failed, or nothing.

std::string try_pin(const Topology& topology, const std::vector<int>& cpus) {
  if (!topology.is_local()) return described_machine;
  if (hwloc_set_cpubind(Hwloc::of(topology), Bitmap(cpus).get(), HWLOC_CPUBIND_THREAD) != 0) {
    return last_system_error();
  }
  const std::vector<int> granted = allowed_cpus(topology);
  return granted == cpus ? "" : "the kernel granted CPUs " + detail::format_index_list(granted);
}

std::string check_node(const Topology& topology, int node) {
  if (!topology.is_local()) return described_machine;
  const MemoryPolicy* binding = inherited_binding(topology);
  if (binding == nullptr || std::ranges::count(binding->nodes, node) > 0) return "";
  return fmt::format("the program's memory is {}, not {}", describe(*binding), node);
}

std::string try_area_policy(const Topology& topology, const Placement& placement, void* start,
                            std::size_t bytes, int node) {
  if (std::string why_not = check_node(topology, node); !why_not.empty()) return why_not;
  int flags = membind_flags(placement);
  if (const MemoryPolicy* binding = inherited_binding(topology)) {
    if (!placement.strict && detail::prefer_within(*binding, start, bytes, node)) return "";
    flags |= HWLOC_MEMBIND_STRICT;
  }
  const Bitmap nodes(std::vector{node});
  const int status = hwloc_set_area_membind(Hwloc::of(topology), start, bytes, nodes.get(),
                                            HWLOC_MEMBIND_BIND, flags);
  return status == 0 ? "" : last_system_error();
}

std::string try_memory_policy(const Topology& topology, const Placement& placement, int node) {
  if (std::string why_not = check_node(topology, node); !why_not.empty()) return why_not;
  if (const MemoryPolicy* binding = inherited_binding(topology); binding && !placement.strict) {
    // Within a binding the kernel takes the nearest node first, which is the seat's.
    return detail::adopt_binding(*binding) ? "" : last_system_error();
  }
  const int flags = membind_flags(placement) | HWLOC_MEMBIND_THREAD;
  const Bitmap nodes(std::vector{node});
  const int status = hwloc_set_membind(Hwloc::of(topology), nodes.get(), HWLOC_MEMBIND_BIND, flags);
  return status == 0 ? "" : last_system_error();
}

}  // namespace

Bound bind_thread(const Topology& topology, const Placement& placement, const Seat& seat) {
  Bound bound;
  const auto granted = [&](std::string_view what, const std::string& why_not) {
    if (why_not.empty()) return true;
    bound.refusal += fmt::format("{}{}: {}", bound.refusal.empty() ? "" : "; ", what, why_not);
    return false;
  };
  if (const std::vector<int> cpus = cpus_for(topology, placement, seat); !cpus.empty()) {
    bound.cpu = granted("CPU not bound", try_pin(topology, cpus));
  } else if (detail::facts_of(topology).openmp_undone) {
    // A free thread would otherwise inherit the one place that OpenMP gave its parent.
    std::vector<int> all;
    for (const Topology::Cpu& cpu : topology.cpus()) all.push_back(cpu.id);
    std::ranges::sort(all);
    granted("still bound by OpenMP", try_pin(topology, all));
  }
  if (seat.node >= 0 && !inherited_policy_decides(topology, seat.node)) {
    bound.memory = granted("memory not bound", try_memory_policy(topology, placement, seat.node));
  }
  if (placement.strict && !bound.refusal.empty()) fail_strictly(seat, bound.refusal);
  return bound;
}

bool bind_memory(const Topology& topology, const Placement& placement, void* start,
                 std::size_t bytes, const Seat& seat) {
  if (placement.huge_pages && ::madvise(start, bytes, MADV_HUGEPAGE) != 0 && placement.strict) {
    fail_strictly(seat, "no huge pages: " + last_system_error());
  }
  if (seat.node < 0 || inherited_policy_decides(topology, seat.node)) return false;
  const std::string why_not = try_area_policy(topology, placement, start, bytes, seat.node);
  if (placement.strict && !why_not.empty()) fail_strictly(seat, "memory not bound: " + why_not);
  return why_not.empty();
}

bool detail::interleave_memory(const Topology& topology, void* start, std::size_t bytes,
                               const std::vector<int>& nodes) {
  return topology.is_local() &&
         hwloc_set_area_membind(Hwloc::of(topology), start, bytes, Bitmap(nodes).get(),
                                HWLOC_MEMBIND_INTERLEAVE, HWLOC_MEMBIND_BYNODESET) == 0;
}

int current_cpu() { return ::sched_getcpu(); }

std::vector<int> allowed_cpus(const Topology& topology) {
  const Bitmap cpus;
  const bool known = topology.is_local() &&
                     hwloc_get_cpubind(Hwloc::of(topology), cpus.get(), HWLOC_CPUBIND_THREAD) == 0;
  return known ? cpus.indices() : std::vector<int>();
}

std::vector<int> nodes_holding(const Topology& topology, const void* start, std::size_t bytes) {
  const Bitmap nodes;
  const bool known =
      topology.is_local() && hwloc_get_area_memlocation(Hwloc::of(topology), start, bytes,
                                                        nodes.get(), HWLOC_MEMBIND_BYNODESET) == 0;
  return known ? nodes.indices() : std::vector<int>();
}

std::string detail::kernel_setting(const std::string& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  const std::size_t open = line.find('[');
  return open == std::string::npos ? line : line.substr(open + 1, line.find(']') - open - 1);
}

}  // namespace millrace
