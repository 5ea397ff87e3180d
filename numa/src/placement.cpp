#include <millrace/numa/placement.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include <millrace/error.hpp>
#include <millrace/numa/binding.hpp>

namespace millrace {
namespace {

using Cpus = std::vector<Topology::Cpu>;
using Policy = Placement::Policy;
using detail::fail;

std::string usable_cpu_list(const Topology& topology) {
  std::set<int> ids;
  for (const Topology::Cpu& cpu : topology.cpus()) ids.insert(cpu.id);
  return detail::format_index_list({ids.begin(), ids.end()});
}

void check_nodes(const Topology& topology, const std::vector<int>& wanted) {
  std::vector<int> with_cpus;
  for (const Topology::Node& node : topology.nodes()) {
    if (node.has_cpus) with_cpus.push_back(node.id);
  }
  for (const int id : wanted) {
    const Topology::Node* node = topology.node(id);
    if (node != nullptr && node->has_cpus) continue;
    fail(fmt::format("node {} {}; choose --nodes among {}", id,
                     node == nullptr ? "does not exist" : "has no CPUs that may be used",
                     detail::format_index_list(with_cpus)));
  }
}

// The CPUs that the user's choices leave: as listed, or else neighbours together.
Cpus candidates(const Topology& topology, const Placement& placement) {
  check_nodes(topology, placement.nodes);
  const auto excluded = [&](const Topology::Cpu& cpu) {
    return !placement.nodes.empty() && std::ranges::count(placement.nodes, cpu.node) == 0;
  };
  Cpus cpus;
  if (placement.policy != Policy::list) {
    cpus = topology.cpus();
    std::erase_if(cpus, excluded);
    return cpus;
  }
  if (placement.cpus.empty()) fail("the list of CPUs for placement is empty");
  for (const int id : placement.cpus) {
    const Topology::Cpu* cpu = topology.cpu(id);
    if (cpu == nullptr) {
      fail(fmt::format("CPU {} does not exist or may not be used; choose among {}", id,
                       usable_cpu_list(topology)));
    }
    if (excluded(*cpu)) fail(fmt::format("CPU {} is on node {}, outside --nodes", id, cpu->node));
    cpus.push_back(*cpu);
  }
  return cpus;
}

// Reorders so that the groups of equal `part` take turns, each keeping its own order.
Cpus take_turns(const Cpus& cpus, int Topology::Cpu::* part) {
  std::map<int, int> taken;
  std::multimap<int, Topology::Cpu> by_turn;
  for (const Topology::Cpu& cpu : cpus) by_turn.emplace(taken[cpu.*part]++, cpu);
  Cpus result;
  for (const auto& entry : by_turn) result.push_back(entry.second);
  return result;
}

// Moves the first L3 group, node or socket that has room for all workers to the front, so that
// they do not straddle a border just to fill the gaps that other programs have left.
void start_where_all_fit(Cpus& cpus, std::size_t workers) {
  for (const auto part : {&Topology::Cpu::cache, &Topology::Cpu::node, &Topology::Cpu::socket}) {
    std::map<int, std::size_t> room;
    for (const Topology::Cpu& cpu : cpus) {
      if (++room[cpu.*part] < workers) continue;
      const int chosen = cpu.*part;
      std::ranges::stable_partition(cpus, [&](const auto& own) { return own.*part == chosen; });
      return;
    }
  }
}

Cpus best_first(const Cpus& cpus, Policy policy, const std::map<int, int>& claims,
                std::size_t workers) {
  if (policy == Policy::list) return cpus;
  const auto claims_on = [&](const Topology::Cpu& cpu) {
    return claims.contains(cpu.id) ? claims.at(cpu.id) : 0;
  };
  std::map<int, int> on_core;
  for (const Topology::Cpu& cpu : cpus) on_core[cpu.core] += claims_on(cpu);
  std::map<std::array<int, 4>, Cpus> tiers;
  for (const Topology::Cpu& cpu : cpus) {
    tiers[{claims_on(cpu), on_core[cpu.core], cpu.sibling, cpu.slowness}].push_back(cpu);
  }
  if (policy == Policy::compact && !claims.empty()) {
    start_where_all_fit(tiers.begin()->second, workers);
  }
  Cpus result;
  for (auto& [rank, tier] : tiers) {
    if (policy == Policy::spread) {
      // The last pass counts most: every node gets a worker before any gets a second.
      tier = take_turns(tier, &Topology::Cpu::cache);
      tier = take_turns(tier, &Topology::Cpu::node);
      tier = take_turns(tier, &Topology::Cpu::socket);
      tier = take_turns(tier, &Topology::Cpu::node);
    }
    result.insert(result.end(), tier.begin(), tier.end());
  }
  return result;
}

// The CPUs of each process under `process_per`; otherwise one group, which all processes share.
std::vector<Cpus> process_groups(const Cpus& cpus, Placement::ProcessPer per) {
  if (per == Placement::ProcessPer::none) return {cpus};
  std::map<int, std::size_t> position;
  std::vector<Cpus> groups;
  for (const Topology::Cpu& cpu : cpus) {
    const int key = per == Placement::ProcessPer::node ? cpu.node : cpu.socket;
    if (position.try_emplace(key, groups.size()).second) groups.emplace_back();
    groups[position[key]].push_back(cpu);
  }
  return groups;
}

std::size_t default_workers(double quota, const std::vector<Cpus>& groups, Policy policy) {
  // Processes are of one size, so the smallest group sets it.
  std::size_t each = detail::max_planned_workers;
  for (const Cpus& group : groups) {
    const auto cores = std::ranges::count(group, 0, &Topology::Cpu::sibling);
    each = std::min(each, policy == Policy::list ? group.size() : static_cast<std::size_t>(cores));
  }
  std::size_t workers = std::min(each * groups.size(), detail::max_planned_workers);
  if (quota > 0 && policy != Policy::list) {
    workers = std::min(workers, static_cast<std::size_t>(quota));
  }
  return std::max<std::size_t>(workers, 1);
}

// A quota below the number of cores means a container that shares them with others, which it
// cannot see. If each pinned its workers, all would choose the same first CPUs.
bool left_to_kernel(const Topology& topology, const Placement& placement, double quota) {
  const bool by_default = placement.policy == Policy::compact && placement.nodes.empty() &&
                          placement.bind == Placement::Bind::core &&
                          placement.process_per == Placement::ProcessPer::none &&
                          !placement.strict && !placement.always_pin;
  const auto cores = std::ranges::count(topology.cpus(), 0, &Topology::Cpu::sibling);
  return placement.policy == Policy::none ||
         (by_default && quota > 0 && quota < static_cast<double>(cores));
}

// Starts again at the best CPU when there are too few.
void append_first(Cpus& chosen, const Cpus& order, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) chosen.push_back(order[i % order.size()]);
}

void note_oversubscription(Plan& plan, double quota, const Cpus& chosen) {
  std::set<int> distinct;
  for (const Topology::Cpu& cpu : chosen) distinct.insert(cpu.id);
  if (distinct.size() < chosen.size()) {
    plan.warnings.push_back(fmt::format("oversubscribed: {} workers share {} CPU{}", chosen.size(),
                                        distinct.size(), distinct.size() == 1 ? "" : "s"));
  } else if (quota > 0 && static_cast<double>(chosen.size()) > std::max(quota, 1.0)) {
    plan.warnings.push_back(fmt::format(
        "oversubscribed: {} workers share a cgroup quota of {:g} CPUs", chosen.size(), quota));
  } else {
    return;
  }
  plan.oversubscribed = true;
}

// Asking for huge pages succeeds even where the kernel is set never to give any. Threads use
// private memory and processes shared memory, and each has its own setting.
void check_huge_pages(Plan& plan, const Placement& placement) {
  const std::string path = std::string("/sys/kernel/mm/transparent_hugepage/") +
                           (plan.processes > 1 ? "shmem_enabled" : "enabled");
  const std::string mode = detail::kernel_setting(path);
  if (!mode.empty() && mode != "never" && mode != "deny") return;
  const std::string refusal =
      mode.empty() ? "no huge pages: the kernel has no transparent ones"
                   : fmt::format("no huge pages: {} is '{}' and needs to be '{}'", path, mode,
                                 plan.processes > 1 ? "advise" : "madvise");
  if (placement.strict) fail(refusal + "; leave out --strict-placement to run anyway");
  plan.warnings.push_back(refusal);
}

}  // namespace

Distance Plan::distance(std::size_t a, std::size_t b) const {
  const auto cpu_of = [&](std::size_t index) {
    if (index >= workers.size()) {
      fail(fmt::format("there is no worker {} among {}", index, workers.size()));
    }
    const Seat& seat = workers[index];
    return Topology::Cpu{seat.cpu, seat.core, seat.cache, seat.cpu_node, seat.node, seat.socket};
  };
  return detail::distance_between(cpu_of(a), cpu_of(b));
}

Plan plan(const Topology& topology, const Placement& placement, std::size_t workers,
          std::size_t processes) {
  return detail::plan_among({topology.cpu_quota()}, topology, placement, workers, processes);
}

Plan detail::plan_among(const Neighbours& neighbours, const Topology& topology,
                        const Placement& placement, std::size_t workers, std::size_t processes) {
  if (std::max(workers, processes) > detail::max_planned_workers) {
    fail(fmt::format("at most {} workers are supported, not {}", detail::max_planned_workers,
                     std::max(workers, processes)));
  }
  const bool grouped = placement.process_per != Placement::ProcessPer::none;
  const bool placed = !left_to_kernel(topology, placement, neighbours.cpu_quota);
  if (grouped && !placed) fail("--process-per cannot be combined with --placement none");
  const std::vector<Cpus> groups =
      process_groups(candidates(topology, placement), placement.process_per);
  if (workers == 0) {
    workers = std::max(default_workers(neighbours.cpu_quota, groups, placement.policy), processes);
  }
  if (grouped) {
    const std::size_t needed = std::min(groups.size(), workers);
    if (processes > 1 && processes != needed) {
      fail(fmt::format("--process-per makes {} here, not {}; leave out --processes", needed,
                       processes));
    }
    processes = needed;
  }
  if (processes > workers) {
    fail(fmt::format("{} processes need at least as many workers, not {}", processes, workers));
  }

  Plan result{.processes = std::max<std::size_t>(processes, 1)};
  const auto share = [&](std::size_t process) {
    return workers / result.processes + (process < workers % result.processes ? 1 : 0);
  };
  Cpus chosen;
  for (std::size_t group = 0; group < (grouped ? result.processes : 1); ++group) {
    const std::size_t count = grouped ? share(group) : workers;
    append_first(chosen, best_first(groups[group], placement.policy, neighbours.claims, count),
                 count);
  }
  if (!grouped && result.processes > 1 && placement.policy != Policy::list) {
    // The workers of a process share its heap, so they get neighbouring seats.
    std::ranges::stable_sort(chosen, {}, &Topology::Cpu::core);
  }
  for (std::size_t process = 0; process < result.processes; ++process) {
    for (std::size_t i = 0; i < share(process); ++i) {
      const std::size_t index = result.workers.size();
      const Topology::Cpu cpu = placed ? chosen[index] : Topology::Cpu{};
      result.workers.push_back(
          {index, process, cpu.id, cpu.memory_node, cpu.node, cpu.core, cpu.cache, cpu.socket});
    }
  }
  if (placed) result.warnings = topology.warnings();
  if (const std::string& warning = facts_of(topology).openmp_warning; !warning.empty()) {
    result.warnings.push_back(warning);
  }
  note_oversubscription(result, neighbours.cpu_quota, chosen);
  if (placement.huge_pages && topology.is_local()) check_huge_pages(result, placement);
  return result;
}

}  // namespace millrace
