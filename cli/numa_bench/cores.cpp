// Core-to-core latency: two pinned threads take turns to write one cache line.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "numa_bench/bench.hpp"

namespace millrace::cli::numa_bench {
namespace {

using Line = std::atomic<std::uint64_t>;
constexpr std::uint64_t rally_over = ~std::uint64_t{0};

// A line's address decides which cache slice tracks it, and so its latency. Each sample therefore
// gets a line that no recent one has used.
class FreshLines {
 public:
  FreshLines(const Bench& bench, int node) : memory_(bench, node, bytes), nodes_(memory_.nodes()) {}

  Line* next() {
    offset_ = (offset_ + 4096 + 128) % bytes;
    return ::new (memory_.bytes().data() + offset_) Line(0);
  }
  const std::vector<int>& nodes() const { return nodes_; }

 private:
  static constexpr std::size_t bytes = std::size_t{2} << 20;
  NodeMemory memory_;
  std::vector<int> nodes_;
  std::size_t offset_ = 0;
};

// Nothing but the line itself is passed between the threads, so relaxed order is enough. There is
// no pause instruction in the loop: on some processors it takes longer than what is measured.
std::uint64_t await_change(const Line& line, std::uint64_t from, bool& stalled) {
  for (std::uint32_t spins = 1;; ++spins) {
    if (const std::uint64_t seen = line.load(std::memory_order_relaxed); seen != from) return seen;
    if (spins % (1U << 18) == 0) {
      stalled = true;
      std::this_thread::yield();
    }
  }
}

void answer(Line& line) {
  bool stalled = false;
  for (std::uint64_t ball = 0; (ball = await_change(line, ball, stalled)) != rally_over;) {
    line.store(++ball, std::memory_order_relaxed);
  }
}

// Nanoseconds one way.
double serve(Line& line, double duration_s) {
  std::uint64_t ball = 0;
  const auto rally = [&](std::uint64_t rounds) {
    bool stalled = false;
    for (; rounds > 0 && !stalled; --rounds) {
      line.store(++ball, std::memory_order_relaxed);
      ball = await_change(line, ball, stalled);
    }
  };
  rally(32);
  const std::uint64_t first = ball;
  const double start_s = now_s();
  double elapsed_s = 0;
  for (; elapsed_s < duration_s; elapsed_s = now_s() - start_s) rally(128);
  line.store(rally_over, std::memory_order_relaxed);
  return elapsed_s * 1e9 / static_cast<double>(ball - first);
}

Row measure_pair(const Bench& bench, const CpuPair& pair, FreshLines& fresh, std::size_t samples,
                 double sample_s) {
  std::vector<Line*> lines(samples);
  for (Line*& line : lines) line = fresh.next();
  std::vector<double> latencies_ns(samples);
  const std::vector<int> cpus{pair.first.id, pair.second.id};
  const bool pinned = run_pinned(bench.topology, cpus, [&](std::size_t side) {
    for (std::size_t i = 0; i < samples; ++i) {
      if (side == 0) {
        latencies_ns[i] = serve(*lines[i], sample_s);
      } else {
        answer(*lines[i]);
      }
    }
  });
  return {{std::to_string(cpus[0]), std::to_string(cpus[1]),
           std::string(to_string(detail::distance_between(pair.first, pair.second)))},
          "ns",
          Figure::of(latencies_ns),
          evidence_of(cpus, pinned, fresh.nodes(), pair.first.memory_node)};
}

}  // namespace

void measure_cores(Bench& bench, double budget_s) {
  const double deadline_s = now_s() + budget_s;
  const std::size_t limit = bench.exhaustive ? max_side - 10 : bench.quick ? 48 : 128;
  const std::vector<CpuPair> pairs =
      bench.pairs.empty() ? all_pairs_among(sample_cpus(bench.topology.cpus(), limit))
                          : bench.pairs;
  if (pairs.empty()) {
    bench.report.notes.emplace_back("With one CPU there is no core-to-core latency to measure.");
    return;
  }
  const std::size_t samples = pairs.size() > 200 ? 7 : 31;
  const double sample_s =
      std::clamp(budget_s / 2 / static_cast<double>(pairs.size() * samples), 50e-6, 5e-3);
  std::map<int, FreshLines> fresh;
  std::size_t done = 0;
  for (; done < pairs.size() && (done < 5 || !bench.out_of_time(deadline_s)); ++done) {
    show_progress("core-to-core latency", done, pairs.size());
    const int node = pairs[done].first.memory_node;
    FreshLines& lines = fresh.try_emplace(node, bench, node).first->second;
    bench.record(core_latency, measure_pair(bench, pairs[done], lines, samples, sample_s));
  }
  std::ranges::sort(bench.report.rows[core_latency], {}, [](const Row& row) {
    return std::pair(std::stoi(row.labels[0]), std::stoi(row.labels[1]));
  });
  const std::size_t count = bench.topology.cpus().size();
  const std::size_t possible = bench.pairs.empty() ? count * (count - 1) / 2 : pairs.size();
  if (done < possible) {
    bench.report.notes.push_back(fmt::format(
        "Core-to-core latency samples {} of {} pairs; --exhaustive measures all.", done, possible));
  }
}

}  // namespace millrace::cli::numa_bench
