// A run as JSON and as CSV.
#include <fmt/core.h>

#include <algorithm>
#include <boost/json.hpp>

#include "numa_bench/report/summary.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

// Boost.JSON would write 41.5 as 4.15E1, so saved runs are written here, a row to a line.
std::string json_string(std::string_view text) {
  return boost::json::serialize(boost::json::string(printable(text)));
}

std::string json_block(char open, const std::vector<std::string>& items, char close,
                       std::size_t depth = 1) {
  const std::string line = "\n" + std::string(2 * depth, ' ');
  std::string text(1, open);
  for (const std::string& item : items) text += (text.size() > 1 ? "," : "") + line + "  " + item;
  return text + (items.empty() ? "" : line) + close;
}

std::string figure_json(const Row& row) {
  const Figure& figure = row.figure;
  return fmt::format(R"("unit": {}, "median": {:.5g}, "min": {:.5g}, "max": {:.5g}, "noisy": {}{})",
                     json_string(row.unit), figure.median, figure.min, figure.max, figure.noisy(),
                     figure.noisy() ? ", \"noise\": " + json_string(figure.noise) : "");
}

std::string row_json(const Layout& layout, const Row& row) {
  std::string text = "{";
  for (std::size_t i = 0; i < layout.labels.size(); ++i) {
    text += fmt::format("\"{}\": {}, ", layout.labels[i].name,
                        layout.labels[i].numeric ? row.labels[i] : json_string(row.labels[i]));
  }
  if (row.load_gb_per_s > 0) text += fmt::format("\"load_gb_per_s\": {:.5g}, ", row.load_gb_per_s);
  if (row.huge_page_percent >= 0)
    text += fmt::format("\"huge_page_percent\": {:.5g}, ", row.huge_page_percent);
  return text +
         fmt::format(R"({}, "attempts": {}, "samples": {}, "verified": {}, "placement": {}}})",
                     figure_json(row), row.attempts, row.figure.samples, row.placement.verified,
                     json_string(row.placement.text));
}

// A spreadsheet would run a cell that starts like a formula.
std::string csv_text(std::string text) {
  if (text.find_first_of("=+-@") == 0) text.insert(0, "'");
  if (text.find_first_of(",\";") == std::string::npos) return text;
  std::string cell = "\"";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

std::string summary_json(const Summary& summary) {
  std::vector<std::string> headlines;
  for (const auto& [key, title, row] : summary.headlines) {
    headlines.push_back(fmt::format(R"({}: {{"title": {}, {}}})", json_string(key),
                                    json_string(title), figure_json(row)));
  }
  std::vector<std::string> findings;
  for (const auto& [kind, text] : summary.findings) {
    findings.push_back(
        fmt::format(R"({{"kind": {}, "text": {}}})", json_string(kind), json_string(text)));
  }
  return json_block('{',
                    {"\"headlines\": " + json_block('{', headlines, '}', 2),
                     "\"recommended_flags\": " + json_string(summary.recommended_flags),
                     "\"findings\": " + json_block('[', findings, ']', 2)},
                    '}');
}

// The labels that the first release had, or those that came later.
std::vector<std::string> label_columns(bool later) {
  std::vector<std::string> columns;
  std::vector<std::string> seen;
  for (const Section section : all_sections) {
    const Layout& layout = layout_of(section);
    for (const Layout::Label& label : layout.labels) {
      if (std::ranges::count(seen, label.name) > 0) continue;
      seen.push_back(label.name);
      if ((layout.later || label.later) == later) columns.push_back(label.name);
    }
  }
  return columns;
}

std::string label_cells(const Layout& layout, const Row& row,
                        const std::vector<std::string>& columns) {
  std::string text;
  for (const std::string& column : columns) {
    const auto label = std::ranges::find(layout.labels, column, &Layout::Label::name);
    text += ",";
    if (label == layout.labels.end()) continue;
    const std::string& value = row.labels[label - layout.labels.begin()];
    text += label->numeric ? value : csv_text(value);
  }
  return text;
}

}  // namespace

std::string to_json(const Report& report) {
  std::vector<std::string> facts;
  for (const auto& [name, value] : report.machine) {
    facts.push_back(json_string(name) + ": " + json_string(value));
  }
  std::vector<std::string> notes;
  for (const std::string& note : report.notes) notes.push_back(json_string(note));
  std::vector<std::string> cpus;
  for (const Topology::Cpu& cpu : report.cpus) {
    cpus.push_back(fmt::format(R"({{"cpu": {}, "core": {}, "l3": {}, "node": {}, "socket": {}}})",
                               cpu.id, cpu.core, cpu.cache, cpu.node, cpu.socket));
  }
  std::vector<std::string> nodes;
  for (const Topology::Node& node : report.nodes) {
    nodes.push_back(fmt::format(R"({{"node": {}, "memory_bytes": {}, "has_cpus": {}, "kind": {}}})",
                                node.id, node.memory_bytes, node.has_cpus, json_string(node.kind)));
  }
  std::vector<std::string> caches;
  for (const std::uint64_t bytes : report.cache_bytes) {
    caches.push_back(fmt::format(R"({{"level": {}, "bytes": {}}})", caches.size() + 1, bytes));
  }
  std::string text = "{\n";
  const auto add = [&](std::string_view key, const std::string& value) {
    text += fmt::format("  \"{}\": {},\n", key, value);
  };
  add("format", json_string(format_name));
  add("version", std::to_string(format_version));
  add("label", json_string(report.label));
  add("summary", summary_json(summarize(report)));
  add("machine", json_block('{', facts, '}'));
  add("other_programs_cpus", fmt::format("{:.2f}", report.other_programs_cpus));
  add("notes", json_block('[', notes, ']'));
  add("cpus", json_block('[', cpus, ']'));
  add("nodes", json_block('[', nodes, ']'));
  add("caches", json_block('[', caches, ']'));
  for (const Section section : all_sections) {
    std::vector<std::string> rows;
    for (const Row& row : report.rows[section]) rows.push_back(row_json(layout_of(section), row));
    add(layout_of(section).key, json_block('[', rows, ']'));
  }
  return text + "  \"recommended_flags\": " + json_string(report.recommended_flags) + "\n}\n";
}

// Later columns come last, and only for runs that have them.
std::string to_csv(const Report& report) {
  const std::vector<std::string> first = label_columns(false);
  const std::vector<std::string> later = label_columns(true);
  std::string text = "section";
  for (const std::string& column : first) text += "," + column;
  text += ",load_gb_per_s,unit,median,min,max,samples,verified,placement";
  if (!report.first_release) {
    for (const std::string& column : later) text += "," + column;
    text += ",huge_page_percent,noisy,noise,attempts";
  }
  const auto number_if = [](bool known, double value) {
    return known ? fmt::format("{:.5g}", value) : "";
  };
  for (const Section section : all_sections) {
    const Layout& layout = layout_of(section);
    for (const Row& row : report.rows[section]) {
      const Figure& figure = row.figure;
      text += fmt::format("\n{}{},{},{},{:.5g},{:.5g},{:.5g},{},{},{}", layout.key,
                          label_cells(layout, row, first),
                          number_if(row.load_gb_per_s > 0, row.load_gb_per_s), csv_text(row.unit),
                          figure.median, figure.min, figure.max, figure.samples,
                          row.placement.verified, csv_text(row.placement.text));
      if (report.first_release) continue;
      text += fmt::format("{},{},{},{},{}", label_cells(layout, row, later),
                          number_if(row.huge_page_percent >= 0, row.huge_page_percent),
                          figure.noisy(), csv_text(figure.noise), row.attempts);
    }
  }
  return text + "\n";
}

}  // namespace millrace::cli::numa_bench
