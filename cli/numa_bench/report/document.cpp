#include "numa_bench/report/document.hpp"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <set>

#include <millrace/error.hpp>

#include "numa_bench/report/summary.hpp"

namespace millrace::cli::numa_bench {
namespace {

// With `mirror`, a pair that was measured in one direction stands for both.
void fill_map(HeatMap& map, const Rowset& set, std::string_view down, std::string_view across,
              bool mirror) {
  const auto index = [](const Strings& names) {
    std::map<std::string, std::size_t> positions;
    for (const std::string& name : names) positions.emplace(name, positions.size());
    return positions;
  };
  const auto rows = index(map.rows);
  const auto columns = index(map.columns);
  map.cells.assign(map.rows.size() * map.columns.size(), NAN);
  map.noisy.resize(map.cells.size());
  for (const Row* row : set.rows()) {
    const auto fill = [&](std::size_t y, std::size_t x) {
      map.cells[y * map.columns.size() + x] = row->figure.median;
      map.noisy[y * map.columns.size() + x] = row->figure.noisy();
    };
    const std::size_t y = rows.at(set.label(*row, down));
    const std::size_t x = columns.at(set.label(*row, across));
    fill(y, x);
    if (mirror && std::isnan(map.at(x, y))) fill(x, y);
  }
  map.unit = set.rows()[0]->unit;
  map.low = set.lowest()->figure.median;
  map.high = set.highest()->figure.median;
}

HeatMap core_map(const Report& report, const Rowset& set) {
  HeatMap map{.title = "One way between two CPUs",
              .axes = "from down, to across; neighbours together"};
  std::set<std::string> measured;
  for (const char* end : {"from_cpu", "to_cpu"}) {
    for (const std::string& cpu : set.values(end)) measured.insert(cpu);
  }
  const bool several_nodes = std::ranges::any_of(
      report.cpus, [&](const Topology::Cpu& cpu) { return cpu.node != report.cpus[0].node; });
  for (const Topology::Cpu& cpu : report.cpus) {
    if (measured.erase(std::to_string(cpu.id)) == 0) continue;
    map.rows.push_back(std::to_string(cpu.id));
    map.groups.push_back(several_nodes ? fmt::format("node {}", cpu.node)
                                       : fmt::format("L3 {}", cpu.cache));
  }
  if (!measured.empty()) detail::fail("CPU " + *measured.begin() + " is not among the run's CPUs");
  map.columns = map.rows;
  fill_map(map, set, "from_cpu", "to_cpu", true);
  return map;
}

void add_node_map(Chapter& chapter, const std::string& title, const Rowset& set) {
  if (!set.empty()) chapter.maps.push_back(map_of(title, set, "cpu_node", "memory_node"));
}

using SeriesOf = std::function<std::string(const Row&)>;

// Without a `step` label, the load is the step.
void add_chart(Chapter& chapter, Chart chart, const Rowset& set, std::string_view step,
               const SeriesOf& series_of) {
  constexpr std::size_t max_series = 64;
  if (set.empty()) return;
  chart.unit = set.rows()[0]->unit;
  for (const Row* row : set.rows()) {
    const std::string name = series_of(*row);
    auto series = std::ranges::find(chart.series, name, &Chart::Series::name);
    if (series == chart.series.end()) {
      if (chart.series.size() == max_series) continue;
      series = chart.series.insert(series, {name});
    }
    series->points.push_back(
        {step.empty() ? row->load_gb_per_s : set.number(*row, step), row->figure});
  }
  for (Chart::Series& series : chart.series) {
    if (!step.empty()) std::ranges::stable_sort(series.points, {}, &Chart::Point::step);
  }
  chapter.charts.push_back(std::move(chart));
}

Table figure_table(const Rowset& set) {
  Table table{label_headings(set.section()), {}, true};
  table.headings.insert(table.headings.end(), {"median (range)", "verified", "what was found"});
  for (const Row* row : set.rows()) {
    Strings line = shown_labels(set.section(), *row);
    std::string figure = with_spread(*row);
    if (row->load_gb_per_s > 0) figure += " beside " + short_number(row->load_gb_per_s) + " GB/s";
    std::string found = row->placement.text;
    if (row->huge_page_percent >= 0)
      found += fmt::format("; {:.0f}% in huge pages", row->huge_page_percent);
    if (row->figure.noisy()) found += "; " + row->figure.noise;
    line.insert(line.end(), {figure, row->placement.verified ? "yes" : "NO", found});
    table.rows.push_back(std::move(line));
  }
  return table;
}

Chapter core_chapter(const Report& report, const Rowset& set) {
  Chapter chapter{
      "Core-to-core latency",
      "Half the round trip of one cache line, with fresh lines on the first CPU's node."};
  chapter.maps.push_back(core_map(report, set));
  chapter.table.headings = {"class", "pairs", "median (range)", "verified"};
  for (const std::string& name : classes_in(set)) {
    const Rowset own = set.where("class", name);
    const Row row = *own.typical();
    chapter.table.rows.push_back({name, std::to_string(own.rows().size()), with_spread(row),
                                  row.placement.verified ? "yes" : "NO"});
  }
  return chapter;
}

Chapter latency_chapter(const Rowset& set) {
  Chapter chapter{"Memory latency",
                  "A chase of pointers far beyond the caches, alone and while other cores read."};
  add_node_map(chapter, "Idle", set.where("load_threads", "0"));
  const auto route = [&](const Row& row) {
    return fmt::format("node {} to {}", set.label(row, "cpu_node"), set.label(row, "memory_node"));
  };
  std::set<std::string> loaded;
  for (const Row* row : set.rows()) {
    if (set.label(*row, "load_threads") != "0") loaded.insert(route(*row));
  }
  add_chart(chapter,
            {.title = "Under load", .step_name = "load, GB/s", .across = Chart::Across::linear},
            set.where([&](const Row& row) { return loaded.contains(route(row)); }), "", route);
  return chapter;
}

Chapter bandwidth_chapter(const Rowset& set) {
  Chapter chapter{"Memory bandwidth",
                  "One thread, and one on each core of a node, counted as STREAM counts."};
  for (const bool single : {false, true}) {
    for (const std::string& operation : set.values("operation")) {
      const Rowset own = set.where("threads", "1", single).where("operation", operation);
      if (own.where_same("cpu_node", "memory_node", false).empty()) continue;
      add_node_map(chapter, operation + (single ? ", one thread" : ", all cores"), own);
    }
  }
  return chapter;
}

Chapter machine_chapter(const Rowset& set) {
  Chapter chapter{
      "Whole-machine bandwidth",
      "A thread on every core of the machine, or of one socket, counted as STREAM counts."};
  const Rowset sockets = set.where("pattern", "socket");
  for (const std::string& operation : sockets.values("operation")) {
    chapter.maps.push_back(map_of(operation + " between sockets",
                                  sockets.where("operation", operation), "from_socket",
                                  "to_socket"));
  }
  return chapter;
}

Chapter cache_chapter(const Report& report, const Rowset& set) {
  Chapter chapter{"Caches", "One core, by the size of its working set."};
  Chart chart{.step_name = "working set", .across = Chart::Across::sizes};
  for (std::size_t level = 0; level < report.cache_bytes.size(); ++level) {
    chart.marks.emplace_back(report.cache_bytes[level], fmt::format("L{}", level + 1));
  }
  for (const bool latency : {true, false}) {
    chart.title = latency ? "Latency" : "Bandwidth";
    add_chart(chapter, chart, set.where("measure", "latency", latency), "working_set_bytes",
              [&](const Row& row) { return set.label(row, "measure"); });
  }
  return chapter;
}

Chapter queue_chapter(const Rowset& set) {
  constexpr std::size_t most_pairs_drawn = 8;
  Chapter chapter{
      "Queues",
      "Real workers write and read every byte. Latency and its percentiles are half a round trip."};
  const auto pair_of = [&](const Row& row) {
    return fmt::format("{} (CPU {} to {})", set.label(row, "class"), set.label(row, "from_cpu"),
                       set.label(row, "to_cpu"));
  };
  const auto variant = [&](const Row& row) {
    if (set.label(row, "recycling") == "off") return std::string("recycling off");
    if (set.label(row, "pool") == "receiver") return std::string("receiver's node");
    return set.label(row, "mode");
  };
  std::set<std::pair<std::string, std::string>> drawn;  // One direction of each pair is enough.
  for (const Row* first : set.rows()) {
    if (drawn.size() == most_pairs_drawn) break;
    if (!drawn.insert(std::minmax(set.label(*first, "from_cpu"), set.label(*first, "to_cpu")))
             .second)
      continue;
    const std::string pair = pair_of(*first);
    const Rowset own = set.where([&](const Row& row) { return pair_of(row) == pair; });
    for (const std::string measure : {"latency", "throughput"}) {
      add_chart(chapter, {.title = measure + ", " + pair, .step_name = "payload bytes"},
                own.where("measure", measure), "payload_bytes", variant);
    }
  }
  return chapter;
}

Chapter scaling_chapter(const Rowset& set) {
  Chapter chapter{
      "Scaling of an exchange",
      "Workers send 8-byte records by hash to all, and add them up. One alone exchanges nothing."};
  add_chart(chapter, {.title = "All workers together", .step_name = "workers"}, set, "workers",
            [&](const Row& row) { return set.label(row, "policy"); });
  return chapter;
}

}  // namespace

HeatMap map_of(std::string title, const Rowset& set, std::string_view down,
               std::string_view across) {
  HeatMap map{.title = std::move(title),
              .axes = "CPUs down, memory across",
              .rows = set.values(down),
              .columns = set.values(across)};
  fill_map(map, set, down, across, false);
  return map;
}

Strings label_headings(Section section) {
  Strings headings;
  for (const Layout::Label& label : layout_of(section).labels)
    headings.push_back(spaced(label.name));
  return headings;
}

Strings shown_labels(Section section, const Row& row) {
  Strings labels = row.labels;
  if (section == machine_bandwidth)
    std::ranges::replace(labels, std::string("-1"), std::string("all"));
  return labels;
}

Chapter chapter_of(const Report& report, Section section) {
  const Rowset set(report, section);
  if (section == core_latency) return core_chapter(report, set);
  Chapter chapter = section == memory_latency      ? latency_chapter(set)
                    : section == memory_bandwidth  ? bandwidth_chapter(set)
                    : section == machine_bandwidth ? machine_chapter(set)
                    : section == cache_sweep       ? cache_chapter(report, set)
                    : section == queues            ? queue_chapter(set)
                                                   : scaling_chapter(set);
  chapter.table = figure_table(set);
  return chapter;
}

Document describe(const Report& report) {
  Document document{"NUMA benchmark" + (report.label.empty() ? "" : ": " + report.label)};
  const Summary summary = summarize(report);
  for (const Headline& headline : summary.headlines) {
    document.headlines.rows.push_back({headline.title, with_spread(headline.row)});
  }
  if (!summary.recommended_flags.empty()) {
    document.conclusions.push_back("Recommended flags: " + summary.recommended_flags);
  } else if (scaling_is_noisy(report)) {
    document.conclusions.emplace_back(
        "No flags are recommended, since the exchange was too noisy to rank.");
  }
  for (const Finding& finding : summary.findings) document.findings.push_back(finding.text);
  if (summary.findings.empty())
    document.conclusions.emplace_back("Nothing that was measured looks unwell.");
  for (const auto& [name, value] : report.machine)
    document.machine.rows.push_back({spaced(name), value});
  document.notes = report.notes;
  document.overview = overview_of(report);
  for (const Section section : reading_order) {
    if (!report.rows[section].empty()) document.chapters.push_back(chapter_of(report, section));
  }
  return document;
}

}  // namespace millrace::cli::numa_bench
