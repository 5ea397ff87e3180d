#include "numa_bench/document.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include <millrace/error.hpp>

namespace millrace::cli::numa_bench {
namespace {

using Rows = std::vector<Row>;
using Strings = std::vector<std::string>;

// A section's rows, with their labels by name.
struct Rowset {
  Section section;
  Rows rows;

  const std::string& label(const Row& row, std::string_view name) const {
    return row.labels[layout_of(section).position(name)];
  }
  Rowset where(std::string_view name, const std::string& value, bool equal = true) const {
    Rowset result{section};
    for (const Row& row : rows) {
      if ((label(row, name) == value) == equal) result.rows.push_back(row);
    }
    return result;
  }
  // Numbers ascending; words as they first appear.
  Strings values(std::string_view name) const {
    std::set<std::string> seen;
    Strings result;
    for (const Row& row : rows) {
      if (seen.insert(label(row, name)).second) result.push_back(label(row, name));
    }
    if (result.size() > max_side) {
      detail::fail(fmt::format("cannot draw more than {} values of {}", max_side, name));
    }
    if (layout_of(section).labels[layout_of(section).position(name)].numeric) {
      std::ranges::sort(result, {}, [](const std::string& text) { return std::stoi(text); });
    }
    return result;
  }
};

std::string spaced(std::string name) {
  std::ranges::replace(name, '_', ' ');
  return name;
}

std::string with_spread(const Row& row) {
  return fmt::format("{} {} ({}-{})", short_number(row.figure.median), row.unit,
                     short_number(row.figure.min), short_number(row.figure.max));
}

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
  Rows::size_type filled = 0;
  for (const Row& row : set.rows) {
    const std::size_t y = rows.at(set.label(row, down));
    const std::size_t x = columns.at(set.label(row, across));
    const double value = row.figure.median;
    map.cells[y * map.columns.size() + x] = value;
    if (mirror && std::isnan(map.at(x, y))) map.cells[x * map.columns.size() + y] = value;
    map.low = filled++ == 0 ? value : std::min(map.low, value);
    map.high = std::max(map.high, value);
    map.unit = row.unit;
  }
}

HeatMap core_map(const Report& report, const Rowset& set) {
  HeatMap map{.title = "One way between two CPUs", .axes = "CPUs, neighbours together"};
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
  if (set.rows.empty()) return;
  HeatMap map{.title = title,
              .axes = "CPUs' node down, memory's node across",
              .rows = set.values("cpu_node"),
              .columns = set.values("memory_node"),
              .high_is_bad = set.section == memory_latency};
  fill_map(map, set, "cpu_node", "memory_node", false);
  chapter.maps.push_back(std::move(map));
}

void add_chart(Chapter& chapter, const std::string& title, const Rowset& set,
               const std::string& step, const std::function<std::string(const Row&)>& series_of) {
  constexpr std::size_t max_series = 8;
  if (set.rows.empty()) return;
  Chart chart{title, set.rows[0].unit, spaced(step)};
  for (const Row& row : set.rows) {
    const std::string name = series_of(row);
    auto series = std::ranges::find(chart.series, name, &Chart::Series::name);
    if (series == chart.series.end()) {
      if (chart.series.size() == max_series) continue;
      series = chart.series.insert(series, {name});
    }
    series->points.push_back({std::stod(set.label(row, step)), row.figure});
  }
  for (Chart::Series& series : chart.series) {
    std::ranges::sort(series.points, {}, &Chart::Point::step);
  }
  chapter.charts.push_back(std::move(chart));
}

// One row for each class of pair: the median of its pairs, and their best and worst.
Rows by_class(const Rowset& set) {
  Rows result;
  for (const std::string& name : set.values("class")) {
    Row summary{.labels = {name}, .placement = {true}};
    std::vector<double> medians;
    for (const Row& row : set.rows) {
      if (set.label(row, "class") != name) continue;
      medians.push_back(row.figure.median);
      summary.unit = row.unit;
      summary.placement.verified &= row.placement.verified;
    }
    // A lone pair has only its samples to show a spread.
    summary.figure =
        medians.size() > 1 ? Figure::of(medians) : set.where("class", name).rows[0].figure;
    summary.placement.text = std::to_string(medians.size());
    result.push_back(std::move(summary));
  }
  std::ranges::sort(result, {}, [](const Row& row) { return row.figure.median; });
  return result;
}

Strings label_headings(Section section) {
  Strings headings;
  for (const Layout::Label& label : layout_of(section).labels) {
    headings.push_back(spaced(label.name));
  }
  return headings;
}

// With `pivot`, the values of the section's last label become columns.
Table figure_table(const Rowset& set, bool pivot) {
  const Strings columns =
      pivot ? set.values(layout_of(set.section).labels.back().name) : Strings{"median (range)"};
  if (columns.size() > 8) detail::fail("cannot draw more than 8 kinds of figure in one table");
  Table table{label_headings(set.section), {}, true};
  if (pivot) table.headings.pop_back();
  const std::size_t keys = table.headings.size();
  table.headings.insert(table.headings.end(), columns.begin(), columns.end());
  table.headings.insert(table.headings.end(), {"verified", "placement found"});
  std::map<Strings, std::size_t> lines;
  for (const Row& row : set.rows) {
    Strings key = row.labels;
    key.resize(keys);
    const auto [entry, added] = lines.try_emplace(key, table.rows.size());
    if (added) {
      key.resize(keys + columns.size());
      key.insert(key.end(), {"yes", row.placement.text});
      table.rows.push_back(std::move(key));
    }
    Strings& line = table.rows[entry->second];
    std::string& cell =
        line[keys + (pivot ? std::ranges::find(columns, row.labels.back()) - columns.begin() : 0)];
    cell = with_spread(row);
    if (row.load_gb_per_s > 0) cell += " beside " + short_number(row.load_gb_per_s) + " GB/s";
    if (!row.placement.verified) line[keys + columns.size()] = "NO";
  }
  return table;
}

Chapter core_chapter(const Report& report, const Rowset& set) {
  Chapter chapter{"Core-to-core latency",
                  "Half the round trip of one cache line, with fresh lines for each pair."};
  chapter.maps.push_back(core_map(report, set));
  chapter.table.headings = {"class", "pairs", "median (range)", "verified"};
  for (const Row& row : by_class(set)) {
    chapter.table.rows.push_back({row.labels[0], row.placement.text, with_spread(row),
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
  for (const Row& row : set.where("load_threads", "0", false).rows) loaded.insert(route(row));
  Rowset curves = set;
  std::erase_if(curves.rows, [&](const Row& row) { return !loaded.contains(route(row)); });
  add_chart(chapter, "Under load", curves, "load_threads", route);
  chapter.table = figure_table(set, false);
  return chapter;
}

Chapter bandwidth_chapter(const Rowset& set) {
  Chapter chapter{"Memory bandwidth",
                  "One thread, and one on each core of a node. A copy counts the bytes read and "
                  "the bytes written."};
  chapter.table = figure_table(set, true);
  for (const bool single : {true, false}) {
    for (const std::string& operation : set.values("operation")) {
      add_node_map(chapter, operation + (single ? ", one thread" : ", all cores"),
                   set.where("threads", "1", single).where("operation", operation));
    }
  }
  return chapter;
}

Chapter queue_chapter(const Rowset& set) {
  Chapter chapter{
      "Queues",
      "Real workers write and read every byte of the payload. Latency is half a round trip."};
  chapter.table = figure_table(set, true);
  const auto pair_of = [&](const Row& row) {
    return fmt::format("{} (CPUs {} and {})", set.label(row, "class"), set.label(row, "from_cpu"),
                       set.label(row, "to_cpu"));
  };
  const auto variant = [&](const Row& row) {
    if (set.label(row, "recycling") == "off") return std::string("recycling off");
    if (set.label(row, "pool") == "receiver") return std::string("receiver's node");
    return set.label(row, "mode");
  };
  Strings drawn;
  for (const Row& first : set.rows) {
    const std::string pair = pair_of(first);
    if (drawn.size() == 8) break;
    if (std::ranges::count(drawn, pair) > 0) continue;
    drawn.push_back(pair);
    Rowset own = set;
    std::erase_if(own.rows, [&](const Row& row) { return pair_of(row) != pair; });
    for (const std::string& measure : own.values("measure")) {
      add_chart(chapter, measure + ", " + pair, own.where("measure", measure), "payload_bytes",
                variant);
    }
  }
  return chapter;
}

Chapter scaling_chapter(const Report& report, const Rowset& set) {
  Chapter chapter{
      "Scaling of an exchange",
      "Workers send 8-byte records by hash to all, and add them up. One alone exchanges nothing."};
  add_chart(chapter, "All workers together", set, "workers",
            [&](const Row& row) { return set.label(row, "policy"); });
  chapter.table = figure_table(set, false);
  if (!report.recommended_flags.empty()) {
    chapter.conclusions.push_back("Recommended flags: " + report.recommended_flags);
  }
  return chapter;
}

Chapter chapter_of(const Report& report, Section section) {
  const Rowset set{section, report.rows[section]};
  if (section == core_latency) return core_chapter(report, set);
  if (section == memory_latency) return latency_chapter(set);
  if (section == memory_bandwidth) return bandwidth_chapter(set);
  return section == queues ? queue_chapter(set) : scaling_chapter(report, set);
}

std::string change_between(const Row& a, const Row& b) {
  if (a.unit != b.unit || a.figure.median <= 0) return "";
  const bool overlap = a.figure.min <= b.figure.max && b.figure.min <= a.figure.max;
  const bool better = (b.figure.median < a.figure.median) == (a.unit == "ns");
  return fmt::format("{:+.1f}% {}", (b.figure.median / a.figure.median - 1) * 100,
                     overlap ? "within spread" : (better ? "better" : "worse"));
}

Table comparison_table(Section section, const Report& a, const Report& b) {
  Table table{section == core_latency ? Strings{"class"} : label_headings(section)};
  if (section == queues)
    table.headings.erase(table.headings.begin() + 1, table.headings.begin() + 3);
  table.headings.insert(table.headings.end(), {"A", "B", "change"});
  // Another machine has other CPUs in each class, so the nth pair of a class meets the nth.
  const auto keyed = [&](const Report& report) {
    Rows rows = report.rows[section];
    if (section == core_latency) rows = by_class({section, rows});
    std::map<Strings, int> seen;
    for (Row& row : rows) {
      if (section == queues) row.labels.erase(row.labels.begin() + 1, row.labels.begin() + 3);
      if (const int count = ++seen[row.labels]; count > 1) {
        row.labels[0] += fmt::format(" #{}", count);
      }
    }
    return rows;
  };
  const auto add = [&](const Row* left, const Row* right) {
    Strings line = (left != nullptr ? left : right)->labels;
    for (const Row* row : {left, right}) {
      line.push_back(row == nullptr
                         ? "-"
                         : with_spread(*row) + (row->placement.verified ? "" : " unverified"));
    }
    line.push_back(left != nullptr && right != nullptr ? change_between(*left, *right) : "");
    table.rows.push_back(std::move(line));
  };
  const Rows right = keyed(b);
  std::map<Strings, const Row*> unmatched;
  for (const Row& row : right) unmatched[row.labels] = &row;
  for (const Row& row : keyed(a)) {
    const auto match = unmatched.extract(row.labels);
    add(&row, match ? match.mapped() : nullptr);
  }
  for (const Row& row : right) {
    if (unmatched.contains(row.labels)) add(nullptr, &row);
  }
  return table;
}

// Puts pictures of the same thing next to each other.
template <class Picture>
void merge_pictures(std::vector<Picture>& merged, std::vector<Picture> more, const char* side) {
  for (Picture& picture : more) {
    auto twin = std::ranges::find(merged, "A: " + picture.title, &Picture::title);
    picture.title.insert(0, side);
    if (twin == merged.end()) {
      merged.push_back(std::move(picture));
      continue;
    }
    if constexpr (std::is_same_v<Picture, HeatMap>) {
      twin->low = picture.low = std::min(twin->low, picture.low);
      twin->high = picture.high = std::max(twin->high, picture.high);
    }
    merged.insert(++twin, std::move(picture));
  }
}

}  // namespace

Document describe(const Report& report) {
  Document document{"NUMA benchmark" + (report.label.empty() ? "" : ": " + report.label)};
  for (const auto& [name, value] : report.machine) {
    document.machine.rows.push_back({spaced(name), value});
  }
  document.notes = report.notes;
  for (const Section section : all_sections) {
    if (!report.rows[section].empty()) document.chapters.push_back(chapter_of(report, section));
  }
  return document;
}

Document compare(const Report& a, const Report& b) {
  Document document{fmt::format("NUMA benchmark: {} (A) against {} (B)", a.label, b.label)};
  document.machine.headings = {"", "A", "B"};
  const std::array<std::pair<const Report*, const char*>, 2> sides{{{&a, "A: "}, {&b, "B: "}}};
  std::map<std::string, std::size_t> lines;
  for (std::size_t i = 0; i < sides.size(); ++i) {
    const auto [report, side] = sides[i];
    for (const auto& [name, value] : report->machine) {
      const auto [line, added] = lines.try_emplace(name, lines.size());
      if (added) document.machine.rows.push_back({spaced(name), "-", "-"});
      document.machine.rows[line->second][1 + i] = value;
    }
    for (const std::string& note : report->notes) document.notes.push_back(side + note);
  }
  for (const Section section : all_sections) {
    Chapter merged{.table = comparison_table(section, a, b)};
    for (const auto& [report, side] : sides) {
      if (report->rows[section].empty()) continue;
      Chapter own = chapter_of(*report, section);
      merged.title = own.title;
      merged.explanation = own.explanation;
      merge_pictures(merged.maps, std::move(own.maps), side);
      merge_pictures(merged.charts, std::move(own.charts), side);
      for (const std::string& line : own.conclusions) merged.conclusions.push_back(side + line);
    }
    if (!merged.title.empty()) document.chapters.push_back(std::move(merged));
  }
  return document;
}

}  // namespace millrace::cli::numa_bench
