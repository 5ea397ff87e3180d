// What seems unwell in a run. A part is judged against its peers in the same run, never against
// what some model of processor should deliver.
#include <fmt/core.h>

#include <map>

#include "numa_bench/report/summary.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

using Findings = std::vector<Finding>;

constexpr double peer_tolerance = 0.15;
constexpr double memory_size_tolerance = 0.1;
constexpr double slow_cpu_factor = 1.5;
constexpr double least_share_of_nodes = 0.75;

// Calls `found` for each row that is worse than the median of the others of its group, with that
// median and the percentage.
void find_stragglers(const Rowset& set, const std::function<std::string(const Row&)>& group_of,
                     const std::function<void(const Row&, double, double)>& found) {
  const Rowset quiet = set.quiet();
  std::map<std::string, std::vector<double>> groups;
  for (const Row* row : quiet.rows()) groups[group_of(*row)].push_back(row->figure.median);
  for (auto& group : groups) std::ranges::sort(group.second);
  for (const Row* row : quiet.rows()) {
    const std::vector<double>& all = groups[group_of(*row)];
    if (all.size() < 2) continue;
    const double own = row->figure.median;
    const auto other = [&](std::size_t i) { return all[i] < own ? all[i] : all[i + 1]; };
    const double peers = (other((all.size() - 2) / 2) + other((all.size() - 1) / 2)) / 2;
    if (peers <= 0) continue;
    const double excess = row->unit == "ns" ? own / peers - 1 : 1 - own / peers;
    if (excess > peer_tolerance) found(*row, peers, 100 * excess);
  }
}

void find_slow_nodes(Findings& findings, const Report& report) {
  std::map<std::string, std::string> kinds;
  for (const Topology::Node& node : report.nodes) kinds[std::to_string(node.id)] = node.kind;
  std::map<double, std::string> symptoms;
  const auto check = [&](const Rowset& all, std::string_view threads, std::string_view what) {
    const Rowset set = all.where_same("cpu_node", "memory_node");
    find_stragglers(
        set,
        [&](const Row& row) {
          return set.label(row, threads) + " " + kinds[set.label(row, "memory_node")];
        },
        [&](const Row& row, double peers, double percent) {
          std::string& text = symptoms[set.number(row, "memory_node")];
          text +=
              fmt::format("{}{} {} {} against {} ({:.0f}% worse)", text.empty() ? "" : "; ", what,
                          short_number(row.figure.median), row.unit, short_number(peers), percent);
        });
  };
  const Rowset bandwidth = on_all_cores(Rowset(report, memory_bandwidth));
  check(bandwidth.where("operation", "read"), "threads", "read");
  check(bandwidth.where("operation", "triad"), "threads", "triad");
  check(Rowset(report, memory_latency).where("load_threads", "0"), "load_threads", "latency");
  for (const auto& [node, text] : symptoms) {
    findings.push_back(
        {"slow_node", fmt::format("Node {:.0f} is slower than its peers: {}. Check that "
                                  "its memory channels are all filled, and alike.",
                                  node, text)});
  }
}

// Sockets lie at different distances, so a link's one true peer is its other direction.
void find_slow_links(Findings& findings, const Report& report) {
  const Rowset set = Rowset(report, machine_bandwidth)
                         .where("operation", "read")
                         .where_same("from_socket", "to_socket", false);
  find_stragglers(
      set,
      [&](const Row& row) {
        const auto [low, high] =
            std::minmax(set.label(row, "from_socket"), set.label(row, "to_socket"));
        return fmt::format("{} {} {}", low, high, set.label(row, "threads"));
      },
      [&](const Row& row, double back, double percent) {
        findings.push_back(
            {"slow_link",
             fmt::format("Socket {} reads the memory of socket {} at {} GB/s, {:.0f}% less than "
                         "the other way ({}).",
                         set.label(row, "from_socket"), set.label(row, "to_socket"),
                         short_number(row.figure.median), percent, short_number(back))});
      });
}

void find_slow_cpus(Findings& findings, const Report& report) {
  const Rowset set =
      Rowset(report, core_latency).where("class", to_string(Distance::same_cache)).quiet();
  if (set.empty()) return;
  std::map<int, std::vector<double>> latencies;
  for (const Row* row : set.rows()) {
    for (const char* end : {"from_cpu", "to_cpu"}) {
      latencies[static_cast<int>(std::min(set.number(*row, end), 2e9))].push_back(
          row->figure.median);
    }
  }
  const double usual = set.typical()->figure.median;
  std::vector<int> slow;
  for (const auto& [cpu, own] : latencies) {
    if (own.size() >= 4 && Figure::of(own).min > slow_cpu_factor * usual) slow.push_back(cpu);
  }
  // More would be another kind of core.
  if (slow.empty() || slow.size() > (latencies.size() + 7) / 8) return;
  findings.push_back(
      {"slow_cpu", fmt::format("CPU{} {}: every neighbour in the same L3 group is over {:g} times "
                               "as far as the usual {} ns.",
                               slow.size() == 1 ? "" : "s", detail::format_index_list(slow),
                               slow_cpu_factor, short_number(usual))});
}

void find_shared_limit(Findings& findings, const Report& report) {
  const Rowset machine = Rowset(report, machine_bandwidth)
                             .where("pattern", "local")
                             .where("operation", "read")
                             .quiet();
  const Rowset nodes = on_all_cores(Rowset(report, memory_bandwidth))
                           .where("operation", "read")
                           .where_same("cpu_node", "memory_node");
  if (machine.empty() || nodes.rows().size() < 2 || nodes.quiet().rows() != nodes.rows()) return;
  double sum = 0;
  for (const Row* row : nodes.rows()) sum += row->figure.median;
  const double together = machine.rows()[0]->figure.median;
  if (together >= least_share_of_nodes * sum) return;
  findings.push_back(
      {"shared_limit",
       fmt::format("All nodes at once read {} GB/s, but one at a time they add up to {}. Something "
                   "that they share holds them back, such as a power limit.",
                   short_number(together), short_number(sum))});
}

void find_uneven_memory(Findings& findings, const Report& report) {
  std::vector<const Topology::Node*> nodes;
  std::uint64_t most = 0;
  for (const Topology::Node& node : report.nodes) {
    if (!node.has_cpus) continue;
    nodes.push_back(&node);
    most = std::max(most, node.memory_bytes);
  }
  std::vector<int> small;
  std::uint64_t least = most;
  for (const Topology::Node* node : nodes) {
    if (static_cast<double>(node->memory_bytes) >=
        (1 - memory_size_tolerance) * static_cast<double>(most))
      continue;
    small.push_back(node->id);
    least = std::min(least, node->memory_bytes);
  }
  if (small.empty()) return;
  findings.push_back(
      {"uneven_memory", fmt::format("Memory is uneven: node{} {} {} {}, and the largest has {}. A "
                                    "module may be missing or have failed.",
                                    small.size() == 1 ? "" : "s", detail::format_index_list(small),
                                    small.size() == 1 ? "has" : "have as little as",
                                    size_text(least), size_text(most))});
}

void find_settings(Findings& findings, const Report& report) {
  const std::string governor = report.fact("governor");
  const auto is_set = [&](const char* name) { return governor.find(name) != std::string::npos; };
  if (std::ranges::any_of(std::array{"powersave", "conservative", "ondemand", "schedutil"},
                          is_set)) {
    findings.push_back(
        {"governor",
         fmt::format("The CPU governor ({}) saves power, which can slow short bursts of work. "
                     "`cpupower frequency-set -g performance` changes it.",
                     governor)});
  }
  if (const double percent = least_huge_page_percent(report); percent >= 0 && percent < 90) {
    findings.push_back(
        {"huge_pages", fmt::format("A buffer had only {:.0f}% of its memory in huge pages, so "
                                   "latency includes TLB misses. "
                                   "See /sys/kernel/mm/transparent_hugepage/enabled.",
                                   percent)});
  }
  if (report.fact("numa_balancing") == "on" && report.nodes.size() > 1) {
    findings.push_back({"numa_balancing",
                        "Automatic NUMA balancing is on, and costs page faults in programs that do "
                        "not bind their memory."});
  }
}

void find_noise(Findings& findings, const Report& report) {
  std::size_t total = 0;
  std::size_t noisy = 0;
  std::string example;
  for (const Section section : all_sections) {
    for (const Row& row : report.rows[section]) {
      ++total;
      if (row.figure.noisy() && noisy++ == 0)
        example = layout_of(section).key + ": " + row.figure.noise;
    }
  }
  if (noisy > 0) {
    findings.push_back({"noise", fmt::format("{} of {} figures are noisy, and marked so or with "
                                             "\"?\" (first in {}). Nothing is concluded from them.",
                                             noisy, total, example)});
  }
  if (machine_was_busy(report)) {
    findings.push_back(
        {"busy_machine",
         fmt::format(
             "Other programs kept {:.1f} of the CPUs busy. Measure again on a quiet machine.",
             report.other_programs_cpus)});
  }
}

void find_misplacement(Findings& findings, const Report& report) {
  std::size_t count = 0;
  std::string example;
  for (const Section section : all_sections) {
    for (const Row& row : report.rows[section]) {
      if (!row.placement.verified && count++ == 0)
        example = layout_of(section).key + ": " + row.placement.text;
    }
  }
  if (count == 0) return;
  findings.push_back({"placement", fmt::format("Placement is not verified for {} (first in {}).",
                                               counted(count, "figure"), example)});
}

}  // namespace

std::vector<Finding> findings_in(const Report& report) {
  Findings findings;
  for (const auto find : {find_noise, find_misplacement, find_slow_nodes, find_slow_links,
                          find_slow_cpus, find_shared_limit, find_uneven_memory, find_settings}) {
    find(findings, report);
  }
  return findings;
}

}  // namespace millrace::cli::numa_bench
