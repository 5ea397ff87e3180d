// One run of the NUMA benchmark: what is measured, saved, loaded and drawn.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <millrace/numa/topology.hpp>

#include "numa_bench/report/figure.hpp"

namespace millrace::cli::numa_bench {

/// What the kernel said about where a measurement's threads and pages were.
struct Evidence {
  bool verified = false;  ///< all were found where they were meant to be
  std::string text;
};

struct Row {
  std::vector<std::string> labels;  ///< one for each of its section's
  std::string unit;
  Figure figure;
  Evidence placement;
  double load_gb_per_s = 0;       ///< for latency under load: what the other threads were reading
  double huge_page_percent = -1;  ///< of its buffers; negative if not known
  int attempts = 1;               ///< over 1 if noise made it be measured again
};

enum Section : std::uint8_t {
  core_latency,
  memory_latency,
  memory_bandwidth,
  queues,
  scaling,
  machine_bandwidth,
  cache_sweep,
};
inline constexpr std::array all_sections{core_latency, memory_latency,    memory_bandwidth, queues,
                                         scaling,      machine_bandwidth, cache_sweep};

/// A section's key in a saved run, and the labels that tell its rows apart.
struct Layout {
  struct Label {
    std::string name;
    bool numeric = false;
    bool later = false;  ///< the first release did not save it
  };
  std::string key;
  std::vector<Label> labels;
  bool later = false;  ///< the first release did not save it

  std::size_t position(std::string_view label) const;
};
const Layout& layout_of(Section section);

struct Report {
  std::string label;  ///< the user's name for the run
  std::vector<std::pair<std::string, std::string>> machine;
  std::vector<Topology::Cpu> cpus;  ///< neighbours together
  std::vector<Topology::Node> nodes;
  std::vector<std::uint64_t> cache_bytes;  ///< from L1 outwards; 0 for a level that is missing
  std::vector<std::string> notes;
  std::array<std::vector<Row>, all_sections.size()> rows;
  std::string recommended_flags;
  double other_programs_cpus = 0;  ///< how many CPUs they kept busy meanwhile
  bool first_release = false;      ///< it was saved by that, which did not watch for noise

  /// An entry of `machine`, or nothing.
  std::string fact(std::string_view name) const;
};

/// Whether any exchange is too noisy to rank, so that no flags may be recommended.
bool scaling_is_noisy(const Report& report);
/// Whether other programs ran enough to colour even the figures that they did not preempt.
bool machine_was_busy(const Report& report);
/// Of all buffers; negative if not known.
double least_huge_page_percent(const Report& report);

inline constexpr const char* format_name = "millrace-numa-bench";
/// Keys are only ever added, so the version stays.
inline constexpr int format_version = 1;

/// The most CPUs or nodes along one side of a heat map.
inline constexpr std::size_t max_side = 2048;

std::string to_json(const Report& report);
std::string to_csv(const Report& report);
/// Reads what `to_json` wrote, at most 512 MiB of it. Throws `Error` for anything else.
Report load_report(const std::string& path);

}  // namespace millrace::cli::numa_bench
