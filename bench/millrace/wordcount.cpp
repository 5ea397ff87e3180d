// `wordcount`: split, and count by word. The other systems give only final counts, so the timed
// rounds are one epoch here, after one for the warm-up.
#include "workers.hpp"

namespace bench::wordcount {

Report measure(const Args& args, mr::Worker& worker) {
  const std::string text = generate_text(args, worker.index());
  const std::vector<std::string_view> lines = split_lines(text);
  const u64 warmup = args.number("warmup");
  const u64 rounds = args.number("rounds");
  u64 checksum = 0;
  mr::Input<std::string> input;
  mr::Probe<> probe;
  auto flow = worker.dataflow("wordcount", [&](mr::Scope<>& scope) {
    scope.from(input)
        .flat_map<std::string>([](std::string_view line, auto& out) {
          mr::split_words(line, [&](std::string_view word) { out.give(word); });
        })
        .by_key()
        .running()
        .count()
        .inspect_batch([&](mr::Epoch epoch, auto totals) {
          if (epoch != warmup) return;
          for (const auto [word, count] : totals) checksum += hash(hash(word) ^ count);
        })
        .probe(probe);
  });
  Report report = time_rounds<CountingWatch>(args, [&](u64 round) {
    for (const std::string_view line : lines) input.send(line);
    if (round + 1 == warmup || round + 1 == warmup + rounds) {
      input.advance_to(round + 1);
      worker.run_until(probe, round + 1);
    }
  });
  report.checksum = checksum;
  return report;
}

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) { return measure(args, worker); });
}

const Workload workload("wordcount", run);

}  // namespace bench::wordcount
