// `two-hops`: `exchange`, and then a second exchange by another hash.
#include "summing.hpp"

namespace bench::two_hops {

void run(const Args& args) {
  const auto hops = [](const mr::Stream<u64, mr::Epoch>& stream) {
    return exchanged(stream).exchange([](u64 x) { return second_route(x); });
  };
  execute(args, [&](mr::Worker& worker) {
    Report report = Summing(args, worker, hops).measure(args);
    report.checksum *= worker.index() + 1;
    return report;
  });
}

const Workload workload("two-hops", run);

}  // namespace bench::two_hops
