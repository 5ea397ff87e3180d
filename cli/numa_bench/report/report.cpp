#include "numa_bench/report/report.hpp"

#include <algorithm>

#include <millrace/error.hpp>

namespace millrace::cli::numa_bench {

std::size_t Layout::position(std::string_view label) const {
  const auto found = std::ranges::find(labels, label, &Label::name);
  detail::ensure(found != labels.end(), "the section has this label");
  return found - labels.begin();
}

const Layout& layout_of(Section section) {
  static const std::array<Layout, all_sections.size()> layouts{{
      {"core_latency", {{"from_cpu", true}, {"to_cpu", true}, {"class"}}},
      {"memory_latency",
       {{"cpu_node", true},
        {"memory_node", true},
        {"load_threads", true},
        {"load_percent", true, true}}},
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
      {"machine_bandwidth",
       {{"pattern"}, {"from_socket", true}, {"to_socket", true}, {"threads", true}, {"operation"}},
       true},
      {"cache_sweep", {{"working_set_bytes", true}, {"level"}, {"measure"}}, true},
  }};
  return layouts[section];
}

std::string Report::fact(std::string_view name) const {
  for (const auto& [own, value] : machine) {
    if (own == name) return value;
  }
  return "";
}

bool scaling_is_noisy(const Report& report) {
  const std::vector<Row>& rows = report.rows[scaling];
  const std::size_t workers = layout_of(scaling).position("workers");
  // One worker is only a baseline, unless it is all there is.
  return std::ranges::any_of(rows, [&](const Row& row) {
    return row.figure.noisy() && (row.labels[workers] != "1" || rows.size() == 1);
  });
}

bool machine_was_busy(const Report& report) {
  return report.other_programs_cpus >=
         std::max(0.25, 0.01 * static_cast<double>(report.cpus.size()));
}

double least_huge_page_percent(const Report& report) {
  double least = -1;
  for (const std::vector<Row>& rows : report.rows) {
    for (const Row& row : rows) {
      const double own = row.huge_page_percent;
      if (own >= 0 && (least < 0 || own < least)) least = own;
    }
  }
  return least;
}

}  // namespace millrace::cli::numa_bench
