// `loop`: records go round a loop `laps` times, and are exchanged by a new key in each lap.
#include "summing.hpp"

namespace bench::loop {

void run(const Args& args) {
  const auto lap = [laps = args.number("laps")](auto walkers) {
    return walkers.exchange([](Walker walker) { return hash(walker.key); })
        .map([](Walker walker) { return next_lap(walker); })
        .branch_when([laps](mr::Round<> round) { return round.inner + 1 < laps; });
  };
  const auto walk = [&](const mr::Stream<u64, mr::Epoch>& stream) {
    return stream.map([](u64 x) { return Walker{x, 0}; }).iterate(lap).map([](Walker walker) {
      return walker.trail;
    });
  };
  execute(args, [&](mr::Worker& worker) {
    Report report = Summing(args, worker, walk).measure(args);
    report.checksum *= worker.index() + 1;
    return report;
  });
}

const Workload workload("loop", run);

}  // namespace bench::loop
