// `pagerank`: each round, a worker sends every node the sum of its own nodes' shares.
#include "loop.hpp"

namespace bench::pagerank {

struct Share {
  u32 node;
  u32 amount;
};

Report measure(const Args& args, mr::Worker& worker) {
  const Graph graph(args, worker.index(), worker.peers());
  const auto peers = static_cast<u32>(worker.peers());
  // Indexed by the round's parity: a peer can be one round ahead.
  std::array received{std::vector<u32>(graph.nodes(), Graph::initial_rank),
                      std::vector<u32>(graph.nodes())};
  std::vector<u32> sent(args.number("nodes"));

  const auto route = [](auto stream) { return stream.exchange([](Share s) { return s.node; }); };
  const auto receive = [&](auto& shares) {
    const std::span sums(received[shares.time() % 2]);
    for (const Share share : shares) sums[share.node / peers] += share.amount;
  };
  const auto complete = [&](const mr::Capability<>& round, auto& output) {
    graph.spread_ranks(received[round.time() % 2], sent);
    auto session = output.at(round);
    for (u32 node = 0; u32 & amount : sent) {
      if (amount != 0) session.give(Share{node, std::exchange(amount, 0)});
      ++node;
    }
  };
  Report report = time_loop<Share>(args, worker, route, receive, complete);
  report.checksum = graph.checksum(received[(args.number("warmup") + args.number("rounds")) % 2]);
  return report;
}

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) { return measure(args, worker); });
}

const Workload workload("pagerank", run);

}  // namespace bench::pagerank
