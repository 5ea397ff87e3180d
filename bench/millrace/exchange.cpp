// `exchange`, and `epoch`, which is the same with one record.
#include "summing.hpp"

namespace bench::exchange {

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) {
    Report report = Summing(args, worker, exchanged).measure(args);
    report.checksum *= worker.index() + 1;
    return report;
  });
}

const Workload workloads[] = {{"exchange", run}, {"epoch", run}};

}  // namespace bench::exchange
