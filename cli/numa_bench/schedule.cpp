#include "numa_bench/schedule.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include <millrace/error.hpp>

#include "numa_bench/measure/noise.hpp"
#include "numa_bench/trials.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

struct Allowance {
  double quick_s;
  double usual_s;
  double least_sample_s;
  double most_quick_sample_s;
  double most_sample_s;
};
// The shortest samples hold about 200 round trips between sockets, more bytes than a core's caches,
// a thousand messages, and a few rounds of an exchange.
constexpr std::array<Allowance, stage_names.size()> allowances{{
    {1.0, 10, 100e-6, 2e-3, 5e-3},
    {3.9, 15, 4e-3, 10e-3, 60e-3},
    {1.0, 8, 4e-3, 10e-3, 80e-3},
    {0.7, 4, 1e-3, 2e-3, 10e-3},
    {1.2, 8, 2e-3, 4e-3, 25e-3},
    {1.4, 8, 20e-3, 30e-3, 200e-3},
}};

// `setup_s` is what the stage needs besides its trials.
template <class Trial>
Agenda<Trial> fit(std::vector<Trial> trials, Stage stage, Effort effort, double setup_s = 0) {
  const Allowance& allowance = allowances[static_cast<std::size_t>(stage)];
  const double budget_s = effort == Effort::quick ? allowance.quick_s : allowance.usual_s;
  std::map<int, Cost> ranks;
  for (const Trial& trial : trials) {
    ranks[trial.cost.rank].samples += trial.cost.samples;
    ranks[trial.cost.rank].setup_s += trial.cost.setup_s;
  }
  Cost taken{0, 0, setup_s};
  for (const auto& [rank, cost] : ranks) {
    const Cost with{rank, taken.samples + cost.samples, taken.setup_s + cost.setup_s};
    // The sample of CPUs has already been cut to size.
    const bool always = rank == 0 || effort == Effort::exhaustive || stage == Stage::cores;
    if (!always && with.setup_s + with.samples * allowance.least_sample_s > budget_s) break;
    taken = with;
  }
  Agenda<Trial> agenda;
  if (trials.empty()) return agenda;
  agenda.possible = trials.size();
  std::erase_if(trials, [&](const Trial& trial) { return trial.cost.rank > taken.rank; });
  agenda.chosen = trials.size();
  agenda.trials = std::move(trials);
  agenda.sample_s =
      std::clamp((budget_s - taken.setup_s) / taken.samples,
                 allowance.least_sample_s * (effort == Effort::exhaustive ? 4 : 1),
                 effort == Effort::quick ? allowance.most_quick_sample_s : allowance.most_sample_s);
  agenda.expected_s = taken.setup_s + taken.samples * agenda.sample_s;
  return agenda;
}

void schedule_cores(Schedule& schedule, const Topology& topology, const Choices& choices) {
  std::vector<CoreTrial> trials = core_trials(topology, choices);
  schedule.core_samples = trials.size() > 100 ? timed_samples : 31;
  for (CoreTrial& trial : trials)
    trial.cost.samples = 2 * static_cast<double>(schedule.core_samples);
  schedule.cores = fit(std::move(trials), Stage::cores, choices.effort);
  const std::size_t count = topology.cpus().size();
  if (choices.pairs.empty()) schedule.cores.possible = count * (count - 1) / 2;
  if (count == 1)
    schedule.notes.emplace_back("With one CPU there is no core-to-core latency to measure.");
}

// Those that CPUs call home, since a slow expander would hold back all that is interleaved with it.
std::vector<int> whole_machine_nodes(const Topology& topology, const Choices& choices) {
  std::vector<int> nodes = choices.memory_nodes;
  std::erase_if(nodes, [&](int node) {
    return std::ranges::count(topology.cpus(), node, &Cpu::memory_node) == 0;
  });
  return nodes.empty() ? choices.memory_nodes : nodes;
}

// Buffers take at most half of what is free.
void size_buffers(Schedule& schedule, const Topology& topology, const Choices& choices,
                  const Room& room) {
  constexpr std::size_t least_bytes = 1 << 20;
  std::uint64_t most = room.total_bytes / 2;
  for (const int node : choices.memory_nodes) most = std::min(most, room.node_bytes.at(node) / 2);
  if (choices.buffer_bytes > most) {
    detail::fail(
        fmt::format("--size is more than half of what is free on a node, in the machine or in the "
                    "cgroup; {} fits",
                    size_text(most)));
  }
  std::size_t caches_bytes = 0;
  for (const auto& [node, crew] : crews_of(topology)) {
    std::set<int> caches;
    for (const Cpu& cpu : crew) caches.insert(cpu.cache);
    caches_bytes = std::max(caches_bytes, caches.size() * topology.cache_bytes());
  }
  const std::size_t wanted =
      std::bit_ceil(std::max({caches_bytes * 4, topology.cache_bytes() * 8,
                              std::size_t{choices.effort == Effort::quick ? 256U : 1024U} << 20}));
  schedule.buffer_bytes = choices.buffer_bytes > 0
                              ? choices.buffer_bytes / block_bytes * block_bytes
                              : std::min(wanted, std::bit_floor(most));
  std::size_t smallest = schedule.buffer_bytes;
  if (choices.stages.contains(Stage::machine)) {
    schedule.machine_nodes = whole_machine_nodes(topology, choices);
    const std::uint64_t share = room.total_bytes / 2 / schedule.machine_nodes.size();
    smallest = schedule.machine_bytes = share < smallest ? std::bit_floor(share) : smallest;
  }
  if (smallest < least_bytes) {
    detail::fail(fmt::format("too little memory is free to measure it: a buffer could have only {}",
                             size_text(smallest)));
  }
  if (smallest < caches_bytes * 4) {
    schedule.notes.push_back(
        fmt::format("A buffer of {} is not far beyond {} of cache, so memory looks too fast.",
                    size_text(smallest), size_text(caches_bytes)));
  }
}

void schedule_memory(Schedule& schedule, const Topology& topology, const Choices& choices) {
  // Roughly, since the cores of a node fault its pages in together.
  const auto cores = static_cast<double>(crews_of(topology).begin()->second.size());
  const auto allocation_s = [&](std::size_t bytes) {
    return static_cast<double>(bytes) * (1 / (2e9 * std::min(cores, 16.0)) + 1 / 2e10);
  };
  if (choices.stages.contains(Stage::nodes)) {
    schedule.nodes = fit(node_trials(topology, choices), Stage::nodes, choices.effort,
                         allocation_s(schedule.buffer_bytes * choices.memory_nodes.size()));
    if (topology.cpus().size() == 1) {
      schedule.notes.emplace_back("With one CPU there is no latency under load to measure.");
    }
  }
  if (choices.stages.contains(Stage::machine)) {
    schedule.machine =
        fit(machine_trials(topology, choices, schedule.machine_nodes), Stage::machine,
            choices.effort, 2 * allocation_s(schedule.machine_bytes));
  }
  if (choices.stages.contains(Stage::caches)) {
    std::vector<CacheTrial> trials = cache_trials(topology, choices, schedule.buffer_bytes);
    const double setup_s = allocation_s(trials.back().bytes);
    schedule.caches = fit(std::move(trials), Stage::caches, choices.effort, setup_s);
  }
}

void note_omissions(Schedule& schedule) {
  std::string parts;
  for (std::size_t stage = 0; stage < stage_names.size(); ++stage) {
    const Pace& pace = schedule.pace_of(static_cast<Stage>(stage));
    if (pace.chosen >= pace.possible) continue;
    parts += fmt::format("{}{} {} of {}", parts.empty() ? "" : ", ", stage_names[stage],
                         pace.chosen, pace.possible);
  }
  if (parts.empty()) return;
  schedule.notes.push_back(
      fmt::format("This run samples its trials ({}); --exhaustive measures all.", parts));
}

}  // namespace

const Pace& Schedule::pace_of(Stage stage) const {
  const std::array<const Pace*, stage_names.size()> all{&cores,  &nodes,  &machine,
                                                        &caches, &queues, &scaling};
  return *all[static_cast<std::size_t>(stage)];
}

double Schedule::expected_s() const {
  double total_s = 0;
  for (std::size_t stage = 0; stage < stage_names.size(); ++stage) {
    total_s += pace_of(static_cast<Stage>(stage)).expected_s;
  }
  return total_s;
}

Schedule make_schedule(const Topology& topology, const Choices& choices, const Room& room) {
  const auto wanted = [&](Stage stage) { return choices.stages.contains(stage); };
  Schedule schedule;
  if (wanted(Stage::cores)) schedule_cores(schedule, topology, choices);
  if (wanted(Stage::nodes) || wanted(Stage::machine) || wanted(Stage::caches)) {
    size_buffers(schedule, topology, choices, room);
    schedule_memory(schedule, topology, choices);
  }
  if (wanted(Stage::queues)) {
    schedule.queues = fit(queue_trials(topology, choices), Stage::queues, choices.effort);
  }
  if (wanted(Stage::scaling)) {
    schedule.scaling = fit(scaling_trials(topology), Stage::scaling, choices.effort);
  }
  note_omissions(schedule);
  return schedule;
}

}  // namespace millrace::cli::numa_bench
