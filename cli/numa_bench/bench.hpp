// What the measurements share: the user's choices, the clock, pinned threads and bound memory.
//
// Every measurement is bounded by time, not by work, so that a run takes as long on 384 CPUs or
// under an emulator as on a laptop. What does not fit is left out, and a note says so.
#pragma once

#include <chrono>
#include <functional>
#include <span>

#include <millrace/numa/binding.hpp>

#include "numa_bench/report.hpp"
#include "numa_bench/sampling.hpp"

namespace millrace::cli::numa_bench {

/// Seconds since some fixed moment, the same in every process.
inline double now_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

inline constexpr std::size_t timed_samples = 5;

/// Repeats `step`, which returns how much it did, and gives its rate a second in each sample.
/// Threads that start together keep in step. A first sample warms up and is dropped.
template <class Step>
std::vector<double> sample_rates(double sample_s, Step step) {
  std::vector<double> rates;
  const double start_s = now_s();
  double time_s = start_s;
  for (std::size_t sample = 0; sample <= timed_samples; ++sample) {
    const double begin_s = time_s;
    std::size_t amount = 0;
    do {
      amount += step();
      time_s = now_s();
    } while (time_s < start_s + sample_s * static_cast<double>(sample + 1) || time_s == begin_s);
    if (sample > 0) rates.push_back(static_cast<double>(amount) / (time_s - begin_s));
  }
  return rates;
}

/// The threads' rates added up sample by sample, in multiples of `unit`.
Figure total_rate(const std::vector<std::vector<double>>& rates_by_thread, double unit);

struct Bench {
  Topology topology;
  std::vector<CpuPair> pairs;     ///< the user's; if empty, they are chosen
  std::vector<int> memory_nodes;  ///< those to measure
  std::vector<std::size_t> payloads_bytes;
  std::size_t buffer_bytes = 0;  ///< 0 to go by the caches
  bool quick = false;
  bool exhaustive = false;  ///< leave nothing out, however long it takes
  bool strict = false;
  Report report;

  /// Whether to stop short at `deadline_s`.
  bool out_of_time(double deadline_s) const { return !exhaustive && now_s() > deadline_s; }
  /// Adds a row. Throws `Error` if its placement is not verified and the run is strict.
  void record(Section section, Row row);
};

/// Shows on standard error what is being measured: in place on a terminal, else a line a stage.
void show_progress(std::string_view stage, std::size_t done, std::size_t total);
void end_progress();

/// Runs `body(i)` on a thread pinned to `cpus[i]`, all at once, and returns whether each was found
/// on its CPU before and after. `body` must not throw.
bool run_pinned(const Topology& topology, const std::vector<int>& cpus,
                const std::function<void(std::size_t)>& body);

/// Words what was found: `nodes` held the pages that were meant for `wanted_node`.
Evidence evidence_of(const std::vector<int>& cpus, bool pinned, const std::vector<int>& nodes,
                     int wanted_node);

/// Memory that is bound to a node and touched, in huge pages where the kernel gives them.
class NodeMemory {
 public:
  NodeMemory(const Bench& bench, int node, std::size_t bytes);
  NodeMemory(const NodeMemory&) = delete;
  ~NodeMemory();

  std::span<std::byte> bytes() const { return bytes_; }
  /// The nodes that hold it now.
  std::vector<int> nodes() const { return nodes_holding(topology_, bytes_.data(), bytes_.size()); }

 private:
  const Topology& topology_;
  std::span<std::byte> mapping_;
  std::span<std::byte> bytes_;
};

// Each adds its rows and notes to `bench.report`, in about `budget_s` seconds.
void measure_cores(Bench& bench, double budget_s);
void measure_memory(Bench& bench, double budget_s);
void measure_queues(Bench& bench, double budget_s);
void measure_scaling(Bench& bench, double budget_s);

}  // namespace millrace::cli::numa_bench
