// The work of all the workers as plain loops on one pinned thread.
#include "graph.hpp"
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
  const Report report = time_rounds(args, [&](u64) {
    millrace::split_words(text, [&](std::string_view word) { counts.add(word); });
    counts.settle();
  });
  finish(report, counts.checksum());
}

void bfs(const Args& args) {
  args.pin(0);
  const Graph graph(args, 0, 1);
  Search search(graph.nodes());
  u64 checksum = 0;
  const Report report = time_rounds(args, [&](u64 root) {
    search.restart();
    Search::mark(search.level(0), static_cast<u32>(root));
    bool found = true;
    for (u64 depth = 0; std::exchange(found, false); ++depth) {
      search.finish(depth, [&, next = search.level(depth + 1)](std::size_t node) {
        for (const u32 target : graph.neighbours(node)) Search::mark(next, target);
        found = true;
      });
    }
    checksum += graph.checksum(search.depths());
  });
  finish(report, checksum);
}

void pagerank(const Args& args) {
  args.pin(0);
  const Graph graph(args, 0, 1);
  const Ranking ranking(graph, graph.nodes(), true);
  std::vector<u32> received(graph.nodes(), Ranking::initial_rank);
  std::vector<u32> sent(graph.nodes());
  const Report report = time_rounds(args, [&](u64) {
    ranking.spread(received, sent);
    received.swap(sent);
  });
  finish(report, graph.checksum(received));
}

const Workload workloads[] = {
    {"chain", chain}, {"wordcount", wordcount}, {"bfs", bfs}, {"pagerank", pagerank}};

}  // namespace bench::single_thread
