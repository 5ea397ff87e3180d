// One core's latency and bandwidth as its working set outgrows each cache.
#include <fmt/core.h>

#include "numa_bench/measure/buffers.hpp"

namespace millrace::cli::numa_bench {
namespace {

// The smallest cache that could hold it all.
std::string level_holding(const Report& report, std::size_t bytes) {
  for (std::size_t level = 0; level < report.cache_bytes.size(); ++level) {
    if (bytes <= report.cache_bytes[level]) return fmt::format("L{}", level + 1);
  }
  return report.cache_bytes.empty() ? "unknown" : "memory";
}

std::vector<Row> measure_working_set(const Bench& bench, const NodeMemory& memory,
                                     const CacheTrial& trial) {
  constexpr std::size_t line_bytes = 64;
  const double sample_s = bench.schedule.caches.sample_s;
  const std::span<std::byte> set = memory.bytes().first(trial.bytes);
  std::array<Samples, 3> samples;
  const bool pinned = run_pinned(bench.topology, {trial.cpu}, [&](std::size_t) {
    for (const std::size_t i : {2U, 1U}) {
      Sweep sweep(operation_named(i == 1 ? "read" : "write"), set, 0, 1);
      for (std::size_t warmed = 0; warmed < set.size();) warmed += sweep.advance();
      samples[i] = sample_rates(sample_s, [&] { return sweep.advance(256 << 10); }).times(1e-9);
    }
    const void* link = link_lines(set, line_bytes);
    read_bytes(set);  // Lines that are still dirty would be slower to replace.
    samples[0] = sample_chase(link, sample_s);
  });
  std::vector<Row> rows;
  for (const char* measure : {"latency", "read", "write"}) {
    Row row = placed_row({{&memory, {trial.cpu}}}, pinned);
    row.labels = {std::to_string(trial.bytes), level_holding(bench.report, trial.bytes), measure};
    row.unit = rows.empty() ? "ns" : "GB/s";
    row.figure = judge(samples[rows.size()]);
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace

void measure_caches(Bench& bench) {
  const std::vector<CacheTrial>& trials = bench.schedule.caches.trials;
  if (trials.empty()) return;
  const NodeMemory memory(bench.topology, {trials.back().memory_node}, trials.back().bytes);
  bench.work_through("the caches", bench.schedule.caches, [&](const CacheTrial& trial) {
    bench.record(cache_sweep, {trial.cpu},
                 [&] { return measure_working_set(bench, memory, trial); });
  });
}

}  // namespace millrace::cli::numa_bench
