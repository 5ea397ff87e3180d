#include "numa_bench/report.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/json.hpp>
#include <cmath>
#include <fstream>

#include <millrace/error.hpp>

#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

namespace json = boost::json;

constexpr const char* format_name = "millrace-numa-bench";
constexpr int format_version = 1;
constexpr std::size_t max_report_bytes = std::size_t{512} << 20;

// Boost.JSON would write 41.5 as 4.15E1, so saved runs are written here, a row to a line.
std::string json_string(std::string_view text) {
  return json::serialize(json::string(printable(text)));
}

std::string json_block(char open, const std::vector<std::string>& items, char close) {
  std::string text(1, open);
  for (const std::string& item : items) text += (text.size() > 1 ? ",\n    " : "\n    ") + item;
  return text + (items.empty() ? "" : "\n  ") + close;
}

std::string row_json(const Layout& layout, const Row& row) {
  std::string text = "{";
  for (std::size_t i = 0; i < layout.labels.size(); ++i) {
    text += fmt::format("\"{}\": {}, ", layout.labels[i].name,
                        layout.labels[i].numeric ? row.labels[i] : json_string(row.labels[i]));
  }
  if (row.load_gb_per_s > 0) text += fmt::format("\"load_gb_per_s\": {:.5g}, ", row.load_gb_per_s);
  return text + fmt::format(R"("unit": {}, "median": {:.5g}, "min": {:.5g}, "max": {:.5g}, )"
                            R"("samples": {}, "verified": {}, "placement": {}}})",
                            json_string(row.unit), row.figure.median, row.figure.min,
                            row.figure.max, row.figure.samples, row.placement.verified,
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

const json::value& member(const json::value& object, std::string_view key, json::kind kind) {
  const json::value* found = object.is_object() ? object.get_object().if_contains(key) : nullptr;
  if (found == nullptr) detail::fail(fmt::format("'{}' is missing", key));
  if (found->kind() != kind && !(kind == json::kind::double_ && found->is_number())) {
    const std::string type = kind == json::kind::double_ ? "number" : to_string(kind);
    detail::fail(fmt::format("'{}' should be a JSON {}", key, type));
  }
  return *found;
}

std::string text_in(const json::value& object, std::string_view key) {
  return printable(member(object, key, json::kind::string).get_string());
}

double number_in(const json::value& object, std::string_view key) {
  const auto value = member(object, key, json::kind::double_).to_number<double>();
  if (!(value >= 0 && value <= 1e15)) detail::fail(fmt::format("'{}' is out of range", key));
  return value;
}

int integer_in(const json::value& object, std::string_view key) {
  const auto value = member(object, key, json::kind::double_).to_number<double>();
  if (!(value >= -1 && value <= 2e9) || value != std::floor(value)) {
    detail::fail(fmt::format("'{}' is out of range", key));
  }
  return static_cast<int>(value);
}

Row read_row(const Layout& layout, const json::value& saved) {
  Row row;
  for (const Layout::Label& label : layout.labels) {
    row.labels.push_back(label.numeric ? std::to_string(integer_in(saved, label.name))
                                       : text_in(saved, label.name));
  }
  row.unit = text_in(saved, "unit");
  row.figure = {number_in(saved, "median"), number_in(saved, "min"), number_in(saved, "max"),
                static_cast<std::uint64_t>(number_in(saved, "samples"))};
  row.placement = {member(saved, "verified", json::kind::bool_).get_bool(),
                   text_in(saved, "placement")};
  if (saved.get_object().contains("load_gb_per_s")) {
    row.load_gb_per_s = number_in(saved, "load_gb_per_s");
  }
  return row;
}

Report read_report(const json::value& saved) {
  if (text_in(saved, "format") != format_name) detail::fail("it has another format");
  if (const int version = integer_in(saved, "version"); version != format_version) {
    detail::fail(fmt::format("it is version {}, and this millrace reads 1", version));
  }
  Report report{.label = text_in(saved, "label"),
                .recommended_flags = text_in(saved, "recommended_flags")};
  const json::value& machine = member(saved, "machine", json::kind::object);
  for (const json::key_value_pair& fact : machine.get_object()) {
    report.machine.emplace_back(printable(fact.key()), text_in(machine, fact.key()));
  }
  for (const json::value& note : member(saved, "notes", json::kind::array).get_array()) {
    if (!note.is_string()) detail::fail("'notes' should hold strings");
    report.notes.push_back(printable(note.get_string()));
  }
  for (const json::value& cpu : member(saved, "cpus", json::kind::array).get_array()) {
    report.cpus.push_back({.id = integer_in(cpu, "cpu"),
                           .core = integer_in(cpu, "core"),
                           .cache = integer_in(cpu, "l3"),
                           .node = integer_in(cpu, "node"),
                           .socket = integer_in(cpu, "socket")});
  }
  for (const Section section : all_sections) {
    const Layout& layout = layout_of(section);
    for (const json::value& row : member(saved, layout.key, json::kind::array).get_array()) {
      try {
        report.rows[section].push_back(read_row(layout, row));
      } catch (const Error& error) {
        detail::fail(fmt::format("in row {} of {}, {}", report.rows[section].size() + 1, layout.key,
                                 error.what()));
      }
    }
  }
  return report;
}

std::string read_saved_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) detail::fail_errno("cannot open " + path);
  std::string text;
  for (std::array<char, 65536> block{}; file;) {
    file.read(block.data(), block.size());
    if (file.bad()) detail::fail_errno("cannot read " + path);
    text.append(block.data(), file.gcount());
    if (text.size() > max_report_bytes) detail::fail(path + " is larger than 512 MiB");
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
      detail::fail(path + " is in UTF-16; save it as UTF-8");
    }
    if (text.starts_with('\0')) break;
  }
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  return text;
}

}  // namespace

Figure Figure::of(std::vector<double> values) {
  if (values.empty()) return {};
  std::ranges::sort(values);
  const std::size_t count = values.size();
  return {(values[(count - 1) / 2] + values[count / 2]) / 2, values.front(), values.back(), count};
}

std::size_t Layout::position(std::string_view label) const {
  const auto found = std::ranges::find(labels, label, &Label::name);
  detail::ensure(found != labels.end(), "the section has this label");
  return found - labels.begin();
}

const Layout& layout_of(Section section) {
  static const std::array<Layout, all_sections.size()> layouts{{
      {"core_latency", {{"from_cpu", true}, {"to_cpu", true}, {"class"}}},
      {"memory_latency", {{"cpu_node", true}, {"memory_node", true}, {"load_threads", true}}},
      {"memory_bandwidth",
       {{"cpu_node", true}, {"memory_node", true}, {"threads", true}, {"operation"}}},
      {"queues",
       {{"class"},
        {"from_cpu", true},
        {"to_cpu", true},
        {"payload_bytes", true},
        {"mode"},
        {"pool"},
        {"recycling"},
        {"measure"}}},
      {"scaling", {{"policy"}, {"workers", true}, {"processes", true}}},
  }};
  return layouts[section];
}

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
  std::string text = "{\n";
  const auto add = [&](std::string_view key, const std::string& value) {
    text += fmt::format("  \"{}\": {},\n", key, value);
  };
  add("format", json_string(format_name));
  add("version", std::to_string(format_version));
  add("label", json_string(report.label));
  add("machine", json_block('{', facts, '}'));
  add("notes", json_block('[', notes, ']'));
  add("cpus", json_block('[', cpus, ']'));
  for (const Section section : all_sections) {
    std::vector<std::string> rows;
    for (const Row& row : report.rows[section]) rows.push_back(row_json(layout_of(section), row));
    add(layout_of(section).key, json_block('[', rows, ']'));
  }
  return text + "  \"recommended_flags\": " + json_string(report.recommended_flags) + "\n}\n";
}

std::string to_csv(const Report& report) {
  std::vector<std::string> columns;
  std::string text = "section";
  for (const Section section : all_sections) {
    for (const Layout::Label& label : layout_of(section).labels) {
      if (std::ranges::count(columns, label.name) > 0) continue;
      columns.push_back(label.name);
      text += "," + label.name;
    }
  }
  text += ",load_gb_per_s,unit,median,min,max,samples,verified,placement\n";
  for (const Section section : all_sections) {
    const Layout& layout = layout_of(section);
    for (const Row& row : report.rows[section]) {
      std::vector<std::string> cells(columns.size());
      for (std::size_t i = 0; i < layout.labels.size(); ++i) {
        cells[std::ranges::find(columns, layout.labels[i].name) - columns.begin()] =
            layout.labels[i].numeric ? row.labels[i] : csv_text(row.labels[i]);
      }
      text += layout.key;
      for (const std::string& cell : cells) text += "," + cell;
      text += fmt::format(",{},{},{:.5g},{:.5g},{:.5g},{},{},{}\n",
                          row.load_gb_per_s > 0 ? fmt::format("{:.5g}", row.load_gb_per_s) : "",
                          csv_text(row.unit), row.figure.median, row.figure.min, row.figure.max,
                          row.figure.samples, row.placement.verified, csv_text(row.placement.text));
    }
  }
  return text;
}

Report load_report(const std::string& path) {
  const std::string text = read_saved_text(path);
  try {
    boost::system::error_code error;
    const json::value saved = json::parse(text, error);
    if (error) detail::fail("it is not JSON (" + error.message() + ")");
    return read_report(saved);
  } catch (const Error& error) {
    detail::fail(fmt::format("{} is not a run saved by `millrace numa-bench --json`: {}", path,
                             error.what()));
  }
}

}  // namespace millrace::cli::numa_bench
