// The gist of each section, small enough that eight nodes fit on two screens.
#include <fmt/core.h>

#include <set>

#include "numa_bench/report/document.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

std::string typical_cell(const Rowset& set) {
  return set.empty() ? "-" : marked_number(set.typical()->figure);
}

// A line for each named set, and a column for each value that `across` has in `all`.
Table cross_table(const std::string& corner, const Rowset& all, std::string_view across,
                  const std::vector<std::pair<std::string, Rowset>>& lines) {
  Table table{.headings = all.values(across), .folds = true};
  for (const auto& [name, set] : lines) {
    if (set.empty()) continue;
    table.rows.push_back({name});
    for (const std::string& column : table.headings) {
      table.rows.back().push_back(typical_cell(set.where(across, column)));
    }
  }
  table.headings.insert(table.headings.begin(), corner);
  return table;
}

Chapter bandwidth_overview(const Report& report) {
  const Rowset machine(report, machine_bandwidth);
  const Rowset nodes = Rowset(report, memory_bandwidth).where_same("cpu_node", "memory_node");
  std::vector<std::pair<std::string, Rowset>> lines{
      {"all, local", machine.where("pattern", "local")}};
  if (report.nodes.size() != 1)
    lines.emplace_back("interleaved", machine.where("pattern", "interleaved"));
  if (report.nodes.size() != 1 || machine.empty())
    lines.emplace_back("one node", on_all_cores(nodes));
  lines.emplace_back("one thread", nodes.where("threads", "1"));
  return {.title = "Bandwidth, in GB/s",
          .table = cross_table("", machine.empty() ? nodes : machine, "operation", lines)};
}

Chapter nodes_overview(const Report& report) {
  Chapter chapter{"Between nodes and sockets (CPUs down, memory across)"};
  const auto add = [&](const char* title, const Rowset& set, const char* down, const char* across) {
    if (set.where_same(down, across, false).empty()) return;
    chapter.maps.push_back(map_of(title, set, down, across));
    chapter.maps.back().axes.clear();
  };
  add("Idle latency", Rowset(report, memory_latency).where("load_threads", "0"), "cpu_node",
      "memory_node");
  add("Read by all cores",
      on_all_cores(Rowset(report, memory_bandwidth)).where("operation", "read"), "cpu_node",
      "memory_node");
  // Where each socket is one node, this would repeat the last.
  const Rowset sockets =
      Rowset(report, machine_bandwidth).where("pattern", "socket").where("operation", "read");
  if (chapter.maps.empty() ||
      sockets.values("to_socket").size() < chapter.maps.back().columns.size()) {
    add("Read by a whole socket", sockets, "from_socket", "to_socket");
  }
  return chapter;
}

Chapter load_overview(const Report& report) {
  const Rowset all(report, memory_latency);
  const Rowset loaded = all.where("load_threads", "0", false);
  if (loaded.empty()) return {};
  const std::string& cpu_node = all.label(*loaded.rows()[0], "cpu_node");
  const std::string& memory_node = all.label(*loaded.rows()[0], "memory_node");
  Chapter chapter{fmt::format("Latency under load, from node {} to {}", cpu_node, memory_node)};
  chapter.table = {.headings = {"GB/s"}, .rows = {{"ns"}}, .folds = true};
  const Rowset curve = all.where("cpu_node", cpu_node).where("memory_node", memory_node);
  for (const Row* row : curve.rows()) {
    chapter.table.headings.push_back(short_number(row->load_gb_per_s));
    chapter.table.rows[0].push_back(marked_number(row->figure));
  }
  return chapter;
}

// Each level is shown by the size that lies best inside it: half of it, or for memory the largest.
Chapter cache_overview(const Report& report) {
  const Rowset all(report, cache_sweep);
  std::set<std::string> shown;
  for (const std::string& level : all.values("level")) {
    const Strings sizes = all.where("level", level).values("working_set_bytes");
    std::size_t last = sizes.size() - 1;
    while (level.starts_with('L') && last > 0 &&
           2 * std::stoll(sizes[last]) > std::stoll(sizes.back()))
      --last;
    shown.insert(sizes[last]);
  }
  const Rowset set = all.where(
      [&](const Row& row) { return shown.contains(all.label(row, "working_set_bytes")); });
  std::vector<std::pair<std::string, Rowset>> lines;
  for (const std::string& measure : set.values("measure")) {
    const Rowset own = set.where("measure", measure);
    lines.emplace_back(measure + ", " + own.rows()[0]->unit, own);
  }
  Chapter chapter{.title = "One core, by working set",
                  .table = cross_table("", set, "working_set_bytes", lines)};
  for (std::size_t i = 1; i < chapter.table.headings.size(); ++i) {
    std::string& heading = chapter.table.headings[i];
    heading = fmt::format("{} ({})", size_text(std::max(std::stoll(heading), 0LL)),
                          set.where("working_set_bytes", heading).values("level")[0]);
  }
  return chapter;
}

Chapter cores_overview(const Report& report) {
  const Rowset lines(report, core_latency);
  const Rowset messages = usual_queues(report);
  Chapter chapter{"Between cores: a cache line, and a queue's messages"};
  chapter.table = {.headings = {"", "line, ns"}, .folds = true};
  std::vector<Rowset> columns{lines};
  if (!messages.empty()) {
    const Strings sizes = messages.values("payload_bytes");
    const auto add = [&](const char* measure, const std::string& heading,
                         const std::string& bytes) {
      chapter.table.headings.push_back(heading);
      columns.push_back(messages.where("measure", measure).where("payload_bytes", bytes));
    };
    add("latency", sizes[0] + " B, ns", sizes[0]);
    add("p99", "p99", sizes[0]);
    add("p99.9", "p99.9", sizes[0]);
    add("messages", "M messages/s", sizes[0]);
    add("throughput", sizes.back() + " B, GB/s", sizes.back());
  }
  for (const std::string& name : classes_in(lines.empty() ? messages : lines)) {
    chapter.table.rows.push_back({name});
    for (const Rowset& column : columns)
      chapter.table.rows.back().push_back(typical_cell(column.where("class", name)));
  }
  return chapter;
}

Chapter scaling_overview(const Report& report) {
  const Rowset set(report, scaling);
  std::vector<std::pair<std::string, Rowset>> lines;
  for (const std::string& policy : set.values("policy"))
    lines.emplace_back(policy, set.where("policy", policy));
  return {.title = "An exchange, in M records/s",
          .table = cross_table("workers", set, "workers", lines)};
}

}  // namespace

std::vector<Chapter> overview_of(const Report& report) {
  std::vector<Chapter> chapters;
  for (const auto make : {bandwidth_overview, nodes_overview, load_overview, cache_overview,
                          cores_overview, scaling_overview}) {
    Chapter chapter = make(report);
    if (!chapter.maps.empty() || !chapter.table.rows.empty())
      chapters.push_back(std::move(chapter));
  }
  return chapters;
}

}  // namespace millrace::cli::numa_bench
