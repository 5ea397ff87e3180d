// millrace numa-bench.
#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <set>

#include "numa_bench/dry_run.hpp"
#include "numa_bench/files.hpp"
#include "numa_bench/measure/bench.hpp"
#include "numa_bench/measure/host.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

// The items of every use of an option, split at commas and without repeats.
std::vector<std::string> items_of(const Arguments& arguments, std::string_view option) {
  std::vector<std::string> items;
  for (const std::string& text : arguments.all(option)) {
    for (std::size_t start = 0; start <= text.size();) {
      const std::size_t end = std::min(text.find(',', start), text.size());
      const std::string item = text.substr(start, end - start);
      if (std::ranges::count(items, item) == 0) items.push_back(item);
      if (items.size() > 1024) throw UsageError(fmt::format("{} takes at most 1024 items", option));
      start = end + 1;
    }
  }
  return items;
}

std::vector<int> indices_in(std::string_view option, const std::string& text) {
  const std::vector<int> listed = detail::parse_index_list(option, text);
  const std::set<int> distinct(listed.begin(), listed.end());
  return {distinct.begin(), distinct.end()};
}

const Cpu& usable_cpu(const Topology& topology, int id) {
  if (const Cpu* cpu = topology.cpu(id)) return *cpu;
  detail::fail(
      fmt::format("CPU {} does not exist or may not be used; see `millrace topology`", id));
}

// Narrows this thread's mask, so that `execute` too stays within the chosen CPUs.
Topology chosen_topology(const Arguments& arguments) {
  const bool dry = arguments.has("--dry-run");
  if (arguments.has("--input") && !dry) throw UsageError("--input goes with --dry-run");
  detail::drop_memory_preference();  // It would draw the buffers away from their nodes.
  Topology whole =
      arguments.has("--input") ? Topology::from(arguments.text("--input")) : Topology::local();
  if (!whole.is_local() && !dry) {
    detail::fail("only this machine can be measured; unset HWLOC_XMLFILE and HWLOC_SYNTHETIC");
  }
  if (!arguments.has("--cpus")) return whole;
  if (!whole.is_local()) throw UsageError("--cpus cannot narrow a described machine");
  const std::vector<int> ids = indices_in("--cpus", arguments.text("--cpus"));
  std::vector<cpu_set_t> mask(ids.back() / CPU_SETSIZE + 1);
  const std::size_t mask_bytes = mask.size() * sizeof(cpu_set_t);
  for (const int id : ids) CPU_SET_S(usable_cpu(whole, id).id, mask_bytes, mask.data());
  if (::sched_setaffinity(0, mask_bytes, mask.data()) != 0) detail::fail_errno("cannot use --cpus");
  return Topology::local();
}

std::vector<CpuPair> chosen_pairs(const Arguments& arguments, const Topology& topology) {
  std::vector<CpuPair> pairs;
  for (const std::string& item : items_of(arguments, "--pairs")) {
    const std::size_t colon = item.find(':');
    const auto refuse = [&] {
      throw UsageError("--pairs takes pairs of different CPUs, like 0:1,0:8, not '" + item + "'");
    };
    if (colon == std::string::npos) refuse();
    const std::vector<int> from = indices_in("--pairs", item.substr(0, colon));
    const std::vector<int> to = indices_in("--pairs", item.substr(colon + 1));
    if (from.size() != 1 || to.size() != 1 || from == to) refuse();
    pairs.emplace_back(usable_cpu(topology, from[0]), usable_cpu(topology, to[0]));
  }
  return pairs;
}

std::vector<int> chosen_memory_nodes(const Arguments& arguments, const Topology& topology) {
  std::vector<int> usable;
  for (const Topology::Node& node : topology.nodes()) {
    if (node.has_memory) usable.push_back(node.id);
  }
  if (!arguments.has("--memory-nodes")) return usable;
  std::vector<int> chosen = indices_in("--memory-nodes", arguments.text("--memory-nodes"));
  for (const int id : chosen) {
    if (std::ranges::count(usable, id) > 0) continue;
    detail::fail(fmt::format("node {} has no memory that may be used; choose among {}", id,
                             detail::format_index_list(usable)));
  }
  return chosen;
}

std::vector<std::size_t> chosen_payloads(const Arguments& arguments) {
  std::set<std::size_t> sizes;
  for (const std::string& item : items_of(arguments, "--payloads")) {
    sizes.insert(parse_size("--payloads", item, 1, 16 << 20));
  }
  if (sizes.size() > 16) throw UsageError("--payloads takes at most 16 sizes");
  if (sizes.empty()) sizes = {64, 4096, 32768};
  return {sizes.begin(), sizes.end()};
}

std::set<Stage> chosen_stages(const Arguments& arguments) {
  std::vector<std::string> names = items_of(arguments, "--only");
  if (names.empty()) names.assign(stage_names.begin(), stage_names.end());
  std::set<Stage> chosen;
  for (const std::string& name : names) {
    if (const auto* found = std::ranges::find(stage_names, name); found != stage_names.end()) {
      chosen.insert(static_cast<Stage>(found - stage_names.begin()));
    } else if (name == "memory") {
      chosen.insert({Stage::nodes, Stage::machine, Stage::caches});
    } else {
      throw UsageError(
          fmt::format("--only takes a list from cores, memory, nodes, machine, caches, queues and "
                      "scaling, not '{}'",
                      name));
    }
  }
  return chosen;
}

Choices choices_from(const Arguments& arguments, const Topology& topology) {
  const bool quick = arguments.has("--quick");
  const bool exhaustive = arguments.has("--exhaustive");
  if (quick && exhaustive) throw UsageError("choose --quick or --exhaustive");
  return {.effort = quick        ? Effort::quick
                    : exhaustive ? Effort::exhaustive
                                 : Effort::usual,
          .stages = chosen_stages(arguments),
          .pairs = chosen_pairs(arguments, topology),
          .memory_nodes = chosen_memory_nodes(arguments, topology),
          .payloads_bytes = chosen_payloads(arguments),
          .buffer_bytes = arguments.bytes("--size", 0, 1 << 20, std::uint64_t{1} << 40)};
}

void record_buffers(Report& report, const Schedule& schedule) {
  if (schedule.buffer_bytes == 0) return;
  report.machine.emplace_back("memory_buffer", size_text(schedule.buffer_bytes));
  const double percent = least_huge_page_percent(report);
  report.machine.emplace_back("buffers_in_huge_pages",
                              percent < 0 ? "not available" : fmt::format("{:.0f}%", percent));
}

Report measure_all(const Arguments& arguments, const Topology& topology, const Choices& choices,
                   const Schedule& schedule) {
  Report report{.label = printable(arguments.text("--label"))};
  record_machine(report, topology, choices.effort);
  report.notes.insert(report.notes.end(), schedule.notes.begin(), schedule.notes.end());
  Bench bench(topology, schedule, report, arguments.has("--strict-placement"));
  bench.complete = choices.effort == Effort::exhaustive;
  const OtherPrograms others(topology);
  try {
    for (const auto measure : {measure_cores, measure_nodes, measure_machine, measure_caches,
                               measure_queues, measure_scaling}) {
      measure(bench);
    }
  } catch (...) {
    end_progress();
    throw;
  }
  end_progress();
  report.other_programs_cpus = others.load();
  record_buffers(report, schedule);
  return report;
}

int run_benchmark(const Arguments& arguments) {
  const Topology topology = chosen_topology(arguments);
  const Choices choices = choices_from(arguments, topology);
  const Schedule schedule = make_schedule(topology, choices, free_memory(topology));
  if (arguments.has("--dry-run")) {
    fmt::print("{}", arguments.has("--json") ? schedule_json(schedule) : schedule_text(schedule));
    return exit_ok;
  }
  check_outputs(arguments);
  fmt::print(stderr, "{}\n", forecast(schedule));
  const Report report = measure_all(arguments, topology, choices, schedule);
  if (arguments.has("--json")) fmt::print("{}", to_json(report));
  const Document document = describe(report);
  if (!arguments.has("--json")) print_document(arguments, document);
  write_outputs(arguments, report, document);
  return exit_ok;
}

const Registration bench_command({
    .name = "numa-bench",
    .summary = "Measure what this machine's memory and cores deliver, and find what is unwell",
    .options =
        {
            {"--quick", "", "take about 10 seconds at most, instead of about a minute"},
            {"--exhaustive", "", "measure every pair, however long it takes"},
            {"--only", "LIST",
             "some of cores, memory (or its nodes, machine, caches), queues, scaling"},
            {"--dry-run", "", "print what would be measured and for how long, and stop"},
            {"--input", "FILE", "for --dry-run: an hwloc XML file or synthetic description"},
            {"--cpus", "LIST", "use only these CPUs, like 0-7,64-71"},
            {"--pairs", "LIST", "the CPUs for cores and queues, like 0:1,0:64"},
            {"--memory-nodes", "LIST", "measure only these nodes' memory; they need no CPUs"},
            {"--size", "SIZE", "each node's buffer; by default far beyond the caches"},
            {"--payloads", "LIST", "message sizes for queues (default: 64,4K,32K)"},
            {"--strict-placement", "", "fail if a placement cannot be verified"},
            {"--label", "TEXT", "a name for the run"},
            {"--details", "", "print every figure, not just two screens"},
            {"--json", "", "print JSON, which numa-report reads"},
            {"--csv", "FILE", "also write every figure as CSV"},
            {"--html", "FILE", "also write a self-contained page"},
        },
    .run = run_benchmark,
    .footer = "Example:\n  millrace numa-bench --json --html run.html > run.json",
});

}  // namespace
}  // namespace millrace::cli::numa_bench
