// One call of `execute`: what its workers share, and the two ways to start them.
#pragma once

#include <millrace/io/kernel_handles.hpp>
#include <millrace/numa/topology.hpp>
#include <millrace/shm/execute.hpp>

#include "fabric/group.hpp"

namespace millrace::detail {

class Observatory;

struct Run {
  const Config& config;
  const Topology& topology;
  const Plan& plan;
  const Group& group;
  Job& job;
  Observatory& observatory;
  std::vector<bool> part_bound;
  SharedWord refusals_told;  // A bit for each kind of refusal that some worker has warned of.
};

struct WorkerOutcome {
  std::size_t worker = 0;
  std::string result;
  std::exception_ptr exception;
};

/// Runs one process's workers as threads of the calling process, and waits for them.
std::vector<WorkerOutcome> run_threads(const Run& run, std::size_t process);

/// Forks the processes, watches them, and hands their results to the job.
void run_processes(const Run& run);

}  // namespace millrace::detail
