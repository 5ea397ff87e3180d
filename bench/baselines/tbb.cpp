// `chain` and `wordcount` on oneTBB's pipeline. It has no epochs, so rounds follow without a wait.
#include <oneapi/tbb/parallel_pipeline.h>
#include <oneapi/tbb/task_arena.h>
#include <oneapi/tbb/task_scheduler_observer.h>

#include <algorithm>
#include <bit>

#include "word_counts.hpp"

namespace bench::one_tbb {

using tbb::filter_mode;

class Pinner : public tbb::task_scheduler_observer {
 public:
  Pinner(tbb::task_arena& arena, const Args& args) : task_scheduler_observer(arena), args_(args) {
    observe(true);
  }
  ~Pinner() override { observe(false); }

  void on_scheduler_entry(bool) override {
    args_.pin(tbb::this_task_arena::current_thread_index());
  }

 private:
  const Args& args_;
};

/// Runs `rounds` rounds of `parts` tokens through `stages`, after warming up.
/// `load(token, round, part)` prepares a token. The last stage must be serial and in order, so
/// that tokens come back in the order in which they left.
template <class Token>
Report run_pipeline(const Args& args, u64 parts, auto load, tbb::filter<Token*, void> stages) {
  const u64 workers = args.number("workers");
  tbb::task_arena arena(static_cast<int>(workers));
  arena.initialize();
  const Pinner pinner(arena, args);
  std::vector<Token> tokens(4 * workers);
  u64 next = 0;
  const auto run_until = [&](u64 rounds) {
    const auto source = [&](tbb::flow_control& control) -> Token* {
      if (next == rounds * parts) {
        control.stop();
        return nullptr;
      }
      Token& token = tokens[next % tokens.size()];
      load(token, next / parts, next % parts);
      ++next;
      return &token;
    };
    const auto first = tbb::make_filter<void, Token*>(filter_mode::serial_in_order, source);
    arena.execute([&] { tbb::parallel_pipeline(tokens.size(), first & stages); });
  };
  run_until(args.number("warmup"));
  const Stopwatch watch;
  run_until(args.number("warmup") + args.number("rounds"));
  return watch.stop();
}

template <class Token>
tbb::filter<Token*, Token*> stage(filter_mode mode, auto body) {
  return tbb::make_filter<Token*, Token*>(mode, [body](Token* token) {
    body(*token);
    return token;
  });
}

struct alignas(128) Numbers {
  u64 first = 0;
  u64 total = 0;
  std::span<u64> live;
  std::vector<u64> storage;
};

template <int... Stages>
tbb::filter<Numbers*, Numbers*> maps() {
  return (... & stage<Numbers>(filter_mode::parallel, [](Numbers& token) {
            for (u64& x : token.live) x = chain_map<Stages>(x);
          }));
}

void chain(const Args& args) {
  const u64 records = args.number("records") * args.number("workers");
  const u64 batch = args.number("batch");
  u64 total = 0;
  const auto load = [&](Numbers& token, u64 round, u64 part) {
    token.first = first_record(round, 0, 1, records) + part * batch;
    token.storage.resize(batch);
    token.live = {token.storage.data(), std::min(batch, records - part * batch)};
  };
  const auto generate = stage<Numbers>(filter_mode::parallel, [](Numbers& token) {
    std::iota(token.live.begin(), token.live.end(), token.first);
  });
  const auto filter = stage<Numbers>(filter_mode::parallel, [](Numbers& token) {
    const std::span<u64> values = token.live;
    std::size_t kept = 0;
    for (const u64 x : values) {
      values[kept] = x;
      kept += chain_keeps(x);
    }
    token.total = sum(values.first(kept));
  });
  const auto add = tbb::make_filter<Numbers*, void>(filter_mode::serial_in_order,
                                                    [&](Numbers* token) { total += token->total; });
  Report report = run_pipeline<Numbers>(args, (records + batch - 1) / batch, load,
                                        generate & maps<0, 1, 2, 3, 4, 5, 6, 7>() & filter & add);
  report.checksum = total;
  print(report);
}

struct alignas(128) Text {
  std::span<const std::string_view> lines;
  std::vector<std::vector<std::string_view>> shards;
};

/// Splitting runs in parallel, and then each shard of the table is a serial stage.
void wordcount(const Args& args) {
  const u64 workers = args.number("workers");
  const std::string text = generate_all_text(args);
  const std::vector<std::string_view> lines = split_lines(text);
  const u64 batch = args.number("batch") / words_per_line;
  const auto load = [&](Text& token, u64, u64 part) {
    token.lines = {&lines[part * batch], std::min(batch, lines.size() - part * batch)};
  };
  auto stages = stage<Text>(filter_mode::parallel, [workers](Text& token) {
    token.shards.resize(workers);
    const bool by_mask = std::has_single_bit(workers);
    for (const std::string_view line : token.lines) {
      millrace::split_words(line, [&](std::string_view word) {
        const u64 route = hash(word);
        token.shards[by_mask ? route & (workers - 1) : route % workers].push_back(word);
      });
    }
  });
  std::vector<WordCounts> counts(workers);
  for (u64 shard = 0; shard < workers; ++shard) {
    stages = stages & stage<Text>(filter_mode::serial_out_of_order, [&counts, shard](Text& token) {
               for (const std::string_view word : token.shards[shard]) counts[shard].add(word);
               counts[shard].settle();
               token.shards[shard].clear();
             });
  }
  const auto done = tbb::make_filter<Text*, void>(filter_mode::serial_in_order, [](Text*) {});
  Report report = run_pipeline<Text>(args, (lines.size() + batch - 1) / batch, load, stages & done);
  for (const WordCounts& shard : counts) report.checksum += shard.checksum();
  print(report);
}

const Workload workloads[] = {{"chain", chain}, {"wordcount", wordcount}};

}  // namespace bench::one_tbb
