// A streaming count of {text, diff} records that can run for ever, and shows that once it is warm
// it never calls the allocator.
#include <millrace/allocations.hpp>
#include <millrace/millrace.hpp>

#include <iostream>
#include <unordered_map>

namespace mr = millrace;

struct Word {
  std::string text;
  std::int64_t diff;
};

struct Report {
  mr::AllocationCounts warm_up;
  mr::AllocationCounts steady;
  std::int64_t words = 0;
};

constexpr const char* kUsage = R"(usage: columnar [runtime flags] [--rounds N]

  --rounds N             epochs to run (default: 1000)
)";
constexpr std::uint64_t kWarmUpRounds = 20;
constexpr int kLinesPerRound = 1000;

// After each epoch, sends the new total of every word that changed in it.
auto running_totals() {
  using Totals = std::unordered_map<std::string, std::int64_t, mr::Hash, mr::Equal>;
  // How many epochs are open at once depends on timing, so their state must not come from malloc.
  using Total = Totals::value_type*;
  using Changes = std::unordered_map<Total, std::int64_t, std::hash<Total>, std::equal_to<>,
                                     mr::WorkerAllocator<std::pair<const Total, std::int64_t>>>;

  return [totals = Totals(), waiting = mr::Notifications<mr::Epoch, Changes>()](auto& in,
                                                                                auto& out) mutable {
    for (auto& batch : in) {
      Changes& changes = waiting.request(out.retain(batch));
      for (const auto [text, diff] : batch) {
        auto found = totals.find(text);  // By view: only a new word is copied.
        if (found == totals.end()) {
          found = totals.emplace(text, 0).first;
        }
        changes[&*found] += diff;
      }
    }
    waiting.for_each_complete(in, [&](auto& capability, Changes& changes) {
      for (const auto& [word, diff] : changes) {
        out.at(capability).give(word->first, word->second += diff);
      }
    });
  };
}

Report count(mr::Worker& worker, std::uint64_t rounds) {
  Report report;
  const mr::AllocationCounter from_start;
  mr::Input<Word> lines;
  mr::Probe<> probe;
  auto flow = worker.dataflow("columnar", [&](mr::Scope<>& scope) {
    scope.from(lines)
        .flat_map<Word>([](mr::View<Word> line, auto& out) {
          auto [text, diff] = line;
          for (std::size_t end = 0; !text.empty();
               text.remove_prefix(std::min(end + 1, text.size()))) {
            end = std::min(text.find(' '), text.size());
            out.give(text.substr(0, end), diff);
          }
        })
        .exchange_by([](mr::View<Word> word) { return mr::get<&Word::text>(word); })
        .inspect([&](mr::View<Word> word) { report.words += mr::get<&Word::diff>(word); })
        .unary<Word>("Totals", running_totals())
        .probe(probe);
  });
  const auto run_round = [&] {
    for (int i = 0; i < kLinesPerRound; ++i) {
      lines.send("every buffer goes back to its sender and a running program allocates nothing", 1);
    }
    lines.advance_to(lines.time() + 1);
    worker.run_until(probe, lines.time());
  };

  while (lines.time() < std::min(rounds, kWarmUpRounds)) {
    run_round();
  }
  report.warm_up = from_start.counts();
  const mr::AllocationCounter from_warm;
  while (lines.time() < rounds) {
    run_round();
  }
  report.steady = from_warm.counts();
  return report;
}

int main(int argc, char** argv) try {
  const auto config = mr::Config::from_args(argc, argv, kUsage);
  const std::uint64_t rounds = config.number("--rounds").value_or(1000);
  if (!config.arguments.empty()) {
    throw mr::UsageError("unexpected argument " + config.arguments[0] + ": see --help");
  }

  Report all;
  for (const Report& report :
       mr::execute(config, [&](mr::Worker& w) { return count(w, rounds); })) {
    all.warm_up += report.warm_up;
    all.steady += report.steady;
    all.words += report.words;
  }
  std::cout << all.words << " words in " << rounds << " rounds\n"
            << "warm-up: " << all.warm_up.histogram() << "steady state: " << all.steady.histogram();
} catch (const mr::Error& error) {
  std::cerr << "columnar: " << error.what() << '\n';
  return dynamic_cast<const mr::UsageError*>(&error) != nullptr ? 2 : 1;
}
