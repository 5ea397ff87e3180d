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

namespace millrace {
namespace {

using detail::Bitmap;
using detail::Hwloc;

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

// Each of the next two returns why it failed, or nothing.

std::string try_pin(const Topology& topology, const std::vector<int>& cpus) {
  if (!topology.is_local()) return described_machine;
  if (hwloc_set_cpubind(Hwloc::of(topology), Bitmap(cpus).get(), HWLOC_CPUBIND_THREAD) != 0) {
    return last_system_error();
  }
  const std::vector<int> granted = allowed_cpus(topology);
  return granted == cpus ? "" : "the kernel granted CPUs " + detail::format_index_list(granted);
}

std::string try_memory_policy(const Topology& topology, const Placement& placement, int node) {
  if (!topology.is_local()) return described_machine;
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
  }
  if (seat.node >= 0) {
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
  if (seat.node < 0) return false;
  std::string why_not = described_machine;
  if (topology.is_local()) {
    const Bitmap nodes(std::vector{seat.node});
    if (hwloc_set_area_membind(Hwloc::of(topology), start, bytes, nodes.get(), HWLOC_MEMBIND_BIND,
                               membind_flags(placement)) == 0) {
      return true;
    }
    why_not = last_system_error();
  }
  if (placement.strict) fail_strictly(seat, "memory not bound: " + why_not);
  return false;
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
