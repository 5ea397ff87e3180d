// Latency and throughput of the runtime's own queues, between two workers that `execute` starts.
#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include <millrace/shm/execute.hpp>

#include "numa_bench/bench.hpp"
#include "numa_bench/kernels.hpp"

namespace millrace::cli::numa_bench {
namespace {

// Each differs from the runtime's usual way, the first, in one thing.
struct Variant {
  bool processes = false;
  bool pool_at_receiver = false;
  bool recycling = true;
};

struct Findings {
  std::vector<std::vector<double>> round_trips_per_s;  // by payload; only from worker 0
  std::vector<std::vector<double>> bytes_per_s;
  std::vector<int> buffer_nodes;
  bool pinned = false;
};

// One worker's end. Worker 0 drives and times; worker 1 serves.
class QueueEnd {
 public:
  QueueEnd(Fabric& fabric, bool recycling)
      : fabric_(fabric), channel_(fabric.open_channel()), recycling_(recycling) {}

  std::size_t round_trips(std::size_t payload_bytes) {
    const std::size_t count = payload_bytes <= kBufferBytes ? 16 : 1;
    for (std::size_t i = 0; i < count; ++i) {
      send(echo, payload_bytes);
      await_answers(0);
    }
    return count;
  }

  // The last message of each burst is acknowledged, and two bursts are in flight.
  std::size_t burst(std::size_t payload_bytes) {
    const std::size_t count = std::clamp<std::size_t>((256 << 10) / payload_bytes, 1, 128);
    for (std::size_t i = 1; i <= count; ++i) send(i < count ? data : acknowledge, payload_bytes);
    await_answers(1);
    return count * payload_bytes;
  }

  void await_answers(std::size_t may_remain) {
    while (unanswered_ > may_remain) receive_or_wait();
  }
  void serve() {
    while (!stopped_) receive_or_wait();
  }
  void stop_server() { send(stop, 0); }

 private:
  enum Kind : std::uint8_t { data, echo, acknowledge, answer, stop };

  void send(Kind kind, std::size_t payload_bytes) {
    Buffer body;
    if (payload_bytes > 0) {
      if (!recycling_) fabric_.pool().relax();
      body = fabric_.pool().acquire(payload_bytes);
      std::memset(body.data(), ++filler_, payload_bytes);
      body.resize(payload_bytes);
    }
    if (kind == echo || kind == acknowledge) ++unanswered_;
    fabric_.send(1 - fabric_.index(), {channel_, kind}, {}, std::move(body));
    fabric_.flush();
  }

  void receive_or_wait() {
    const std::size_t count = fabric_.receive([this](const Header& header, Message& message) {
      read_bytes(message.body());
      if (header.tag == echo) send(answer, message.body().size());
      if (header.tag == acknowledge) send(answer, 0);
      if (header.tag == answer) --unanswered_;
      if (header.tag == stop) stopped_ = true;
    });
    if (count == 0) fabric_.wait();
  }

  Fabric& fabric_;
  std::uint32_t channel_;
  bool recycling_;
  bool stopped_ = false;
  unsigned char filler_ = 0;
  std::size_t unanswered_ = 0;
};

struct QueueTrial {
  const Bench& bench;
  std::array<Cpu, 2> cpus;
  Variant variant;
  std::vector<std::size_t> payloads_bytes;
  double sample_s;

  int pool_node(std::size_t worker) const {
    return cpus[variant.pool_at_receiver ? 1 - worker : worker].memory_node;
  }

  Findings operator()(Fabric& fabric) const {
    const std::size_t own = fabric.index();
    if (variant.pool_at_receiver) {
      const std::span<std::byte> pool = fabric.pool().home();
      bind_memory(bench.topology, {}, pool.data(), pool.size(), {.node = pool_node(own)});
    }
    Findings found;
    QueueEnd end(fabric, variant.recycling);
    if (own == 0) {
      end.round_trips(1);  // until the peer has started
      for (const std::size_t bytes : payloads_bytes) {
        found.round_trips_per_s.push_back(
            sample_rates(sample_s, [&] { return end.round_trips(bytes); }));
        found.bytes_per_s.push_back(sample_rates(sample_s, [&] { return end.burst(bytes); }));
        end.await_answers(0);
      }
      end.stop_server();
    } else {
      end.serve();
    }
    const Buffer last_used = fabric.pool().acquire(kBufferBytes);
    std::memset(last_used.data(), 0, kBufferBytes);
    found.buffer_nodes = nodes_holding(bench.topology, last_used.data(), kBufferBytes);
    found.pinned =
        allowed_cpus(bench.topology) == std::vector{cpus[own].id} && current_cpu() == cpus[own].id;
    return found;
  }
};

void run_queue_trial(Bench& bench, const QueueTrial& trial) {
  const auto& [from, to] = trial.cpus;
  Config config{.workers = 2, .processes = trial.variant.processes ? 2U : 1U, .warnings = false};
  config.placement = {.policy = Placement::Policy::list, .cpus = {from.id, to.id}};
  const std::vector<Findings> found = execute(config, trial);

  Evidence evidence{true};
  for (const std::size_t worker : {0U, 1U}) {
    const Evidence own = evidence_of({trial.cpus[worker].id}, found[worker].pinned,
                                     found[worker].buffer_nodes, trial.pool_node(worker));
    evidence.verified &= own.verified;
    evidence.text += (worker == 0 ? "sender " : ". Receiver ") + own.text;
  }
  for (std::size_t i = 0; i < trial.payloads_bytes.size(); ++i) {
    std::vector<std::string> labels{std::string(to_string(detail::distance_between(from, to))),
                                    std::to_string(from.id),
                                    std::to_string(to.id),
                                    std::to_string(trial.payloads_bytes[i]),
                                    trial.variant.processes ? "processes" : "threads",
                                    trial.variant.pool_at_receiver ? "receiver" : "sender",
                                    trial.variant.recycling ? "on" : "off",
                                    "latency"};
    std::vector<double> one_way_ns = found[0].round_trips_per_s[i];
    for (double& value : one_way_ns) value = 1e9 / value / 2;
    bench.record(queues, {labels, "ns", Figure::of(one_way_ns), evidence});
    labels.back() = "throughput";
    bench.record(queues, {labels, "GB/s", total_rate({found[0].bytes_per_s[i]}, 1e9), evidence});
  }
}

}  // namespace

void measure_queues(Bench& bench, double budget_s) {
  const double deadline_s = now_s() + budget_s;
  const std::vector<Cpu>& cpus = bench.topology.cpus();
  std::vector<CpuPair> pairs = bench.pairs.empty() ? pair_of_each_class(cpus) : bench.pairs;
  if (pairs.empty()) pairs.emplace_back(cpus[0], cpus[0]);
  std::vector<std::size_t> pooled = bench.payloads_bytes;
  std::erase_if(pooled, [](std::size_t bytes) { return bytes > kBufferBytes; });

  // The usual way for every pair first, in case time runs out.
  std::vector<QueueTrial> trials;
  std::size_t sample_count = 0;
  for (const Variant variant : {Variant{}, Variant{.processes = true},
                                Variant{.pool_at_receiver = true}, Variant{.recycling = false}}) {
    const bool about_pool = variant.pool_at_receiver || !variant.recycling;
    for (const auto& [from, to] : pairs) {
      if (variant.pool_at_receiver && from.memory_node == to.memory_node) continue;
      if (about_pool && pooled.empty()) continue;
      trials.push_back({bench, {from, to}, variant, about_pool ? pooled : bench.payloads_bytes});
      sample_count += trials.back().payloads_bytes.size() * 2 * (timed_samples + 1);
    }
  }
  const double sample_s = std::clamp(budget_s * 0.6 / static_cast<double>(sample_count),
                                     bench.exhaustive ? 0.02 : 0.001, 0.05);
  std::size_t done = 0;
  for (; done < trials.size() && (done < 4 || !bench.out_of_time(deadline_s)); ++done) {
    show_progress("queues", done, trials.size());
    trials[done].sample_s = sample_s;
    run_queue_trial(bench, trials[done]);
  }
  if (done < trials.size()) {
    bench.report.notes.push_back(
        fmt::format("There was time for {} of {} kinds of queue; --exhaustive measures all.", done,
                    trials.size()));
  }
  std::ranges::stable_sort(bench.report.rows[queues], {}, [&](const Row& row) {
    const auto same_pair = [&](const CpuPair& pair) {
      return std::to_string(pair.first.id) == row.labels[1] &&
             std::to_string(pair.second.id) == row.labels[2];
    };
    return std::pair(std::ranges::find_if(pairs, same_pair), std::stoi(row.labels[3]));
  });
}

}  // namespace millrace::cli::numa_bench
