// millrace numa-bench and millrace numa-report.
#include <fmt/core.h>
#include <sched.h>
#include <sys/utsname.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "command.hpp"
#include "numa_bench/bench.hpp"
#include "numa_bench/document.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

struct Stage {
  std::string_view name;
  void (*measure)(Bench&, double);
  double budget_s;
  double quick_budget_s;
};
constexpr std::array<Stage, 4> stages{{{"cores", measure_cores, 10, 1},
                                       {"memory", measure_memory, 20, 2.5},
                                       {"queues", measure_queues, 10, 1.5},
                                       {"scaling", measure_scaling, 10, 1.5}}};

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
  Topology whole = Topology::local();
  if (!whole.is_local()) {
    detail::fail("only this machine can be measured; unset HWLOC_XMLFILE and HWLOC_SYNTHETIC");
  }
  if (!arguments.has("--cpus")) return whole;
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

std::vector<Stage> chosen_stages(const Arguments& arguments) {
  const std::vector<std::string> names = items_of(arguments, "--only");
  std::vector<Stage> chosen;
  for (const Stage& stage : stages) {
    if (names.empty() || std::ranges::count(names, stage.name) > 0) chosen.push_back(stage);
  }
  if (chosen.size() < names.size()) {
    throw UsageError("--only takes a list from cores, memory, queues and scaling");
  }
  return chosen;
}

void record_machine(Bench& bench) {
  const Topology& topology = bench.topology;
  const auto setting = [](const std::string& path) {
    const std::string value = detail::kernel_setting(path);
    return value.empty() ? "not available" : printable(value);
  };
  std::set<std::string> governors;
  std::set<int> cores;
  std::set<int> sockets;
  for (const Cpu& cpu : topology.cpus()) {
    governors.insert(
        setting(fmt::format("/sys/devices/system/cpu/cpu{}/cpufreq/scaling_governor", cpu.id)));
    cores.insert(cpu.core);
    sockets.insert(cpu.socket);
  }
  std::string governor;
  for (const std::string& name : governors) governor += (governor.empty() ? "" : ", ") + name;
  const std::string balancing = setting("/proc/sys/kernel/numa_balancing");
  const std::string huge = "/sys/kernel/mm/transparent_hugepage/";
  utsname system{};
  ::uname(&system);

  Report& report = bench.report;
  report.cpus = topology.cpus();
  report.machine = {
      {"processor", topology.model().empty() ? "unknown" : printable(topology.model())},
      {"topology",
       fmt::format("{}, {}, {}, {}", counted(sockets.size(), "socket"),
                   counted(topology.nodes().size(), "node"), counted(cores.size(), "core"),
                   counted(topology.cpus().size(), "usable CPU"))},
      {"kernel", printable(system.release)},
      {"governor", governor},
      {"huge_pages",
       setting(huge + "enabled") + "; shared memory: " + setting(huge + "shmem_enabled")},
      {"numa_balancing", balancing == "0"   ? "off"
                         : balancing == "1" ? "on"
                                            : balancing},
      {"effort", bench.exhaustive ? "exhaustive"
                 : bench.quick    ? "quick"
                                  : "default"},
  };
  if (topology.nodes().size() == 1) {
    report.notes.emplace_back(
        "This machine has one NUMA node, so all memory is local and no figure crosses nodes.");
  }
  if (topology.cpu_quota() > 0) {
    report.notes.push_back(fmt::format("A cgroup quota of {:g} CPUs may throttle the measurements.",
                                       topology.cpu_quota()));
  }
}

void note_unverified(Report& report) {
  for (const Section section : all_sections) {
    const auto unverified = [](const Row& row) { return !row.placement.verified; };
    const std::vector<Row>& rows = report.rows[section];
    const auto first = std::ranges::find_if(rows, unverified);
    if (first == rows.end()) continue;
    report.notes.push_back(fmt::format("Placement is not verified for {} of {} rows of {}: {}.",
                                       std::ranges::count_if(rows, unverified), rows.size(),
                                       layout_of(section).key, first->placement.text));
  }
}

// Before measuring, so that a minute is not spent in vain. What a file holds stays until then.
void check_outputs(const Arguments& arguments) {
  for (const char* option : {"--csv", "--html"}) {
    if (!arguments.has(option)) continue;
    const std::string path = arguments.text(option);
    std::error_code ignored;
    const bool is_new = !std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
    if (!is_new && std::filesystem::is_fifo(path, ignored)) continue;
    if (!std::ofstream(path, std::ios::app)) detail::fail_errno("cannot write " + path);
    if (is_new) std::filesystem::remove(path, ignored);
  }
}

void write_output(const std::string& path, const std::string& text) {
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file) detail::fail_errno("cannot write " + path);
}

void print_document(const Document& document) {
  fmt::print("{}", to_terminal(document, output_columns(), output_has_colour()));
}

int run_benchmark(const Arguments& arguments) {
  const std::vector<Stage> chosen = chosen_stages(arguments);
  Bench bench{.topology = chosen_topology(arguments),
              .payloads_bytes = chosen_payloads(arguments),
              .buffer_bytes = arguments.bytes("--size", 0, 1 << 20, std::uint64_t{1} << 40),
              .quick = arguments.has("--quick"),
              .exhaustive = arguments.has("--exhaustive"),
              .strict = arguments.has("--strict-placement")};
  if (bench.quick && bench.exhaustive) throw UsageError("choose --quick or --exhaustive");
  bench.pairs = chosen_pairs(arguments, bench.topology);
  bench.memory_nodes = chosen_memory_nodes(arguments, bench.topology);
  check_outputs(arguments);

  Report& report = bench.report;
  report.label = printable(arguments.text("--label"));
  record_machine(bench);
  try {
    for (const Stage& stage : chosen) {
      stage.measure(bench, bench.quick ? stage.quick_budget_s : stage.budget_s);
    }
  } catch (...) {
    end_progress();
    throw;
  }
  end_progress();
  note_unverified(report);

  if (arguments.has("--json")) {
    fmt::print("{}", to_json(report));
  } else {
    print_document(describe(report));
  }
  if (arguments.has("--csv")) write_output(arguments.text("--csv"), to_csv(report));
  if (arguments.has("--html")) write_output(arguments.text("--html"), to_html(describe(report)));
  return exit_ok;
}

int draw_saved_runs(const Arguments& arguments) {
  const bool two = arguments.has("OTHER");
  if (two && arguments.has("--csv")) throw UsageError("--csv takes one run, not two");
  const auto load = [&](const char* name) {
    const std::string path = arguments.text(name);
    for (const char* option : {"--csv", "--html"}) {
      std::error_code missing;
      if (std::filesystem::equivalent(path, arguments.text(option), missing)) {
        throw UsageError(fmt::format("{} would overwrite the run {}", option, path));
      }
    }
    Report report = load_report(path);
    if (two && report.label.empty()) report.label = printable(path);
    return report;
  };
  const Report report = load("RUN");
  const Document document = two ? compare(report, load("OTHER")) : describe(report);
  if (arguments.has("--csv")) write_output(arguments.text("--csv"), to_csv(report));
  if (arguments.has("--html")) write_output(arguments.text("--html"), to_html(document));
  print_document(document);
  return exit_ok;
}

const Registration bench_command({
    .name = "numa-bench",
    .summary = "Measure latency and bandwidth between cores, nodes and workers",
    .options =
        {
            {"--quick", "", "take under 10 seconds instead of under a minute"},
            {"--exhaustive", "", "measure every pair, however long it takes"},
            {"--only", "LIST", "some of cores, memory, queues and scaling"},
            {"--cpus", "LIST", "use only these CPUs, like 0-7,64-71"},
            {"--pairs", "LIST", "the CPUs for cores and queues, like 0:1,0:64"},
            {"--memory-nodes", "LIST", "measure only these nodes' memory; they need no CPUs"},
            {"--size", "SIZE", "the buffer for memory; by default far beyond the caches"},
            {"--payloads", "LIST", "message sizes for queues (default: 64,4K,32K)"},
            {"--strict-placement", "", "fail if a placement cannot be verified"},
            {"--label", "TEXT", "a name for the run"},
            {"--json", "", "print JSON, which numa-report reads"},
            {"--csv", "FILE", "also write every figure as CSV"},
            {"--html", "FILE", "also write a self-contained page"},
        },
    .run = run_benchmark,
    .footer = "Example:\n  millrace numa-bench --json --html run.html > run.json",
});

const Registration report_command({
    .name = "numa-report",
    .summary = "Draw a saved run of numa-bench, or compare two",
    .options =
        {
            {.name = "RUN", .value = "FILE", .help = "from numa-bench --json", .required = true},
            {"OTHER", "FILE", "a second run, to compare with the first"},
            {"--csv", "FILE", "also write every figure as CSV"},
            {"--html", "FILE", "also write a self-contained page"},
        },
    .run = draw_saved_runs,
});

}  // namespace
}  // namespace millrace::cli::numa_bench
