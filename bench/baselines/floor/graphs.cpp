// `bfs` and `pagerank` by hand. There are no messages: each worker writes what it has for every
// node into a shared array of its own, and after a barrier each reads its nodes' part of all of
// them.
#include "graph.hpp"
#include "post.hpp"
#include "ring.hpp"

namespace bench::floor::graphs {

void bfs(const Args& args) {
  const auto workers = static_cast<u32>(args.number("workers"));
  const u64 words = args.number("nodes") / workers / 64 + 16;  // For one sender and one receiver.
  u64* marks = make_shared_array<u64>(words * workers * workers);
  const std::span posts(make_shared_array<Post>(workers), workers);
  launch(args, [&](u64 index) {
    const Graph graph(args, index, workers);
    Search search(graph.nodes());
    const std::span sent(marks + index * workers * words, workers * words);
    const Localiser localise(workers);
    u64 meetings = 0;
    u64 checksum = 0;
    Report report = time_rounds(args, [&](u64 root) {
      search.restart();
      if (root % workers == index) Search::mark(search.level(0), static_cast<u32>(root / workers));
      for (u64 depth = 0, found = 1; std::exchange(found, 0) != 0; ++depth) {
        search.finish(depth, [&](std::size_t local) {
          for (const u32 node : graph.neighbours(local)) {
            const u32 there = localise(node);
            Search::mark(sent.subspan((node - there * workers) * words), there);
          }
          found = 1;
        });
        posts[index].write(meetings, found);
        const std::span<u64> next = search.level(depth + 1);
        for (u64 from = 0; from < workers; ++from) {
          found |= posts[from].read(meetings);
          u64* theirs = marks + (from * workers + index) * words;
          for (u64& word : next) word |= std::exchange(*theirs++, 0);
        }
        meet(posts, index, meetings + 1);
        meetings += 2;
      }
      checksum += graph.checksum(search.depths());
    });
    report.checksum = checksum;
    return report;
  });
}

void pagerank(const Args& args) {
  const u64 workers = args.number("workers");
  const u64 nodes = args.number("nodes");
  u32* shares = make_shared_array<u32>(nodes * workers);
  const std::span posts(make_shared_array<Post>(workers), workers);
  launch(args, [&](u64 index) {
    const Graph graph(args, index, workers);
    const Ranking ranking(graph, nodes, true);
    std::vector<u32> received(graph.nodes(), Ranking::initial_rank);
    const std::span sent(shares + index * nodes, nodes);
    Report report = time_rounds(args, [&](u64 round) {
      std::ranges::fill(sent, 0);
      ranking.spread(received, sent);
      meet(posts, index, 2 * round);
      for (u64 from = 0; from < workers; ++from) {
        const u32* theirs = shares + from * nodes + index;
        for (u64 local = 0; local < received.size(); ++local) {
          received[local] += theirs[local * workers];
        }
      }
      meet(posts, index, 2 * round + 1);
    });
    report.checksum = graph.checksum(received);
    return report;
  });
}

const Workload workloads[] = {{"bfs", bfs}, {"pagerank", pagerank}};

}  // namespace bench::floor::graphs
