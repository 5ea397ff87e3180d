// With OMP_PROC_BIND or OMP_PLACES set, an OpenMP runtime pins the first thread to one place before
// `main` starts. That looks like `taskset`, but the user meant it for OpenMP's threads only.
#pragma once

#include <hwloc.h>

#include <string>
#include <vector>

namespace millrace::detail {

struct InheritedCpus {
  std::vector<int> cpus;  ///< ascending
  std::string warning;    ///< if OpenMP may be why they are not all
};

/// The CPUs that the program was started on, given the calling thread's `mask`.
InheritedCpus undo_openmp_binding(hwloc_topology_t tree, const std::vector<int>& mask);

}  // namespace millrace::detail
