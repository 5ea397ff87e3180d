// `wordcount`: split, exchange by word, count.
#include "word_counts.hpp"
#include "workers.hpp"

namespace bench::wordcount {

Report measure(const Args& args, mr::Worker& worker) {
  const std::string text = generate_text(args, worker.index());
  const std::vector<std::string_view> lines = split_lines(text);
  WordCounts counts;
  mr::Input<std::string> input;
  mr::Probe<> probe;
  auto flow = worker.dataflow("wordcount", [&](mr::Scope<>& scope) {
    scope.from(input)
        .flat_map<std::string>([](std::string_view line, auto& out) {
          mr::split_words(line, [&](std::string_view word) { out.give(word); });
        })
        .exchange([](std::string_view word) { return mr::hash(word); })
        .inspect_batch([&](mr::Epoch, auto words) {
          for (const std::string_view word : words) counts.add(word);
          counts.settle();
        })
        .probe(probe);
  });
  Report report = time_rounds<CountingWatch>(args, [&](u64 round) {
    for (const std::string_view line : lines) input.send(line);
    input.advance_to(round + 1);
    worker.run_until(probe, round + 1);
  });
  report.checksum = counts.checksum();
  return report;
}

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) { return measure(args, worker); });
}

const Workload workload("wordcount", run);

}  // namespace bench::wordcount
