// `barrier`: an empty loop that is told when each round is complete.
#include "loop.hpp"

namespace bench::barrier {

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) {
    u64 total = 0;
    Report report = time_loop<u64>(
        args, worker, std::identity(), [](auto&) {},
        [&](const mr::Capability<>& round, auto&) {
          total += round.time();
          return true;
        });
    report.checksum = total;
    return report;
  });
}

const Workload workload("barrier", run);

}  // namespace bench::barrier
