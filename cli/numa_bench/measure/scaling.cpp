// How an exchange grows with the number of workers and their placement.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <millrace/millrace.hpp>

#include "numa_bench/measure/bench.hpp"

namespace millrace::cli::numa_bench {
namespace {

struct Share {
  Samples records_per_s;
  std::vector<int> pool_nodes;
  std::vector<int> cpus;
};

Share exchange_records(Worker& worker, const Topology& topology, double sample_s) {
  const std::size_t records_per_round = std::max<std::size_t>(65536, 1024 * worker.peers());
  Input<std::uint64_t> input;
  Probe<> probe;
  std::uint64_t sum = 0;  // so that receivers read what they get
  const auto flow = worker.dataflow("exchange", [&](Scope<>& scope) {
    scope.from(input)
        .exchange([](std::uint64_t record) { return hash(record); })
        .inspect([&](std::uint64_t record) { sum += record; })
        .probe(probe);
  });
  std::uint64_t round = 1;
  input.advance_to(round);
  worker.run_until(probe, round);  // until all have started

  std::uint64_t next = std::uint64_t{worker.index()} << 48;
  Share share;
  share.records_per_s = sample_rates(
      sample_s,
      [&] {
        for (std::size_t i = 0; i < records_per_round; ++i) input.send(next++);
        input.advance_to(++round);
        worker.run_until(probe, round - 1);
        return records_per_round;
      },
      LostTime(true));
  const std::span<std::byte> pool = worker.fabric().pool().home();
  share.pool_nodes = nodes_holding(topology, pool.data(), pool.size());
  share.cpus = allowed_cpus(topology);
  return share;
}

Row measure_arrangement(const Bench& bench, const ScalingTrial& arrangement, const Config& config) {
  const std::vector<Seat>& seats = arrangement.plan.workers;
  const double sample_s = bench.schedule.scaling.sample_s;
  const std::vector<Share> shares = execute(
      config, [&](Worker& worker) { return exchange_records(worker, bench.topology, sample_s); });

  std::vector<Samples> rates;
  std::set<int> cpus;
  std::set<int> nodes;
  std::size_t in_place = 0;
  for (const Seat& seat : seats) {
    const Share& share = shares[seat.index];
    rates.push_back(share.records_per_s);
    cpus.insert(share.cpus.begin(), share.cpus.end());
    nodes.insert(share.pool_nodes.begin(), share.pool_nodes.end());
    if (share.cpus == std::vector{seat.cpu} && share.pool_nodes == std::vector{seat.node})
      ++in_place;
  }
  const std::string found = fmt::format(
      "{} of {} in place; on CPUs {}; pools on nodes {}", in_place, seats.size(),
      detail::format_index_list({cpus.begin(), cpus.end()}),
      nodes.empty() ? "unknown" : detail::format_index_list({nodes.begin(), nodes.end()}));
  return {
      {arrangement.name, std::to_string(seats.size()), std::to_string(arrangement.plan.processes)},
      "M records/s",
      judge(total_of(rates, true).times(1e-6)),
      {in_place == seats.size(), found}};
}

// The fewest workers that come within 5% of the best; of those, the simplest placement. One worker
// exchanges nothing, so it is only a baseline.
std::string recommend(const std::vector<const ScalingTrial*>& tried, const std::vector<Row>& rows) {
  const auto workers = [&](std::size_t i) { return tried[i]->plan.workers.size(); };
  const auto rate = [&](std::size_t i) { return workers(i) > 1 ? rows[i].figure.median : 0; };
  double best = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) best = std::max(best, rate(i));
  std::size_t choice = 0;
  while (rate(choice) < 0.95 * best) ++choice;
  return fmt::format("--workers {} {}", workers(choice), tried[choice]->flags);
}

}  // namespace

void measure_scaling(Bench& bench) {
  std::vector<const ScalingTrial*> tried;  // the fewest workers first
  bench.work_through(
      "an exchange's scaling", bench.schedule.scaling, [&](const ScalingTrial& trial) {
        // The seats are listed, or they would give way to those of other programs.
        Config config{.placement = trial.placement, .warnings = false};
        config.placement.policy = Placement::Policy::list;
        for (const Seat& seat : trial.plan.workers) config.placement.cpus.push_back(seat.cpu);
        config.workers = config.placement.cpus.size();
        bench.record(scaling, config.placement.cpus,
                     [&] { return std::vector{measure_arrangement(bench, trial, config)}; });
        tried.push_back(&trial);
      });
  if (!tried.empty() && !scaling_is_noisy(bench.report)) {
    bench.report.recommended_flags = recommend(tried, bench.report.rows[scaling]);
  }
}

}  // namespace millrace::cli::numa_bench
