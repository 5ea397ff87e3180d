// `chain`: eight maps and a filter.
#include "summing.hpp"

namespace bench::chain {

void run(const Args& args) {
  const auto operators = [](const mr::Stream<u64, mr::Epoch>& stream) {
    return stream.map(chain_map<0>)
        .map(chain_map<1>)
        .map(chain_map<2>)
        .map(chain_map<3>)
        .map(chain_map<4>)
        .map(chain_map<5>)
        .map(chain_map<6>)
        .map(chain_map<7>)
        .filter(chain_keeps);
  };
  execute(args, [&](mr::Worker& worker) { return Summing(args, worker, operators).measure(args); });
}

const Workload workload("chain", run);

}  // namespace bench::chain
