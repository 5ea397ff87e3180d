// Which CPUs and pairs to measure when there is no time for all. CPUs come neighbours together.
#pragma once

#include <utility>
#include <vector>

#include <millrace/numa/topology.hpp>

namespace millrace::cli::numa_bench {

using Cpu = Topology::Cpu;
using CpuPair = std::pair<Cpu, Cpu>;

/// One pair of `cpus` for each distance that occurs among them, nearest first.
std::vector<CpuPair> pair_of_each_class(const std::vector<Cpu>& cpus);

/// About `limit` CPUs: the same number from each L3 group, and a pair of every class.
std::vector<Cpu> sample_cpus(const std::vector<Cpu>& cpus, std::size_t limit);

/// One of each class first and the rest shuffled, so that any beginning is a fair sample.
std::vector<CpuPair> all_pairs_among(const std::vector<Cpu>& cpus);

}  // namespace millrace::cli::numa_bench
