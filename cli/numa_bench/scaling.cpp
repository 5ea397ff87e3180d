// How an exchange grows with the number of workers and their placement.
#include <fmt/core.h>

#include <algorithm>
#include <set>

#include <millrace/millrace.hpp>

#include "numa_bench/bench.hpp"

namespace millrace::cli::numa_bench {
namespace {

struct Arrangement {
  std::string name;
  std::string flags;
  Placement placement;
  Plan plan;
};

struct Share {
  std::vector<double> records_per_s;
  std::vector<int> pool_nodes;
  std::vector<int> cpus;
};

// The largest first: they matter most if time runs out.
std::vector<Arrangement> arrangements_for(const Topology& topology) {
  const std::size_t cores = plan(topology, {}).workers.size();
  std::vector<std::size_t> counts{cores, 1};
  if (topology.cpu_quota() == 0) {
    counts.push_back(std::min(topology.cpus().size(), detail::max_planned_workers));
  }
  for (std::size_t count = std::bit_floor(cores); count > 1; count /= 2) counts.push_back(count);

  const std::array<Arrangement, 3> kinds{{
      {"compact", "--placement compact", {}},
      {"spread", "--placement spread", {.policy = Placement::Policy::spread}},
      {"process per node", "--process-per node", {.process_per = Placement::ProcessPer::node}},
  }};
  std::vector<Arrangement> arrangements;
  std::set<std::pair<std::size_t, std::set<int>>> seen;  // Equal plans are measured once.
  for (const std::size_t count : counts) {
    for (Arrangement kind : kinds) {
      kind.plan = plan(topology, kind.placement, count);
      std::set<int> cpus;
      for (const Seat& seat : kind.plan.workers) cpus.insert(seat.cpu);
      if (!kind.plan.oversubscribed && seen.emplace(kind.plan.processes, cpus).second) {
        arrangements.push_back(std::move(kind));
      }
    }
  }
  return arrangements;
}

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
  share.records_per_s = sample_rates(sample_s, [&] {
    for (std::size_t i = 0; i < records_per_round; ++i) input.send(next++);
    input.advance_to(++round);
    worker.run_until(probe, round - 1);
    return records_per_round;
  });
  const std::span<std::byte> pool = worker.fabric().pool().home();
  share.pool_nodes = nodes_holding(topology, pool.data(), pool.size());
  share.cpus = allowed_cpus(topology);
  return share;
}

Row measure_arrangement(const Bench& bench, const Arrangement& arrangement, double sample_s) {
  const std::vector<Seat>& seats = arrangement.plan.workers;
  const Config config{
      .workers = seats.size(), .placement = arrangement.placement, .warnings = false};
  const std::vector<Share> shares = execute(
      config, [&](Worker& worker) { return exchange_records(worker, bench.topology, sample_s); });

  std::vector<std::vector<double>> rates;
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
      total_rate(rates, 1e6),
      {in_place == seats.size(), found}};
}

// The fewest workers that come within 5% of the best; of those, the simplest placement. One worker
// exchanges nothing, so it is only a baseline.
std::string recommend(const std::vector<Arrangement>& arrangements, const std::vector<Row>& rows) {
  const auto workers = [&](std::size_t i) { return arrangements[i].plan.workers.size(); };
  const auto rate = [&](std::size_t i) { return workers(i) > 1 ? rows[i].figure.median : 0; };
  double best = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) best = std::max(best, rate(i));
  std::optional<std::size_t> choice;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rate(i) >= 0.95 * best && (!choice || workers(i) < workers(*choice))) choice = i;
  }
  return fmt::format("--workers {} {}", workers(*choice), arrangements[*choice].flags);
}

}  // namespace

void measure_scaling(Bench& bench, double budget_s) {
  const double deadline_s = now_s() + budget_s;
  const std::vector<Arrangement> arrangements = arrangements_for(bench.topology);
  const double sample_s =
      std::clamp(budget_s * 0.6 / static_cast<double>(arrangements.size() * (timed_samples + 1)),
                 bench.exhaustive ? 0.1 : 0.005, 0.2);
  std::vector<Row>& rows = bench.report.rows[scaling];
  for (const Arrangement& arrangement : arrangements) {
    if (rows.size() >= 2 && bench.out_of_time(deadline_s)) {
      bench.report.notes.push_back(fmt::format(
          "There was time for {} of {} arrangements of workers; --exhaustive measures all.",
          rows.size(), arrangements.size()));
      break;
    }
    show_progress("an exchange's scaling", rows.size(), arrangements.size());
    bench.record(scaling, measure_arrangement(bench, arrangement, sample_s));
  }

  bench.report.recommended_flags = recommend(arrangements, rows);
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return std::stoi(row.labels[1]); });
}

}  // namespace millrace::cli::numa_bench
