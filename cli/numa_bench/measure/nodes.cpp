// Latency and bandwidth from each node's CPUs to each node's memory.
#include <bit>
#include <optional>

#include "numa_bench/measure/buffers.hpp"

namespace millrace::cli::numa_bench {
namespace {

// Reads at most `bytes_per_s`, or with 0 as fast as it can.
Samples read_at_pace(Sweep sweep, double bytes_per_s, double sample_s) {
  if (bytes_per_s == 0) return sample_rates(sample_s, [&] { return sweep.advance(); });
  constexpr std::size_t burst_bytes = 16 << 10;
  double due_s = now_s();
  return sample_rates(sample_s, [&] {
    const double time_s = now_s();
    if (time_s < due_s) return std::size_t{0};
    const std::size_t bytes = sweep.advance(burst_bytes);
    // It makes up for a short delay only, or a long one would be followed by a flood.
    due_s = std::max(due_s, time_s - sample_s / 16) + static_cast<double>(bytes) / bytes_per_s;
    return bytes;
  });
}

// All measurements of one node's memory.
class NodeProbe {
 public:
  NodeProbe(Bench& bench, int node)
      : bench_(bench), memory_(bench.topology, {node}, bench.schedule.buffer_bytes) {}

  int node() const { return memory_.meant_for()[0]; }

  void run(const NodeTrial& trial) {
    const double sample_s = bench_.schedule.nodes.sample_s;
    if (trial.kind == NodeTrial::Kind::bandwidth) {
      bench_.record(memory_bandwidth, trial.cpus, [&] {
        Row row = measure_bandwidth(bench_.topology, {{&memory_, trial.cpus}}, *trial.operation,
                                    sample_s);
        row.labels = labels(trial, trial.cpus.size(), std::string(trial.operation->name));
        return std::vector{row};
      });
      return;
    }
    if (link_ == nullptr) lay_chain();
    if (trial.kind == NodeTrial::Kind::idle_latency) {
      record_latency(trial, 0, 0, sample_s / 2);
      return;
    }
    const double most_gb_per_s = record_latency(trial, load_percents[0], 0, sample_s).load_gb_per_s;
    for (const int percent : std::span(load_percents).subspan(1)) {
      record_latency(trial, percent, most_gb_per_s * 1e9 * percent / 100, sample_s);
    }
  }

 private:
  static std::vector<std::string> labels(const NodeTrial& trial, std::size_t threads,
                                         std::string last) {
    return {std::to_string(trial.cpu_node), std::to_string(trial.memory_node),
            std::to_string(threads), std::move(last)};
  }

  // The chain gets one half and the load the other. Reading that half also pushes the chain out of
  // the caches. It takes every other line, since processors fetch lines in pairs.
  void lay_chain() {
    const std::span<std::byte> chain =
        memory_.bytes().first(std::bit_floor(memory_.bytes().size() / 2));
    load_ = memory_.bytes().subspan(chain.size());
    link_ = link_lines(chain, 128);
    read_bytes(load_);
  }

  Row record_latency(const NodeTrial& trial, int percent, double bytes_per_s, double sample_s) {
    const std::size_t threads = trial.cpus.size() - 1;
    return bench_.record(memory_latency, trial.cpus, [&] {
      const double start = next_cold_start();
      std::vector<Sweep> sweeps;
      for (std::size_t i = 0; i < threads; ++i) {
        sweeps.emplace_back(operation_named("read"), load_, i, threads, start);
      }
      Samples latencies;
      std::vector<Samples> loads(threads);
      const bool pinned = run_pinned(bench_.topology, trial.cpus, [&](std::size_t i) {
        if (i == 0) {
          latencies = sample_chase(link_, sample_s);
        } else {
          loads[i - 1] =
              read_at_pace(sweeps[i - 1], bytes_per_s / static_cast<double>(threads), sample_s);
        }
      });
      const Samples load = total_of(loads).times(1e-9);
      latencies.depend_on(load.lost);
      Row row = placed_row({{&memory_, trial.cpus}}, pinned);
      row.labels = labels(trial, threads, std::to_string(percent));
      row.unit = "ns";
      row.figure = judge(latencies);
      row.load_gb_per_s = Figure::of(load.values).median;
      return std::vector{row};
    });
  }

  Bench& bench_;
  NodeMemory memory_;
  std::span<std::byte> load_;
  const void* link_ = nullptr;
};

}  // namespace

void measure_nodes(Bench& bench) {
  std::optional<NodeProbe> probe;
  bench.work_through("the memory of each node", bench.schedule.nodes, [&](const NodeTrial& trial) {
    if (!probe || probe->node() != trial.memory_node) probe.emplace(bench, trial.memory_node);
    probe->run(trial);
  });
  std::ranges::stable_sort(bench.report.rows[memory_latency], {}, [](const Row& row) {
    return std::array{std::stoi(row.labels[1]), std::stoi(row.labels[0]), std::stoi(row.labels[3])};
  });
}

}  // namespace millrace::cli::numa_bench
