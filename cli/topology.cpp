// millrace topology: the machine, with the plan that the runtime's flags would make on it.
#include <fmt/core.h>

#include <algorithm>
#include <boost/json.hpp>
#include <future>
#include <map>
#include <set>
#include <sstream>

#include <millrace/numa/binding.hpp>
#include <millrace/shm/cpu_claims.hpp>

#include "command.hpp"
#include "output.hpp"

namespace millrace::cli {
namespace {

struct PlannedMachine {
  Topology topology;
  detail::Neighbours neighbours;
  Plan plan;
  std::vector<Bound> bound;  // by worker; empty for a described machine
};

// The runtime's own help is the one list of its flags.
std::vector<Option> runtime_options() {
  std::vector<Option> options;
  std::istringstream help(detail::runtime_help());
  for (std::string line; std::getline(help, line);) {
    if (!line.starts_with("  --")) continue;
    const std::size_t gap = line.find("  ", 2);
    Option& option = options.emplace_back();
    std::istringstream(line.substr(0, gap)) >> option.name >> option.value;
    if (gap != std::string::npos) option.help = line.substr(line.find_first_not_of(' ', gap));
  }
  return options;
}

Config runtime_config(const Arguments& arguments) {
  std::vector<std::string> words{"millrace"};
  for (const Option& option : runtime_options()) {
    if (!arguments.has(option.name)) continue;
    words.push_back(option.name + (option.value.empty() ? "" : "=" + arguments.text(option.name)));
  }
  std::vector<const char*> argv;
  for (const std::string& word : words) argv.push_back(word.c_str());
  return Config::from_args(static_cast<int>(argv.size()), argv.data());
}

// Takes each seat with a thread of its own, to learn what the kernel would grant a worker.
std::vector<Bound> try_seats(const Topology& topology, const Placement& placement,
                             const Plan& plan) {
  std::vector<Bound> bound;
  for (const Seat& seat : plan.workers) {
    const auto take_seat = [&] { return bind_thread(topology, placement, seat); };
    bound.push_back(std::async(std::launch::async, take_seat).get());
  }
  return bound;
}

std::size_t distinct_parts(const Topology& topology, int Topology::Cpu::* part) {
  std::set<int> seen;
  for (const Topology::Cpu& cpu : topology.cpus()) seen.insert(cpu.*part);
  return seen.size();
}

std::string node_heading(const Topology& topology, int id) {
  const Topology::Node* node = topology.node(id);
  if (node == nullptr) return "no node";
  const std::string memory = !node->has_memory         ? "no usable memory"
                             : node->memory_bytes == 0 ? "memory of unknown size"
                                                       : size_text(node->memory_bytes);
  return fmt::format("node {}: {}{}{}", id, memory, node->kind.empty() ? "" : " ",
                     printable(node->kind));
}

// A core is drawn as its CPUs in brackets, each with its workers: [0:w0 192].
std::map<int, std::string> draw_cores(const PlannedMachine& machine) {
  std::map<int, std::string> workers_on;
  for (const Seat& seat : machine.plan.workers) {
    std::string& text = workers_on[seat.cpu];
    text += fmt::format("{}w{}", text.empty() ? ':' : ',', seat.index);
  }
  std::map<int, std::string> cores;
  for (const Topology::Cpu& cpu : machine.topology.cpus()) {
    std::string& text = cores[cpu.core];
    if (!text.empty()) text.back() = ' ';
    if (text.empty()) text = cpu.slowness > 0 ? "(" : "[";
    text += fmt::format("{}{}{}", cpu.id, workers_on[cpu.id], cpu.slowness > 0 ? ')' : ']');
  }
  return cores;
}

void print_tree(const PlannedMachine& machine) {
  const Topology& topology = machine.topology;
  std::map<int, std::string> cores = draw_cores(machine);
  const std::size_t columns = output_columns();
  std::size_t column = 0;
  Topology::Cpu last;
  for (const Topology::Cpu& cpu : topology.cpus()) {
    if (cpu.core == last.core) continue;
    if (cpu.socket != last.socket) fmt::print("\nsocket {}", cpu.socket);
    if (cpu.socket != last.socket || cpu.node != last.node) {
      fmt::print("\n  {}", node_heading(topology, cpu.node));
      if (cpu.memory_node != cpu.node) fmt::print("; uses the memory of node {}", cpu.memory_node);
    }
    const std::string& core = cores[cpu.core];
    if (cpu.cache != last.cache || column + 1 + core.size() > columns) {
      fmt::print("\n    {:<7}", cpu.cache != last.cache ? fmt::format("L3 {}", cpu.cache) : "");
      column = 11;
    }
    fmt::print(" {}", core);
    column += 1 + core.size();
    last = cpu;
  }
  fmt::print("\n");
  for (const Topology::Node& node : topology.nodes()) {
    if (!node.has_cpus) fmt::print("{}; no usable CPUs\n", node_heading(topology, node.id));
  }
  const bool hybrid = distinct_parts(topology, &Topology::Cpu::slowness) > 1;
  fmt::print("\n[ ] is a core with its CPUs{}; 4:w1 is worker 1 on CPU 4.\n",
             hybrid ? ", ( ) a slower core" : "");
}

void print_node_distances(const Topology& topology) {
  if (topology.nodes().size() < 2) return;
  fmt::print("\nnode distances{}\n    ", detail::facts_of(topology).distances_assumed
                                             ? " (assumed: the machine does not report them)"
                                             : "");
  for (const Topology::Node& to : topology.nodes()) fmt::print(" {:>3}", to.id);
  for (const Topology::Node& from : topology.nodes()) {
    fmt::print("\n{:>4}", from.id);
    for (const Topology::Node& to : topology.nodes()) {
      fmt::print(" {:>3}", topology.node_distance(from.id, to.id));
    }
  }
  fmt::print("\n");
}

std::vector<int> claimed_cpus(const PlannedMachine& machine) {
  std::vector<int> cpus;
  for (const auto& claim : machine.neighbours.claims) cpus.push_back(claim.first);
  return cpus;
}

// What the plan had to give way to.
void print_constraints(const PlannedMachine& machine, const Placement& placement) {
  if (machine.plan.workers[0].cpu < 0 && placement.policy != Placement::Policy::none) {
    fmt::print("  not pinned, since the CPU quota is less than the cores; --placement pins\n");
  }
  if (const std::vector<int> cpus = claimed_cpus(machine); !cpus.empty()) {
    fmt::print("  other programs have workers on CPUs {}\n", detail::format_index_list(cpus));
  }
  const std::string policy = describe(detail::facts_of(machine.topology).memory_policy);
  if (!policy.empty()) fmt::print("  inherited policy: memory is {}\n", policy);
}

void print_plan(const PlannedMachine& machine, const Placement& placement) {
  const Plan& plan = machine.plan;
  const detail::MemoryPolicy& inherited = detail::facts_of(machine.topology).memory_policy;
  fmt::print("\nplan: {} in {}\n", counted(plan.workers.size(), "worker"),
             counted(plan.processes, "process", "es"));
  for (std::size_t process = 0; process < plan.processes; ++process) {
    std::vector<int> workers;
    std::set<int> cpus;
    std::set<int> nodes;
    for (const Seat& seat : plan.workers) {
      if (seat.process != process) continue;
      workers.push_back(static_cast<int>(seat.index));
      cpus.insert(seat.cpu);
      nodes.insert(seat.node);
    }
    if (inherited.places_pages()) nodes = {inherited.nodes.begin(), inherited.nodes.end()};
    const std::string where =
        cpus.contains(-1) ? "wherever the kernel puts them"
                          : fmt::format("on CPUs {}, memory on nodes {}",
                                        detail::format_index_list({cpus.begin(), cpus.end()}),
                                        detail::format_index_list({nodes.begin(), nodes.end()}));
    fmt::print("  process {}: workers {} {}\n", process, detail::format_index_list(workers), where);
  }
  print_constraints(machine, placement);
  if (machine.bound.empty()) return;
  fmt::print("tried here: the kernel bound the CPU for {} and the memory for {} of {}\n",
             std::ranges::count(machine.bound, true, &Bound::cpu),
             std::ranges::count(machine.bound, true, &Bound::memory),
             counted(plan.workers.size(), "worker"));
}

void print_machine(const PlannedMachine& machine, const Placement& placement) {
  const Topology& topology = machine.topology;
  if (!topology.model().empty()) fmt::print("{}\n", printable(topology.model()));
  fmt::print("{}, {}, {}, {}, {}",
             counted(distinct_parts(topology, &Topology::Cpu::socket), "socket"),
             counted(topology.nodes().size(), "node"),
             counted(distinct_parts(topology, &Topology::Cpu::cache), "L3 group"),
             counted(distinct_parts(topology, &Topology::Cpu::core), "core"),
             counted(topology.cpus().size(), "usable CPU"));
  if (topology.cpu_quota() > 0) fmt::print(", a quota of {:g} CPUs", topology.cpu_quota());
  fmt::print("\n");
  print_tree(machine);
  print_node_distances(topology);
  print_plan(machine, placement);
}

boost::json::value index_or_null(int index) {
  return index < 0 ? boost::json::value() : boost::json::value(index);
}

boost::json::array workers_json(const PlannedMachine& machine) {
  boost::json::array workers;
  for (const Seat& seat : machine.plan.workers) {
    boost::json::object worker{
        {"index", seat.index},
        {"process", seat.process},
        {"cpu", index_or_null(seat.cpu)},
        {"node", index_or_null(seat.node)},
        {"cpu_node", index_or_null(seat.cpu_node)},
        {"core", index_or_null(seat.core)},
        {"l3", index_or_null(seat.cache)},
        {"socket", index_or_null(seat.socket)},
    };
    if (!machine.bound.empty()) {
      worker["cpu_bound"] = machine.bound[seat.index].cpu;
      worker["memory_bound"] = machine.bound[seat.index].memory;
    }
    workers.push_back(std::move(worker));
  }
  return workers;
}

boost::json::object machine_json(const PlannedMachine& machine) {
  namespace json = boost::json;
  const Topology& topology = machine.topology;
  json::array cpus;
  for (const Topology::Cpu& cpu : topology.cpus()) {
    cpus.push_back(json::object{{"cpu", cpu.id},
                                {"core", cpu.core},
                                {"l3", cpu.cache},
                                {"node", index_or_null(cpu.node)},
                                {"socket", cpu.socket},
                                {"slowness", cpu.slowness}});
  }
  json::array nodes;
  for (const Topology::Node& node : topology.nodes()) {
    json::array distances;
    for (const Topology::Node& to : topology.nodes()) {
      distances.push_back(topology.node_distance(node.id, to.id));
    }
    nodes.push_back(json::object{{"node", node.id},
                                 {"memory_bytes", node.memory_bytes},
                                 {"has_memory", node.has_memory},
                                 {"has_cpus", node.has_cpus},
                                 {"kind", printable(node.kind)},
                                 {"distances", std::move(distances)}});
  }
  const std::vector<std::string>& warnings = machine.plan.warnings;
  const detail::MachineFacts& facts = detail::facts_of(topology);
  const std::string policy = describe(facts.memory_policy);
  const std::vector<int> claimed = claimed_cpus(machine);
  return {{"model", printable(topology.model())},
          {"local", topology.is_local()},
          {"cpu_quota", topology.cpu_quota() > 0 ? json::value(topology.cpu_quota()) : nullptr},
          {"cpus", std::move(cpus)},
          {"nodes", std::move(nodes)},
          {"distances_assumed", facts.distances_assumed},
          {"memory_policy", policy.empty() ? nullptr : json::value(policy)},
          {"claimed_cpus", json::array(claimed.begin(), claimed.end())},
          {"processes", machine.plan.processes},
          {"oversubscribed", machine.plan.oversubscribed},
          {"workers", workers_json(machine)},
          {"warnings", json::array(warnings.begin(), warnings.end())}};
}

int show_topology(const Arguments& arguments) {
  const Config config = runtime_config(arguments);
  PlannedMachine machine{arguments.has("--input") ? Topology::from(arguments.text("--input"))
                                                  : Topology::local()};
  machine.neighbours = detail::CpuClaims(machine.topology).neighbours();
  machine.plan = plan_among(machine.neighbours, machine.topology, config.placement, config.workers,
                            config.processes);
  if (machine.topology.is_local()) {
    machine.bound = try_seats(machine.topology, config.placement, machine.plan);
  }
  std::vector<std::string>& warnings = machine.plan.warnings;
  for (const Bound& bound : machine.bound) {
    if (!bound.refusal.empty() && std::ranges::count(warnings, bound.refusal) == 0) {
      warnings.push_back(bound.refusal);
    }
  }
  for (const std::string& warning : warnings) warn(warning);
  if (arguments.has("--json")) {
    fmt::print("{}\n", boost::json::serialize(machine_json(machine)));
  } else {
    print_machine(machine, config.placement);
  }
  return exit_ok;
}

std::vector<Option> topology_options() {
  std::vector<Option> options{
      {"--input", "FILE", "an hwloc XML file or synthetic description, instead of this machine"},
      {"--json", "", "print JSON"},
  };
  for (Option& option : runtime_options()) options.push_back(std::move(option));
  return options;
}

const Registration topology_command({
    .name = "topology",
    .summary = "Draw the machine, and where workers and their memory would go",
    .options = topology_options(),
    .run = show_topology,
    .footer = "Example:\n  millrace topology --input 'package:2 numa:2 l3:2 core:4 pu:2' "
              "--workers 8 --placement spread",
});

}  // namespace
}  // namespace millrace::cli
