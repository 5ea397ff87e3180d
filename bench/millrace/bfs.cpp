// `bfs`: a record is a node, and its time is its depth.
#include "graph.hpp"
#include "loop.hpp"

namespace bench::bfs {

void search_from(u32 root, mr::Worker& worker, const Graph& graph, Search& search) {
  const auto peers = static_cast<u32>(worker.peers());
  search.restart();
  const auto route = [](auto stream) { return stream.exchange([](u32 node) { return node; }); };
  run_loop<u32>(worker, route, [&](mr::Capability<> first) {
    mr::Notifications<> start;
    if (root % peers == worker.index()) {
      Search::mark(search.level(0), root / peers);
      start.request(std::move(first));
    }
    return [&graph, &search, local = Localiser(peers), levels = std::move(start)](
               auto& input, auto& output) mutable {
      for (auto& nodes : input) {
        levels.request(output.retain(nodes));
        const std::span<u64> level = search.level(nodes.time());
        for (const u32 node : nodes) Search::mark(level, local(node));
      }
      levels.for_each_complete(input, [&](mr::Capability<>& level) {
        auto session = output.at(level);
        search.finish(level.time(),
                      [&](std::size_t own) { session.give_all(graph.neighbours(own)); });
      });
    };
  });
}

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) {
    const Graph graph(args, worker.index(), worker.peers());
    Search search(graph.nodes());
    u64 checksum = 0;
    // Each search builds a dataflow, so there is no steady state in which to count allocations.
    Report report = time_rounds(args, [&](u64 root) {
      search_from(static_cast<u32>(root), worker, graph, search);
      checksum += graph.checksum(search.depths());
    });
    report.checksum = checksum;
    return report;
  });
}

const Workload workload("bfs", run);

}  // namespace bench::bfs
