#include "numa_bench/trials.hpp"

#include <algorithm>
#include <bit>

#include <millrace/containers/buffer.hpp>

#include "numa_bench/measure/noise.hpp"
#include "numa_bench/report/report.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr double figure_samples = timed_samples + 1;
constexpr double thread_start_s = 100e-6;

Cost cost_of(int rank, double figures, std::size_t threads) {
  return {rank, figures * figure_samples, thread_start_s * static_cast<double>(threads + 2)};
}

std::vector<int> ids_of(const std::vector<Cpu>& cpus) {
  std::vector<int> ids;
  for (const Cpu& cpu : cpus) ids.push_back(cpu.id);
  return ids;
}

// The nodes with CPUs, from the nearest to this memory to the farthest.
std::vector<int> by_distance(const Topology& topology, int memory_node) {
  std::set<std::pair<int, int>> ranked;
  for (const Cpu& cpu : topology.cpus()) {
    const int distance = cpu.node < 0 ? 20 : topology.node_distance(cpu.node, memory_node);
    ranked.emplace(cpu.node == memory_node ? 0 : distance, cpu.node);
  }
  std::vector<int> nodes;
  for (const auto& entry : ranked) nodes.push_back(entry.second);
  return nodes;
}

// What a way from a node's CPUs to a node's memory is to the run.
struct Route {
  bool nearest = false;  // for that memory, or for CPUs that have none of their own
  bool farthest = false;
  bool showcase = false;  // the first node's nearest, which stands for all

  // Negative if it is never measured.
  int rank_of(const Operation& operation, bool all_cores) const {
    const bool read = operation.name == "read";
    const bool basic = read || operation.name == "write" || operation.name == "copy";
    if (showcase) return all_cores || basic ? 0 : 3;
    if (all_cores && nearest) return read || operation.name == "triad" ? 0 : 3;
    if (all_cores && read) return farthest ? 0 : 2;
    if (!basic) return -1;
    return all_cores ? 5 : nearest ? 3 : 6;
  }
};

// The node's other cores; failing those, any other CPUs.
std::vector<int> chaser_and_load(const Topology& topology, const std::vector<int>& crew) {
  std::vector<int> cpus = crew;
  for (const Cpu& cpu : topology.cpus()) {
    if (crew.size() == 1 && cpu.id != crew[0]) cpus.push_back(cpu.id);
  }
  return cpus;
}

void add_route(std::vector<NodeTrial>& trials, const Topology& topology, Route route, int cpu_node,
               int memory_node, const std::vector<int>& crew) {
  using Kind = NodeTrial::Kind;
  for (const std::size_t threads : std::set{std::size_t{1}, crew.size()}) {
    for (const Operation& operation : operations()) {
      const int rank = route.rank_of(operation, threads == crew.size());
      if (rank < 0) continue;
      trials.push_back({cost_of(rank, 1, threads),
                        Kind::bandwidth,
                        cpu_node,
                        memory_node,
                        {crew.begin(), crew.begin() + static_cast<int>(threads)},
                        &operation});
    }
  }
  // Idle latency needs only half the time: a sample still has thousands of loads.
  trials.push_back({cost_of(route.nearest || route.farthest ? 0 : 1, 0.5, 1),
                    Kind::idle_latency,
                    cpu_node,
                    memory_node,
                    {crew[0]}});
  if (const std::vector<int> cpus = chaser_and_load(topology, crew);
      route.nearest && cpus.size() > 1) {
    trials.push_back(
        {cost_of(route.showcase ? 0 : 4, load_percents.size(), load_percents.size() * cpus.size()),
         Kind::loaded_latency, cpu_node, memory_node, cpus});
  }
}

// The given nodes that lie within one socket, by that socket.
std::map<int, std::vector<int>> nodes_by_socket(const Topology& topology,
                                                const std::vector<int>& nodes) {
  std::map<int, std::set<int>> sockets_of;
  for (const Cpu& cpu : topology.cpus()) sockets_of[cpu.node].insert(cpu.socket);
  std::map<int, std::vector<int>> result;
  for (const int node : nodes) {
    if (sockets_of[node].size() == 1) result[*sockets_of[node].begin()].push_back(node);
  }
  return result;
}

void add_socket_trials(std::vector<MachineTrial>& trials, const Topology& topology, Effort effort,
                       const std::vector<int>& nodes) {
  std::map<int, std::vector<int>> cores;
  for (const Cpu& cpu : topology.cpus()) {
    if (cpu.sibling == 0) cores[cpu.socket].push_back(cpu.id);
  }
  if (cores.size() < 2) return;
  for (const auto& [to, targets] : nodes_by_socket(topology, nodes)) {
    const auto after = cores.upper_bound(to);
    const int next = (after == cores.end() ? cores.begin() : after)->first;
    for (const auto& [from, ids] : cores) {
      std::map<int, std::vector<int>> cpus;
      for (std::size_t i = 0; i < ids.size(); ++i) {
        cpus[targets[i * targets.size() / ids.size()]].push_back(ids[i]);
      }
      const bool essential = effort != Effort::quick || cores.size() <= 8 || from == next;
      for (const std::string_view name : {"read", "write", "triad"}) {
        const int rank = name != "read" ? 3 : essential ? 0 : 1;
        trials.push_back(
            {cost_of(rank, 1, ids.size()), "socket", from, to, cpus, &operation_named(name)});
      }
    }
  }
}

// The worker counts to try, each with its rank: those that fill a part of the machine come first.
std::map<std::size_t, int> worker_counts(const Topology& topology, const Plan& full) {
  const std::size_t cores = full.workers.size();
  std::map<std::size_t, int> counts{{1, 0}, {cores, 0}};
  for (const auto part : {&Seat::cache, &Seat::cpu_node, &Seat::socket}) {
    const auto beside_first = [&](const Seat& seat) { return seat.*part == full.workers[0].*part; };
    counts.emplace(std::ranges::count_if(full.workers, beside_first), 0);
  }
  if (topology.cpu_quota() == 0) {
    counts.emplace(std::min(topology.cpus().size(), detail::max_planned_workers), 1);
  }
  for (std::size_t count = std::bit_floor(cores); count > 1; count /= 2) counts.emplace(count, 3);
  return counts;
}

}  // namespace

std::map<int, std::vector<Cpu>> crews_of(const Topology& topology) {
  std::map<int, std::vector<Cpu>> crews;
  for (const Cpu& cpu : topology.cpus()) {
    if (cpu.sibling == 0) crews[cpu.node].push_back(cpu);
  }
  return crews;
}

std::vector<CoreTrial> core_trials(const Topology& topology, const Choices& choices) {
  std::vector<CpuPair> pairs = choices.pairs;
  std::size_t essential = pairs.size();
  if (pairs.empty()) {
    const std::size_t limit = choices.effort == Effort::exhaustive ? max_side / 2
                              : choices.effort == Effort::quick    ? 32
                                                                   : 100;
    const std::vector<Cpu> cpus = sample_cpus(topology.cpus(), limit);
    pairs = all_pairs_among(cpus);
    essential = essential_pairs(cpus).size();
  }
  std::vector<CoreTrial> trials;
  std::set<std::pair<int, int>> seen;
  for (const CpuPair& pair : pairs) {
    if (!seen.insert(std::minmax(pair.first.id, pair.second.id)).second) continue;
    trials.push_back(
        {{trials.size() < essential ? 0 : 1, 2 * timed_samples, 3 * thread_start_s}, pair});
  }
  return trials;
}

std::vector<NodeTrial> node_trials(const Topology& topology, const Choices& choices) {
  const std::map<int, std::vector<Cpu>> crews = crews_of(topology);
  const auto measured = [&](int node) {
    return std::ranges::count(choices.memory_nodes, node) > 0;
  };
  std::vector<NodeTrial> trials;
  for (const int memory_node : choices.memory_nodes) {
    const std::vector<int> order = by_distance(topology, memory_node);
    const bool first = memory_node == choices.memory_nodes[0];
    const std::ptrdiff_t start = std::ssize(trials);
    for (const auto& [cpu_node, crew] : crews) {
      const int home =
          measured(crew[0].memory_node) ? crew[0].memory_node : choices.memory_nodes[0];
      const Route route{.nearest = cpu_node == order.front() || crew[0].memory_node == memory_node,
                        .farthest = cpu_node == order.back() || home == memory_node,
                        .showcase = first && cpu_node == order.front()};
      add_route(trials, topology, route, cpu_node, memory_node, ids_of(crew));
    }
    std::stable_partition(trials.begin() + start, trials.end(), [](const NodeTrial& trial) {
      return trial.kind == NodeTrial::Kind::bandwidth;
    });
  }
  return trials;
}

std::vector<MachineTrial> machine_trials(const Topology& topology, const Choices& choices,
                                         const std::vector<int>& nodes) {
  std::map<int, std::vector<int>> local;
  std::vector<int> all;
  for (const Cpu& cpu : topology.cpus()) {
    if (cpu.sibling != 0) continue;
    all.push_back(cpu.id);
    if (std::ranges::count(nodes, cpu.memory_node) > 0) local[cpu.memory_node].push_back(cpu.id);
  }
  std::vector<MachineTrial> trials;
  for (const Operation& operation : operations()) {
    if (!local.empty())
      trials.push_back({cost_of(0, 1, all.size()), "local", -1, -1, local, &operation});
  }
  add_socket_trials(trials, topology, choices.effort, nodes);
  for (const Operation& operation : operations()) {
    const bool essential = operation.name == "read" || operation.name == "triad";
    if (!essential && nodes.size() == 1) continue;
    trials.push_back({cost_of(essential ? 0 : 2, 1, all.size()),
                      "interleaved",
                      -1,
                      -1,
                      {{-1, all}},
                      &operation});
  }
  return trials;
}

std::vector<CacheTrial> cache_trials(const Topology& topology, const Choices& choices,
                                     std::size_t buffer_bytes) {
  const int node = choices.memory_nodes[0];
  const int cpu = crews_of(topology).at(by_distance(topology, node)[0])[0].id;
  const std::size_t top = std::min<std::size_t>(
      buffer_bytes, std::max<std::size_t>(std::bit_ceil(8 * topology.cache_bytes()), 64 << 20));
  std::vector<CacheTrial> trials;
  for (std::size_t power = 4096; power <= top; power *= 2) {
    for (const std::size_t bytes : {power, power + power / 2}) {
      Cost cost = cost_of(bytes == power ? 0 : 1, 3, 3);
      cost.setup_s += static_cast<double>(bytes) / 3e9;
      if (bytes <= top && (bytes == power || choices.effort != Effort::quick))
        trials.push_back({cost, cpu, node, bytes});
    }
  }
  return trials;
}

std::vector<QueueTrial> queue_trials(const Topology& topology, const Choices& choices) {
  using Variant = QueueTrial::Variant;
  const std::vector<Cpu>& cpus = topology.cpus();
  std::vector<CpuPair> pairs = choices.pairs.empty() ? pair_of_each_class(cpus) : choices.pairs;
  if (pairs.empty()) pairs.emplace_back(cpus[0], cpus[0]);
  std::vector<std::size_t> pooled = choices.payloads_bytes;
  std::erase_if(pooled, [](std::size_t bytes) { return bytes > kBufferBytes; });

  std::vector<QueueTrial> trials;
  const auto add = [&](int rank, const Cpu& from, const Cpu& to, Variant variant) {
    const auto& sizes =
        variant.pool_at_receiver || !variant.recycling ? pooled : choices.payloads_bytes;
    Cost cost = cost_of(rank, 3 * static_cast<double>(sizes.size()), 2);
    cost.setup_s += 0.005;
    if (!sizes.empty()) trials.push_back({cost, {from, to}, variant, sizes});
  };
  std::set<std::pair<int, int>> directions;
  for (const auto& [from, to] : pairs) directions.emplace(from.id, to.id);
  for (const CpuPair& pair : pairs) {
    const auto& [from, to] = pair;
    add(0, from, to, {});
    if (directions.emplace(to.id, from.id).second) add(0, to, from, {});
    const bool last = &pair == &pairs.back();
    add(last ? 0 : 1, from, to, {.processes = true});
    if (from.memory_node != to.memory_node) add(last ? 0 : 2, from, to, {.pool_at_receiver = true});
    add(last ? 0 : 3, from, to, {.recycling = false});
  }
  return trials;
}

std::vector<ScalingTrial> scaling_trials(const Topology& topology) {
  const std::array<ScalingTrial, 3> kinds{{
      {{}, "compact", "--placement compact", {.always_pin = true}},
      {{}, "spread", "--placement spread", {.policy = Placement::Policy::spread}},
      {{}, "process per node", "--process-per node", {.process_per = Placement::ProcessPer::node}},
  }};
  std::vector<ScalingTrial> trials;
  std::set<std::pair<std::size_t, std::set<int>>> seen;  // Equal plans are measured once.
  const Plan full = plan(topology, kinds[0].placement);
  for (const auto& [count, rank] : worker_counts(topology, full)) {
    for (ScalingTrial trial : kinds) {
      trial.plan = plan(topology, trial.placement, count);
      std::set<int> cpus;
      for (const Seat& seat : trial.plan.workers) cpus.insert(seat.cpu);
      if (trial.plan.oversubscribed || !seen.emplace(trial.plan.processes, cpus).second) continue;
      const int later = trial.name == kinds[0].name ? 0 : count == full.workers.size() ? 1 : 2;
      trial.cost = cost_of(rank + later, 1, 3 * count);
      trial.cost.setup_s += 0.005;
      trials.push_back(std::move(trial));
    }
  }
  return trials;
}

}  // namespace millrace::cli::numa_bench
