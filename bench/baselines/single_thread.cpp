// The work of all the workers as plain loops on one pinned thread.
#include <algorithm>

#include "word_counts.hpp"

namespace bench::single_thread {

void finish(Report report, u64 checksum) {
  report.checksum = checksum;
  print(report);
}

void chain(const Args& args) {
  args.pin(0);
  const u64 records = args.number("records") * args.number("workers");
  u64 total = 0;
  const Report report = time_rounds(
      args, [&](u64 round) { total += chain_sum(first_record(round, 0, 1, records), records); });
  finish(report, total);
}

void wordcount(const Args& args) {
  args.pin(0);
  const std::string text = generate_all_text(args);
  WordCounts counts;
  const Report report = time_rounds(
      args, [&](u64) { for_each_word(text, [&](std::string_view word) { counts.add(word); }); });
  finish(report, counts.checksum());
}

void bfs(const Args& args) {
  args.pin(0);
  const Graph graph(args, 0, 1);
  std::vector<u32> depths(graph.nodes());
  std::vector<u32> queue;
  u64 checksum = 0;
  const Report report = time_rounds(args, [&](u64 root) {
    std::fill(depths.begin(), depths.end(), unreached);
    depths[root] = 0;
    queue.assign(1, static_cast<u32>(root));
    for (std::size_t next = 0; next < queue.size(); ++next) {
      const u32 depth = depths[queue[next]] + 1;
      for (const u32 node : graph.neighbours(queue[next])) {
        if (depths[node] != unreached) continue;
        depths[node] = depth;
        queue.push_back(node);
      }
    }
    checksum += graph.checksum(depths);
  });
  finish(report, checksum);
}

void pagerank(const Args& args) {
  args.pin(0);
  const Graph graph(args, 0, 1);
  std::vector<u32> received(graph.nodes(), Graph::initial_rank);
  std::vector<u32> sent(graph.nodes());
  const Report report = time_rounds(args, [&](u64) {
    graph.spread_ranks(received, sent);
    received.swap(sent);
  });
  finish(report, graph.checksum(received));
}

const Workload workloads[] = {
    {"chain", chain}, {"wordcount", wordcount}, {"bfs", bfs}, {"pagerank", pagerank}};

}  // namespace bench::single_thread
