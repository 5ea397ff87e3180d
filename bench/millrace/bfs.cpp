// `bfs`: a record is a node, and its time is its depth.
#include "loop.hpp"

namespace bench::bfs {

void search(mr::Worker& worker, const Graph& graph, std::span<u32> depths, u32 root) {
  using Levels = mr::Notifications<mr::Epoch, std::vector<u32>>;
  const auto peers = static_cast<u32>(worker.peers());
  std::fill(depths.begin(), depths.end(), unreached);
  const auto route = [](auto stream) { return stream.exchange([](u32 node) { return node; }); };
  run_loop<u32>(worker, route, [&](mr::Capability<> first) {
    Levels start;
    if (root % peers == worker.index()) {
      depths[root / peers] = 0;
      start.request(std::move(first)).push_back(root / peers);
    }
    return [&graph, depths, peers, levels = std::move(start)](auto& input, auto& output) mutable {
      // A level is sent only once the one before is complete, so first come is nearest.
      for (auto& nodes : input) {
        std::vector<u32>& found = levels.request(output.retain(nodes));
        for (const u32 node : nodes) {
          const u32 local = node / peers;
          if (depths[local] != unreached) continue;
          depths[local] = static_cast<u32>(nodes.time());
          found.push_back(local);
        }
      }
      levels.for_each_complete(input, [&](mr::Capability<>& level, std::vector<u32>& found) {
        auto session = output.at(level);
        for (const u32 local : found) {
          for (const u32 node : graph.neighbours(local)) session.give(node);
        }
      });
    };
  });
}

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) {
    const Graph graph(args, worker.index(), worker.peers());
    std::vector<u32> depths(graph.nodes());
    u64 checksum = 0;
    // Each search builds a dataflow, so there is no steady state in which to count allocations.
    Report report = time_rounds(args, [&](u64 root) {
      search(worker, graph, depths, static_cast<u32>(root));
      checksum += graph.checksum(depths);
    });
    report.checksum = checksum;
    return report;
  });
}

const Workload workload("bfs", run);

}  // namespace bench::bfs
