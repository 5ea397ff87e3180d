// Every trial that a stage could run on a machine, with its rank. The schedule chooses among them.
#pragma once

#include "numa_bench/schedule.hpp"

namespace millrace::cli::numa_bench {

/// One CPU of each core, by node.
std::map<int, std::vector<Cpu>> crews_of(const Topology& topology);

std::vector<CoreTrial> core_trials(const Topology& topology, const Choices& choices);
std::vector<NodeTrial> node_trials(const Topology& topology, const Choices& choices);
std::vector<MachineTrial> machine_trials(const Topology& topology, const Choices& choices,
                                         const std::vector<int>& nodes);
std::vector<CacheTrial> cache_trials(const Topology& topology, const Choices& choices,
                                     std::size_t buffer_bytes);
std::vector<QueueTrial> queue_trials(const Topology& topology, const Choices& choices);
std::vector<ScalingTrial> scaling_trials(const Topology& topology);

}  // namespace millrace::cli::numa_bench
