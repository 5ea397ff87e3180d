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

/// Those, and one for each node that they leave out.
std::vector<CpuPair> essential_pairs(const std::vector<Cpu>& cpus);

/// About `limit` CPUs: the same number from each L3 group, with every core before any SMT sibling,
/// and those of the essential pairs.
std::vector<Cpu> sample_cpus(const std::vector<Cpu>& cpus, std::size_t limit);

/// The essential ones first and the rest shuffled, so that any beginning is a fair sample.
std::vector<CpuPair> all_pairs_among(const std::vector<Cpu>& cpus);

}  // namespace millrace::cli::numa_bench
