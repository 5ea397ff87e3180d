// `idle-graph`: many long dataflows, of which one has work. `unary` operators are not inlined.
#include <deque>

#include "summing.hpp"

namespace bench::idle_graph {

Report measure(const Args& args, mr::Worker& worker) {
  const auto add_one = [](auto& input, auto& output) {
    for (auto& batch : input) {
      auto session = output.at(batch);
      for (const u64 x : batch) session.give(x + 1);
    }
  };
  const auto operators = [&, count = args.number("operators")](mr::Stream<u64, mr::Epoch> stream) {
    for (u64 i = 0; i < count; ++i) stream = stream.unary<u64>("AddOne", add_one, mr::Wake::never);
    return stream;
  };
  const Stopwatch building;
  std::deque<Summing> flows;
  while (flows.size() < args.number("dataflows")) flows.emplace_back(args, worker, operators);
  const u64 build_ns = building.ns();

  Report report = time_rounds<CountingWatch>(
      args, [&](u64 round) { flows[round % flows.size()].epoch(round, round + 1); });
  report.build_ns = build_ns;
  for (Summing& flow : flows) report.checksum += flow.finish();
  return report;
}

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) { return measure(args, worker); });
}

const Workload workload("idle-graph", run);

}  // namespace bench::idle_graph
