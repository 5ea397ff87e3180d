// `pagerank`: each round, a worker sends every node the sum of its own nodes' shares.
#include <ranges>

#include "graph.hpp"
#include "loop.hpp"

namespace bench::pagerank {

struct Share {
  u32 node;
  u32 amount;
};

Report measure(const Args& args, mr::Worker& worker) {
  const Graph graph(args, worker.index(), worker.peers());
  const Ranking ranking(graph, args.number("nodes"), false);
  // Indexed by the round's parity: a peer can be one round ahead.
  std::array received{std::vector<u32>(graph.nodes(), Ranking::initial_rank),
                      std::vector<u32>(graph.nodes())};
  std::vector<u32> sent(ranking.targets().size());

  const auto route = [](auto stream) { return stream.exchange([](Share s) { return s.node; }); };
  const auto receive = [&](auto& shares) {
    const std::span sums(received[shares.time() % 2]);
    const Localiser local(worker.peers());
    for (const Share share : shares) sums[local(share.node)] += share.amount;
  };
  // Shares go out a part in each run, so that they are received while they are in the cache.
  const std::size_t chunk = args.number("batch");
  std::size_t done = 0;
  const auto complete = [&](const mr::Capability<>& round, auto& output) {
    if (done == 0) ranking.spread(received[round.time() % 2], sent);
    const auto share = [nodes = ranking.targets(), amounts = std::span(sent)](std::size_t i) {
      return Share{nodes[i], amounts[i]};
    };
    const std::size_t end = std::min(done + chunk, sent.size());
    output.at(round).give_all(std::views::iota(done, end) | std::views::transform(share));
    std::fill(sent.data() + done, sent.data() + end, 0);
    done = end == sent.size() ? 0 : end;
    return done == 0;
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
