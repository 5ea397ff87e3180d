// Latency and throughput of the runtime's own queues, between two workers that `execute` starts.
#include <algorithm>
#include <cmath>
#include <cstring>

#include <millrace/shm/execute.hpp>

#include "numa_bench/measure/bench.hpp"

namespace millrace::cli::numa_bench {
namespace {

// What worker 0 finds for one size of message.
struct Timings {
  Samples round_trips_per_s;
  Samples tail_99_ns;  // each sample's percentile of half a round trip
  Samples tail_999_ns;
  double overall_99_ns = 0;
  double overall_999_ns = 0;
  std::size_t trips_timed = 0;
  Samples messages_per_s;
};

struct QueueFindings {
  std::vector<Timings> timings;     // by payload; only from worker 0
  std::vector<double> lost_shares;  // three for each payload; only from worker 1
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
    for (std::size_t i = 0; i < count; ++i) round_trip(payload_bytes);
    return count;
  }
  void round_trip(std::size_t payload_bytes) {
    send(echo, payload_bytes);
    await_answers(0);
  }

  // The last message of each burst is acknowledged, and two bursts are in flight.
  std::size_t burst(std::size_t payload_bytes) {
    const std::size_t count = std::clamp<std::size_t>((256 << 10) / payload_bytes, 1, 128);
    for (std::size_t i = 1; i <= count; ++i) send(i < count ? data : acknowledge, payload_bytes);
    await_answers(1);
    return count;
  }

  void await_answers(std::size_t may_remain) {
    while (unanswered_ > may_remain) receive_or_wait();
  }
  // Returns the share of each phase that this worker lost.
  std::vector<double> serve() {
    while (!stopped_) receive_or_wait();
    return {lost_shares_.begin() + 1, lost_shares_.end()};
  }
  // Ends a phase, and begins the next.
  void mark_phase() {
    send(mark, 0);
    await_answers(0);
  }
  void stop_server() { send(stop, 0); }

 private:
  enum Kind : std::uint8_t { data, echo, acknowledge, answer, mark, stop };

  void send(Kind kind, std::size_t payload_bytes) {
    Buffer body;
    if (payload_bytes > 0) {
      if (!recycling_) fabric_.pool().relax();
      body = fabric_.pool().acquire(payload_bytes);
      std::memset(body.data(), ++filler_, payload_bytes);
      body.resize(payload_bytes);
    }
    if (kind == echo || kind == acknowledge || kind == mark) ++unanswered_;
    fabric_.send(1 - fabric_.index(), {channel_, kind}, {}, std::move(body));
    fabric_.flush();
  }

  void receive_or_wait() {
    const std::size_t count = fabric_.receive([this](const Header& header, Message& message) {
      read_bytes(message.body());
      if (header.tag == echo) send(answer, message.body().size());
      if (header.tag == mark) lost_shares_.push_back(watch_.lap());
      if (header.tag == acknowledge || header.tag == mark) send(answer, 0);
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
  LostTime watch_{true};
  std::vector<double> lost_shares_;
};

double percentile(std::vector<float>& values, double share) {
  const auto rank =
      static_cast<std::ptrdiff_t>(std::ceil(share * static_cast<double>(values.size())));
  std::nth_element(values.begin(), values.begin() + rank - 1, values.end());
  return values[rank - 1];
}

// Times each round trip by itself. Slow messages get longer samples, to have a thousand in all.
void time_each_trip(QueueEnd& end, std::size_t bytes, double sample_s, Timings& timings) {
  constexpr std::size_t wanted_in_sample = 1000 / timed_samples;
  // Touched beforehand, since a page fault would land in the tail.
  std::vector<float> own(static_cast<std::size_t>(sample_s * 1e7) + wanted_in_sample);
  const std::size_t most = own.size();
  std::vector<float> all;
  for (std::size_t sample = 0; sample < timed_samples; ++sample) {
    own.clear();
    LostTime watch(true);
    end.round_trip(bytes);  // The server may have gone to sleep meanwhile.
    const double start_s = now_s();
    for (double time_s = start_s;
         own.size() < most &&
         time_s < start_s + sample_s * (own.size() < wanted_in_sample ? 4 : 1);) {
      end.round_trip(bytes);
      const double before_s = std::exchange(time_s, now_s());
      own.push_back(static_cast<float>((time_s - before_s) * 1e9 / 2));
    }
    timings.tail_99_ns.lost.push_back(watch.lap());
    timings.tail_99_ns.values.push_back(percentile(own, 0.99));
    timings.tail_999_ns.values.push_back(percentile(own, 0.999));
    all.insert(all.end(), own.begin(), own.end());
  }
  timings.overall_99_ns = percentile(all, 0.99);
  timings.overall_999_ns = percentile(all, 0.999);
  timings.trips_timed = all.size();
}

Timings drive(QueueEnd& end, std::size_t bytes, double sample_s) {
  Timings timings;
  timings.round_trips_per_s =
      sample_rates(sample_s, [&] { return end.round_trips(bytes); }, LostTime(true));
  end.mark_phase();
  time_each_trip(end, bytes, sample_s, timings);
  end.mark_phase();
  timings.messages_per_s = sample_rates(sample_s, [&] { return end.burst(bytes); }, LostTime(true));
  end.mark_phase();
  return timings;
}

int pool_node(const QueueTrial& trial, std::size_t worker) {
  return trial.cpus[trial.variant.pool_at_receiver ? 1 - worker : worker].memory_node;
}

QueueFindings take_part(const Bench& bench, const QueueTrial& trial, Fabric& fabric) {
  const std::size_t own = fabric.index();
  if (trial.variant.pool_at_receiver) {
    const std::span<std::byte> pool = fabric.pool().home();
    bind_memory(bench.topology, {}, pool.data(), pool.size(), {.node = pool_node(trial, own)});
  }
  QueueFindings found;
  QueueEnd end(fabric, trial.variant.recycling);
  if (own == 0) {
    end.mark_phase();  // until the peer has started
    for (const std::size_t bytes : trial.payloads_bytes) {
      found.timings.push_back(drive(end, bytes, bench.schedule.queues.sample_s));
    }
    end.stop_server();
  } else {
    found.lost_shares = end.serve();
  }
  const Buffer last_used = fabric.pool().acquire(kBufferBytes);
  std::memset(last_used.data(), 0, kBufferBytes);
  found.buffer_nodes = nodes_holding(bench.topology, last_used.data(), kBufferBytes);
  const int cpu = trial.cpus[own].id;
  found.pinned = allowed_cpus(bench.topology) == std::vector{cpu} && current_cpu() == cpu;
  return found;
}

// A percentile of all trips, within those of the samples. These differ by nature, so their spread
// is no sign of noise.
Figure tail_figure(const Samples& samples, double overall_ns, const std::vector<double>& lost) {
  Figure figure = Figure::of(samples.values);
  figure.median = std::clamp(overall_ns, figure.min, figure.max);
  figure.noise = preemption_in(lost);
  return figure;
}

void add_queue_rows(std::vector<Row>& rows, const Row& pattern, Timings timings, std::size_t bytes,
                    std::span<const double> server_lost, bool one_cpu) {
  std::size_t phase = 0;
  for (Samples* samples :
       {&timings.round_trips_per_s, &timings.tail_99_ns, &timings.messages_per_s}) {
    samples->depend_on(std::vector<double>(timed_samples, server_lost[phase++]));
    if (one_cpu) std::ranges::fill(samples->lost, 0.0);  // The two take turns by design.
  }
  const auto add = [&](const char* measure, const char* unit, Figure figure) {
    rows.push_back({pattern.labels, unit, std::move(figure), pattern.placement});
    rows.back().labels.emplace_back(measure);
  };
  const std::vector<double>& tail_lost = timings.tail_99_ns.lost;
  add("latency", "ns", judge(timings.round_trips_per_s.times(2).as_ns()));
  if (timings.trips_timed >= 100) {
    add("p99", "ns", tail_figure(timings.tail_99_ns, timings.overall_99_ns, tail_lost));
  }
  if (timings.trips_timed >= 1000) {
    add("p99.9", "ns", tail_figure(timings.tail_999_ns, timings.overall_999_ns, tail_lost));
  }
  add("throughput", "GB/s", judge(timings.messages_per_s.times(static_cast<double>(bytes) / 1e9)));
  add("messages", "M messages/s", judge(timings.messages_per_s.times(1e-6)));
}

std::vector<Row> run_queue_trial(const Bench& bench, const QueueTrial& trial) {
  const auto& [from, to] = trial.cpus;
  Config config{.workers = 2, .processes = trial.variant.processes ? 2U : 1U, .warnings = false};
  config.placement = {.policy = Placement::Policy::list, .cpus = {from.id, to.id}};
  const std::vector<QueueFindings> found =
      execute(config, [&](Fabric& fabric) { return take_part(bench, trial, fabric); });

  Row pattern{.placement = {true}};
  for (const std::size_t worker : {0U, 1U}) {
    const Evidence own = evidence_of({trial.cpus[worker].id}, found[worker].pinned,
                                     found[worker].buffer_nodes, {pool_node(trial, worker)});
    pattern.placement.verified &= own.verified;
    pattern.placement.text += (worker == 0 ? "sender " : ". Receiver ") + own.text;
  }
  std::vector<Row> rows;
  for (std::size_t i = 0; i < trial.payloads_bytes.size(); ++i) {
    pattern.labels = {std::string(to_string(detail::distance_between(from, to))),
                      std::to_string(from.id),
                      std::to_string(to.id),
                      std::to_string(trial.payloads_bytes[i]),
                      trial.variant.processes ? "processes" : "threads",
                      trial.variant.pool_at_receiver ? "receiver" : "sender",
                      trial.variant.recycling ? "on" : "off"};
    add_queue_rows(rows, pattern, found[0].timings[i], trial.payloads_bytes[i],
                   std::span(found[1].lost_shares).subspan(3 * i, 3), from.id == to.id);
  }
  return rows;
}

}  // namespace

void measure_queues(Bench& bench) {
  bench.work_through("queues", bench.schedule.queues, [&](const QueueTrial& trial) {
    bench.record(queues, {trial.cpus[0].id, trial.cpus[1].id},
                 [&] { return run_queue_trial(bench, trial); });
  });
}

}  // namespace millrace::cli::numa_bench
