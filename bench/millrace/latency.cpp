// `exchange` in an open loop: records fall due at `rate` a second, whatever the system does, and
// each epoch takes all that are due.
#include "summing.hpp"

namespace bench::latency {

Report measure(const Args& args, mr::Worker& worker) {
  const u64 records = args.number("records");
  const u64 count = records * args.number("rounds");
  const u64 first = worker.index() * count;
  const double per_ns = static_cast<double>(args.number("rate")) / 1e9;
  Summing flow(args, worker, exchanged);
  std::vector<u64> latencies_ns((count + latency_sample - 1) / latency_sample);
  for (u64 round = 0; round < args.number("warmup"); ++round) flow.epoch(0, records);

  CountingWatch watch;
  for (u64 sent = 0, sample = 0; sent < count;) {
    const auto offered = static_cast<u64>(static_cast<double>(watch.ns()) * per_ns);
    const u64 due = std::min({offered, sent + records, count});
    flow.epoch(first + sent, first + due);
    sent = due;
    for (const u64 now = watch.ns(); sample < sent; sample += latency_sample) {
      const auto due_ns = static_cast<u64>(static_cast<double>(sample + 1) / per_ns);
      latencies_ns[sample / latency_sample] = now - std::min(now, due_ns);
    }
  }
  Report report = watch.stop();
  report.checksum = flow.finish() * (worker.index() + 1);
  report.latencies_ns = std::move(latencies_ns);
  return report;
}

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) { return measure(args, worker); });
}

const Workload workload("latency", run);

}  // namespace bench::latency
