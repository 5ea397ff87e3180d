// Latency and bandwidth from each node's CPUs to each node's memory.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <map>
#include <set>

#include <millrace/error.hpp>

#include "numa_bench/bench.hpp"
#include "numa_bench/kernels.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr std::size_t chunk_bytes = std::size_t{64} << 10;
constexpr std::array<std::string_view, 3> operations{"read", "write", "copy"};

// The CPUs of one node, one for each core.
struct Crew {
  int node = -1;
  std::vector<int> cpus;
  std::set<int> caches;
};

std::vector<Crew> crews_of(const Bench& bench) {
  std::map<int, Crew> by_node;
  std::set<int> cores;
  for (const Cpu& cpu : bench.topology.cpus()) {
    if (!cores.insert(cpu.core).second) continue;
    Crew& crew = by_node.try_emplace(cpu.node, Crew{cpu.node}).first->second;
    crew.cpus.push_back(cpu.id);
    crew.caches.insert(cpu.cache);
  }
  std::vector<Crew> crews;
  for (const auto& entry : by_node) crews.push_back(entry.second);
  return crews;
}

// The nearest, the farthest, then the rest: if time runs out, both extremes are known.
void extremes_first(std::vector<Crew>& crews, const Topology& topology, int memory_node) {
  std::ranges::sort(crews, {}, [&](const Crew& crew) {
    return std::pair(crew.node < 0 ? 20 : topology.node_distance(crew.node, memory_node),
                     crew.node);
  });
  if (crews.size() > 2) std::rotate(crews.begin() + 1, crews.end() - 1, crews.end());
}

// Half of the least of the node's size, the free memory and the container's limit.
std::uint64_t room_on(const Topology::Node& node) {
  std::uint64_t room = node.memory_bytes > 0 ? node.memory_bytes : ~std::uint64_t{0};
  std::uint64_t number = 0;
  std::ifstream memory("/proc/meminfo");
  for (std::string word; memory >> word;) {
    if (word == "MemAvailable:" && memory >> number) room = std::min(room, number << 10);
  }
  for (const char* limit :
       {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    if (std::ifstream(limit) >> number) room = std::min(room, number);
  }
  return room / 2;
}

std::size_t choose_buffer_bytes(Bench& bench, const std::vector<Crew>& crews) {
  std::uint64_t room = ~std::uint64_t{0};
  for (const int node : bench.memory_nodes) {
    room = std::min(room, room_on(*bench.topology.node(node)));
  }
  if (bench.buffer_bytes > room) {
    detail::fail(fmt::format("--size is more than half of a node's or of the free memory; {} fits",
                             size_text(room)));
  }
  std::size_t caches_bytes = 0;
  for (const Crew& crew : crews) {
    caches_bytes = std::max(caches_bytes, crew.caches.size() * bench.topology.cache_bytes());
  }
  const std::size_t wanted =
      std::bit_ceil(std::max({caches_bytes * 4, bench.topology.cache_bytes() * 8,
                              std::size_t{bench.quick ? 256U : 1024U} << 20}));
  const std::size_t bytes =
      bench.buffer_bytes > 0 ? bench.buffer_bytes : std::min(wanted, std::bit_floor(room));
  if (bytes < caches_bytes * 4) {
    bench.report.notes.push_back(
        fmt::format("A buffer of {} is not far beyond {} of cache, so memory looks too fast.",
                    size_text(bytes), size_text(caches_bytes)));
  }
  bench.report.machine.emplace_back("memory_buffer", size_text(bytes));
  return bytes;
}

// All measurements of one node's memory.
class NodeTrial {
 public:
  NodeTrial(Bench& bench, int node, std::size_t bytes, double sample_s)
      : bench_(bench), node_(node), sample_s_(sample_s), memory_(bench, node, bytes) {
    // The chain gets one half and the load the other. Reading that half also pushes the chain out
    // of the caches. The bandwidth measurements overwrite the chain, so they come last.
    const std::span<std::byte> chain = memory_.bytes().first(std::bit_floor(bytes / 2));
    load_ = memory_.bytes().subspan(chain.size(), (bytes - chain.size()) / 128 * 128);
    link_ = link_lines(chain);
    read_bytes(load_);
    nodes_ = memory_.nodes();
  }

  void latency(const Crew& crew, std::size_t load_threads) {
    const std::vector<int> cpus(crew.cpus.begin(),
                                crew.cpus.begin() + static_cast<int>(1 + load_threads));
    std::vector<double> latencies_ns;
    std::vector<std::vector<double>> load(load_threads);
    const bool pinned = run_pinned(bench_.topology, cpus, [&](std::size_t i) {
      if (i > 0) {
        load[i - 1] = sweep("read", load_, i - 1, load_threads);
        return;
      }
      constexpr std::size_t steps = 512;
      latencies_ns = sample_rates(sample_s_, [&] {
        link_ = chase(link_, steps);
        return steps;
      });
    });
    for (double& value : latencies_ns) value = 1e9 / value;
    bench_.record(memory_latency,
                  {labels(crew, load_threads), "ns", Figure::of(latencies_ns),
                   evidence_of(cpus, pinned, nodes_, node_), total_rate(load, 1e9).median});
  }

  void bandwidth(const Crew& crew, std::size_t threads, std::string_view operation) {
    const std::vector<int> cpus(crew.cpus.begin(), crew.cpus.begin() + static_cast<int>(threads));
    std::vector<std::vector<double>> rates(threads);
    const bool pinned = run_pinned(bench_.topology, cpus, [&](std::size_t i) {
      rates[i] = sweep(operation, memory_.bytes(), i, threads);
    });
    Row row{labels(crew, threads), "GB/s", total_rate(rates, 1e9),
            evidence_of(cpus, pinned, nodes_, node_)};
    row.labels.emplace_back(operation);
    bench_.record(memory_bandwidth, std::move(row));
  }

 private:
  std::vector<std::string> labels(const Crew& crew, std::size_t threads) {
    // A short sweep covers only part of the buffer, so the next starts where the caches are cold.
    start_fraction_ = std::fmod(start_fraction_ + 0.382, 1);
    return {std::to_string(crew.node), std::to_string(node_), std::to_string(threads)};
  }

  // Goes round one thread's share of `all`, and returns bytes a second in each sample.
  std::vector<double> sweep(std::string_view operation, std::span<std::byte> all,
                            std::size_t thread, std::size_t threads) const {
    const std::size_t share = all.size() / threads / 256 * 256;
    const std::span<std::byte> mine = all.subspan(thread * share, share);
    const bool copy = operation == "copy";
    const bool read = operation == "read";
    const std::size_t length = copy ? share / 2 : share;
    auto offset =
        static_cast<std::size_t>(start_fraction_ * static_cast<double>(length)) / 128 * 128;
    return sample_rates(sample_s_, [&] {
      const std::span<std::byte> chunk =
          mine.subspan(offset, std::min(chunk_bytes, length - offset));
      offset = (offset + chunk.size()) % length;
      if (copy) {
        copy_bytes(chunk, chunk.data() + length);
      } else if (read) {
        read_bytes(chunk);
      } else {
        write_bytes(chunk);
      }
      return chunk.size() * (copy ? 2 : 1);
    });
  }

  Bench& bench_;
  int node_;
  double sample_s_;
  NodeMemory memory_;
  std::vector<int> nodes_;
  std::span<std::byte> load_;
  const void* link_ = nullptr;
  double start_fraction_ = 0;
};

// Returns whether everything fitted before the deadline.
bool measure_node(Bench& bench, NodeTrial& trial, const std::vector<Crew>& crews,
                  double deadline_s) {
  const double halfway_s = (now_s() + deadline_s) / 2;
  bool complete = true;
  const auto fits = [&](const Crew& crew, double limit_s) {
    const bool in_time = &crew - crews.data() < 2 || !bench.out_of_time(limit_s);
    complete &= in_time;
    return in_time;
  };
  for (const Crew& crew : crews) {
    if (fits(crew, halfway_s)) trial.latency(crew, 0);
  }
  const std::size_t others = crews[0].cpus.size() - 1;
  for (const std::size_t load : std::set{others / 8, others / 4, others / 2, others}) {
    if (load > 0) trial.latency(crews[0], load);
  }
  for (const Crew& crew : crews) {
    if (!fits(crew, deadline_s)) break;
    for (const std::size_t threads : std::set{std::size_t{1}, crew.cpus.size()}) {
      for (const std::string_view operation : operations) trial.bandwidth(crew, threads, operation);
    }
  }
  return complete;
}

}  // namespace

void measure_memory(Bench& bench, double budget_s) {
  const double deadline_s = now_s() + budget_s;
  std::vector<Crew> crews = crews_of(bench);
  const std::size_t bytes = choose_buffer_bytes(bench, crews);
  const std::size_t nodes = bench.memory_nodes.size();
  const std::size_t sample_count = nodes * (crews.size() * 7 + 4) * (timed_samples + 1);
  const double sample_s = std::clamp(budget_s * 0.6 / static_cast<double>(sample_count),
                                     bench.exhaustive ? 0.02 : 0.002, 0.15);
  bool complete = true;
  for (std::size_t i = 0; i < nodes; ++i) {
    if (i > 0 && bench.out_of_time(deadline_s)) {
      complete = false;
      break;
    }
    show_progress("the memory of each node", i, nodes);
    const double own_deadline_s = now_s() + (deadline_s - now_s()) / static_cast<double>(nodes - i);
    extremes_first(crews, bench.topology, bench.memory_nodes[i]);
    NodeTrial trial(bench, bench.memory_nodes[i], bytes, sample_s);
    complete &= measure_node(bench, trial, crews, own_deadline_s);
  }
  if (!complete) {
    bench.report.notes.emplace_back(
        "There was no time for some pairs of nodes; --exhaustive measures all.");
  }
}

}  // namespace millrace::cli::numa_bench
