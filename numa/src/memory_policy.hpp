// The memory policy that a program inherits. This asks the kernel itself: hwloc reports a
// preference as a binding, and does not know a binding with NUMA balancing.
#pragma once

#include <millrace/numa/topology.hpp>

namespace millrace::detail {

/// That of the calling thread, within the `allowed` nodes of its cpuset.
MemoryPolicy inherited_memory_policy(const std::vector<int>& allowed);

/// Gives the calling thread this binding. Sets `errno` if it returns false.
bool adopt_binding(const MemoryPolicy& binding);

/// Takes pages from `node` first, and from the rest of the binding when that is full. Returns false
/// before Linux 5.17, which cannot.
bool prefer_within(const MemoryPolicy& binding, void* start, std::size_t bytes, int node);

}  // namespace millrace::detail
