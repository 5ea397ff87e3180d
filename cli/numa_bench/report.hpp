// One run of the NUMA benchmark: what is measured, saved, loaded and drawn.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <millrace/numa/topology.hpp>

namespace millrace::cli::numa_bench {

/// Repeated measurements of one thing.
struct Figure {
  double median = 0;
  double min = 0;
  double max = 0;
  std::uint64_t samples = 0;

  static Figure of(std::vector<double> values);
};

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
  double load_gb_per_s = 0;  ///< for latency under load: what the other threads were reading
};

enum Section : std::uint8_t { core_latency, memory_latency, memory_bandwidth, queues, scaling };
inline constexpr std::array all_sections{core_latency, memory_latency, memory_bandwidth, queues,
                                         scaling};

/// A section's key in a saved run, and the labels that tell its rows apart.
struct Layout {
  struct Label {
    std::string name;
    bool numeric = false;
  };
  std::string key;
  std::vector<Label> labels;

  std::size_t position(std::string_view label) const;
};
const Layout& layout_of(Section section);

struct Report {
  std::string label;  ///< the user's name for the run
  std::vector<std::pair<std::string, std::string>> machine;
  std::vector<Topology::Cpu> cpus;  ///< neighbours together
  std::vector<std::string> notes;
  std::array<std::vector<Row>, all_sections.size()> rows;
  std::string recommended_flags;
};

/// The most CPUs or nodes along one side of a heat map.
inline constexpr std::size_t max_side = 2048;

std::string to_json(const Report& report);
std::string to_csv(const Report& report);
/// Reads what `to_json` wrote, at most 512 MiB of it. Throws `Error` for anything else.
Report load_report(const std::string& path);

}  // namespace millrace::cli::numa_bench
