// Holds threads and memory to their seats, and asks the kernel where they really are.
//
// Any number of threads may call these at once. A binding outlives the call, is inherited by the
// thread's children and narrows what `Topology::local()` shows them: bind only threads of your own.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <millrace/numa/placement.hpp>
#include <millrace/numa/topology.hpp>

namespace millrace {

/// What the kernel confirmed. Under `Policy::none` both are false and nothing was refused.
struct Bound {
  bool cpu = false;     ///< the thread is held to its CPUs
  bool memory = false;  ///< its allocations come from its seat's node
  std::string refusal;  ///< empty, or what was not granted and why: "memory not bound: ..."
};

/// Pins the calling thread and makes its allocations come from its seat's node. They spill to
/// other nodes when that is full, unless placement is strict. Strict placement throws `Error`
/// instead of returning a refusal. An inherited memory policy comes first: allocations never leave
/// a binding, and an interleaving or a preference stays in force, which is no refusal.
Bound bind_thread(const Topology& topology, const Placement& placement, const Seat& seat);

/// Makes pages that are not yet touched come from the seat's node, whoever touches them, and asks
/// for huge pages if the placement does. `start` is page-aligned. Returns whether they are bound;
/// if not, they lie with the thread that touches them first. Strict placement throws `Error`.
bool bind_memory(const Topology& topology, const Placement& placement, void* start,
                 std::size_t bytes, const Seat& seat);

/// The CPU that the calling thread is on at this moment.
int current_cpu();

/// The CPUs that the calling thread may run on, ascending.
std::vector<int> allowed_cpus(const Topology& topology);

/// The nodes that hold these pages, ascending. Pages count only once touched through this mapping.
/// Empty if there are none, or if the kernel will not say.
std::vector<int> nodes_holding(const Topology& topology, const void* start, std::size_t bytes);

namespace detail {

/// Spreads pages that are not yet touched over `nodes`. Returns whether the kernel agreed.
bool interleave_memory(const Topology& topology, void* start, std::size_t bytes,
                       const std::vector<int>& nodes);

/// Undoes `numactl --interleave` or `--preferred` for the calling thread. A binding stays.
void drop_memory_preference();

/// The chosen word in a kernel setting such as "always [madvise] never", or its whole first line;
/// empty if it cannot be read.
std::string kernel_setting(const std::string& path);

}  // namespace detail
}  // namespace millrace
