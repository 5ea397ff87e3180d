// Reading a saved run. Its summary is not read, but worked out again from its figures.
#include <fmt/core.h>

#include <boost/json.hpp>
#include <cmath>
#include <fstream>

#include <millrace/error.hpp>

#include "numa_bench/report/report.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

namespace json = boost::json;

constexpr std::size_t max_report_bytes = std::size_t{512} << 20;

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

std::int64_t whole_number_in(const json::value& object, std::string_view key, double most) {
  const auto value = member(object, key, json::kind::double_).to_number<double>();
  if (!(value >= -1 && value <= most) || value != std::floor(value)) {
    detail::fail(fmt::format("'{}' is out of range", key));
  }
  return static_cast<std::int64_t>(value);
}

int integer_in(const json::value& object, std::string_view key) {
  return static_cast<int>(whole_number_in(object, key, 2e9));
}

bool flag_in(const json::value& object, std::string_view key) {
  return member(object, key, json::kind::bool_).get_bool();
}

bool has_key(const json::value& object, std::string_view key) {
  return object.is_object() && object.get_object().contains(key);
}

const json::array& array_if_any(const json::value& object, std::string_view key) {
  static const json::array none;
  return has_key(object, key) ? member(object, key, json::kind::array).get_array() : none;
}

std::string noise_in(const json::value& saved, const Figure& figure) {
  if (!has_key(saved, "noisy")) {
    // Nothing was watched, but no quiet machine gives such a range.
    return figure.max > 10 * figure.min ? "samples differ more than tenfold" : "";
  }
  const std::string reason = has_key(saved, "noise") ? text_in(saved, "noise") : "";
  return !flag_in(saved, "noisy") ? "" : reason.empty() ? "marked as noisy" : reason;
}

Row read_row(const Layout& layout, const json::value& saved) {
  Row row;
  for (const Layout::Label& label : layout.labels) {
    if (label.name == "load_percent" && !has_key(saved, label.name)) {
      row.labels.emplace_back(row.labels.back() == "0" ? "0" : "100");  // Threads read flat out.
    } else {
      row.labels.push_back(label.numeric ? std::to_string(whole_number_in(saved, label.name, 1e15))
                                         : text_in(saved, label.name));
    }
  }
  row.unit = text_in(saved, "unit");
  row.figure = {number_in(saved, "median"), number_in(saved, "min"), number_in(saved, "max"),
                static_cast<std::uint64_t>(number_in(saved, "samples"))};
  row.figure.noise = noise_in(saved, row.figure);
  row.placement = {flag_in(saved, "verified"), text_in(saved, "placement")};
  if (has_key(saved, "load_gb_per_s")) row.load_gb_per_s = number_in(saved, "load_gb_per_s");
  if (has_key(saved, "huge_page_percent"))
    row.huge_page_percent = number_in(saved, "huge_page_percent");
  if (has_key(saved, "attempts")) row.attempts = integer_in(saved, "attempts");
  return row;
}

void read_hardware(Report& report, const json::value& saved) {
  for (const json::value& cpu : member(saved, "cpus", json::kind::array).get_array()) {
    report.cpus.push_back({.id = integer_in(cpu, "cpu"),
                           .core = integer_in(cpu, "core"),
                           .cache = integer_in(cpu, "l3"),
                           .node = integer_in(cpu, "node"),
                           .socket = integer_in(cpu, "socket")});
  }
  for (const json::value& node : array_if_any(saved, "nodes")) {
    report.nodes.push_back(
        {.id = integer_in(node, "node"),
         .memory_bytes = static_cast<std::uint64_t>(number_in(node, "memory_bytes")),
         .has_cpus = flag_in(node, "has_cpus"),
         .kind = text_in(node, "kind")});
  }
  if (report.nodes.size() > max_side) detail::fail("it has too many nodes");
  for (const json::value& cache : array_if_any(saved, "caches")) {
    const int level = integer_in(cache, "level");
    if (level < 1 || level > 5) detail::fail("'level' is out of range");
    report.cache_bytes.resize(std::max<std::size_t>(report.cache_bytes.size(), level));
    report.cache_bytes[level - 1] = static_cast<std::uint64_t>(number_in(cache, "bytes"));
  }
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
  read_hardware(report, saved);
  report.first_release = !has_key(saved, layout_of(machine_bandwidth).key);
  if (has_key(saved, "other_programs_cpus")) {
    report.other_programs_cpus = number_in(saved, "other_programs_cpus");
  }
  for (const Section section : all_sections) {
    const Layout& layout = layout_of(section);
    if (layout.later && !has_key(saved, layout.key)) continue;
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
