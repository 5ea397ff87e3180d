// Core-to-core latency: two pinned threads take turns to write one cache line.
#include <algorithm>
#include <atomic>
#include <map>
#include <thread>

#include "numa_bench/measure/buffers.hpp"

namespace millrace::cli::numa_bench {
namespace {

using Line = std::atomic<std::uint64_t>;
constexpr std::uint64_t rally_over = ~std::uint64_t{0};

// A line's address decides which cache slice tracks it, and so its latency. Each sample therefore
// gets a line that no recent one has used.
class FreshLines {
 public:
  FreshLines(const Bench& bench, int node) : memory_(bench.topology, {node}, bytes) {}

  Line* next() {
    offset_ = (offset_ + 4096 + 128) % bytes;
    return ::new (memory_.bytes().data() + offset_) Line(0);
  }
  const NodeMemory& memory() const { return memory_; }

 private:
  static constexpr std::size_t bytes = std::size_t{2} << 20;
  NodeMemory memory_;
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

// In each direction, the first CPU serves and its node holds the lines.
std::vector<Row> measure_pair(const Bench& bench, const std::array<Cpu, 2>& ends,
                              std::map<int, FreshLines>& fresh) {
  const std::size_t count = bench.schedule.core_samples;
  std::array<std::vector<Line*>, 2> lines;
  std::array<Samples, 2> served;
  std::array<std::vector<double>, 2> lost_answering;
  for (const std::size_t side : {0U, 1U}) {
    const int node = ends[side].memory_node;
    FreshLines& own = fresh.try_emplace(node, bench, node).first->second;
    while (lines[side].size() < count) lines[side].push_back(own.next());
    served[side] = {std::vector<double>(count), std::vector<double>(count)};
    lost_answering[side].resize(count);
  }
  const std::vector<int> cpus{ends[0].id, ends[1].id};
  const bool pinned = run_pinned(bench.topology, cpus, [&](std::size_t side) {
    LostTime watch;
    for (std::size_t i = 0; i < count; ++i) {
      for (const std::size_t server : {0U, 1U}) {
        if (side == server) {
          served[server].values[i] = serve(*lines[server][i], bench.schedule.cores.sample_s);
          served[server].lost[i] = watch.lap();
        } else {
          answer(*lines[server][i]);
          lost_answering[server][i] = watch.lap();
        }
      }
    }
  });
  std::vector<Row> rows;
  for (const std::size_t side : {0U, 1U}) {
    served[side].depend_on(lost_answering[side]);
    const int node = ends[side].memory_node;
    rows.push_back({{std::to_string(cpus[side]), std::to_string(cpus[1 - side]),
                     std::string(to_string(detail::distance_between(ends[0], ends[1])))},
                    "ns",
                    judge(served[side]),
                    evidence_of(cpus, pinned, fresh.at(node).memory().found_on(), {node})});
  }
  return rows;
}

}  // namespace

void measure_cores(Bench& bench) {
  std::map<int, FreshLines> fresh;
  const bool outlasts_ticks = bench.schedule.core_samples > timed_samples;
  bench.work_through("core-to-core latency", bench.schedule.cores, [&](const CoreTrial& trial) {
    const std::array ends{trial.pair.first, trial.pair.second};
    bench.record(core_latency,
                 outlasts_ticks ? std::vector{ends[0].id, ends[1].id} : std::vector<int>(),
                 [&] { return measure_pair(bench, ends, fresh); });
  });
  std::ranges::sort(bench.report.rows[core_latency], {}, [](const Row& row) {
    return std::pair(std::stoi(row.labels[0]), std::stoi(row.labels[1]));
  });
}

}  // namespace millrace::cli::numa_bench
