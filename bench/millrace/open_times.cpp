// `open-times`: opens many times behind a gate, and then completes them one by one.
#include "workers.hpp"

namespace bench::open_times {

Report measure(const Args& args, mr::Worker& worker) {
  const u64 times = args.number("times");
  u64 checksum = 0;
  mr::Input<u64> input;
  mr::Input<u64> gate;
  mr::Probe<> probe;
  auto totals = [&, open = mr::Notifications<mr::Epoch, u64>()](auto& in, auto& out) mutable {
    for (auto& batch : in) open.request(out.retain(batch)) += sum({batch.begin(), batch.end()});
    open.for_each_complete(in, [&](auto&, u64 total) { checksum = hash(checksum ^ total); });
  };
  auto flow = worker.dataflow("open times", [&](mr::Scope<>& scope) {
    const auto records = scope.from(input);
    records.concat(scope.from(gate))
        .exchange([](u64 x) { return mr::hash(x); })
        .unary<u64>("Totals", std::move(totals))
        .probe(probe);
  });
  Report report = time_rounds<CountingWatch>(args, [&](u64 round) {
    for (u64 time = round * times; time < (round + 1) * times; ++time) {
      input.send(time * worker.peers() + worker.index());
      input.advance_to(time + 1);
      worker.step();
    }
    for (u64 time = round * times; time < (round + 1) * times; ++time) {
      gate.advance_to(time + 1);
      worker.run_until(probe, time + 1);
    }
  });
  report.checksum = checksum;
  return report;
}

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) { return measure(args, worker); });
}

const Workload workload("open-times", run);

}  // namespace bench::open_times
