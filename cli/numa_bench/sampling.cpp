#include "numa_bench/sampling.hpp"

#include <algorithm>
#include <map>
#include <random>
#include <set>

namespace millrace::cli::numa_bench {

std::vector<CpuPair> pair_of_each_class(const std::vector<Cpu>& cpus) {
  std::map<Distance, CpuPair> first;
  for (std::size_t a = 0; a < cpus.size(); ++a) {
    for (std::size_t b = a + 1; b < cpus.size(); ++b) {
      first.try_emplace(detail::distance_between(cpus[a], cpus[b]), cpus[a], cpus[b]);
    }
  }
  std::vector<CpuPair> pairs;
  for (const auto& entry : first) pairs.push_back(entry.second);
  return pairs;
}

std::vector<CpuPair> essential_pairs(const std::vector<Cpu>& cpus) {
  std::vector<CpuPair> pairs = pair_of_each_class(cpus);
  std::set<int> nodes;
  for (const auto& [a, b] : pairs) nodes.insert({a.node, b.node});
  for (const Cpu& cpu : cpus) {
    if (nodes.insert(cpu.node).second && cpu.id != cpus[0].id) pairs.emplace_back(cpus[0], cpu);
  }
  return pairs;
}

std::vector<Cpu> sample_cpus(const std::vector<Cpu>& cpus, std::size_t limit) {
  std::map<std::pair<int, int>, int> seen_in_cache;
  std::map<std::pair<int, int>, std::vector<int>> rounds;
  for (const Cpu& cpu : cpus) {
    rounds[{cpu.sibling, seen_in_cache[{cpu.sibling, cpu.cache}]++}].push_back(cpu.id);
  }
  std::set<int> chosen;
  for (const auto& [round, ids] : rounds) {
    if (!chosen.empty() && chosen.size() + ids.size() > limit) break;
    const std::size_t step = (ids.size() + limit - 1) / limit;
    for (std::size_t i = 0; i < ids.size(); i += step) chosen.insert(ids[i]);
  }
  for (const auto& [a, b] : essential_pairs(cpus)) chosen.insert({a.id, b.id});
  std::vector<Cpu> sample = cpus;
  std::erase_if(sample, [&](const Cpu& cpu) { return !chosen.contains(cpu.id); });
  return sample;
}

std::vector<CpuPair> all_pairs_among(const std::vector<Cpu>& cpus) {
  std::vector<CpuPair> pairs = essential_pairs(cpus);
  std::set<std::pair<int, int>> leading;
  for (const auto& [a, b] : pairs) leading.emplace(a.id, b.id);
  for (std::size_t a = 0; a < cpus.size(); ++a) {
    for (std::size_t b = a + 1; b < cpus.size(); ++b) {
      if (!leading.contains({cpus[a].id, cpus[b].id})) pairs.emplace_back(cpus[a], cpus[b]);
    }
  }
  std::shuffle(pairs.begin() + std::ssize(leading), pairs.end(), std::minstd_rand());
  return pairs;
}

}  // namespace millrace::cli::numa_bench
