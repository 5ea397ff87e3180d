#include "samples.hpp"
#include "support/groups.hpp"

#include <sys/resource.h>
#include <map>

namespace replay_test {
using namespace samples;
using namespace support;

constexpr U64 kEpochs = 8;

/// What each worker sends: the numbers below this.
U64 records_in(U64 epoch) { return epoch == 3 ? 0 : 1000 * epoch; }

template <class Target>
void capture_numbers(mr::Worker& worker, Target& target) {
  mr::Input<U64> input;
  mr::Probe<> probe;
  auto flow = worker.dataflow("capture", [&](mr::Scope<>& scope) {
    scope.from(input).exchange(kItself).probe(probe).capture(target);
  });
  for (U64 epoch = 0; epoch < kEpochs; ++epoch) {
    for (U64 n = 0; n < records_in(epoch); ++n) {
      input.send(n);
    }
    input.advance_to(epoch + 1);
    worker.run_until(probe, epoch + 1);
    worker.step();  // So that the capture sees the frontier.
  }
}

void capture_numbers_to(const std::string& folder, const mr::Config& config) {
  mr::execute(config, [&](mr::Worker& worker) { capture_numbers(worker, folder); });
}

struct Totals {
  std::map<U64, U64> complete;  // The count of each time, when it was said to be complete.
  std::string error;
};

/// Counts the records of each time on the last worker, in an operator that has no output.
template <class Source>
Totals count_replayed(const mr::Config& config, const Source& source) {
  const auto results = mr::execute(config, [&](mr::Worker& worker) {
    Totals totals;
    mr::Notifications<U64, U64> counts;
    totals.error = error_of([&] {
      auto flow = worker.dataflow("replay", [&](mr::Scope<>& scope) {
        scope.replay<U64>(source)
            .exchange([last = scope.peers() - 1](U64) { return last; })
            .sink("Count", [&](auto& input) {
              for (const auto& batch : input) {
                expect(!totals.complete.contains(batch.time()));
                counts.request(batch.time()) += batch.size();
              }
              counts.for_each_complete(
                  input, [&](auto& time, U64 count) { totals.complete[time.time()] = count; });
            });
      });
    });
    return totals;
  });
  return results.back();
}

std::map<U64, U64> totals_before(U64 end, U64 workers) {
  std::map<U64, U64> totals;
  for (U64 epoch = 0; epoch < end; ++epoch) {
    if (records_in(epoch) != 0) {
      totals[epoch] = workers * records_in(epoch);
    }
  }
  return totals;
}

/// The offset after the first frontier that has reached `epoch`, and that frontier.
std::pair<std::size_t, U64> after_frontier(const std::string& bytes, U64 epoch) {
  for (std::size_t at = mr::detail::kPreambleBytes;;) {
    const auto head = mr::detail::load<mr::detail::EntryHead>(&bytes.at(at));
    at += sizeof(head) + head.body_bytes;
    if (head.kind == mr::detail::EntryKind::frontier && head.count == 1) {
      if (const auto time = mr::detail::load<U64>(&bytes[at - 8]); time >= epoch) {
        return {at, time};
      }
    }
  }
}

TEST_CASE("a capture by three workers gives the same totals on one and two and five") {
  const std::size_t processes = GENERATE(1, 3);
  const TemporaryFolder folder;
  capture_numbers_to(folder.path + "/numbers", group(3, processes));
  const std::vector<mr::Capture> parts = mr::execute(group(3, processes), [](mr::Worker& worker) {
    mr::Capture part;
    capture_numbers(worker, part);
    return part;
  });
  for (const std::size_t workers : {1, 2, 5}) {
    CAPTURE(processes, workers);
    const mr::Config config = group(workers, std::min(workers, processes));
    for (const Totals& totals :
         {count_replayed(config, folder.path + "/numbers"), count_replayed(config, parts)}) {
      CHECK(totals.error.empty());
      CHECK(totals.complete == totals_before(kEpochs, 3));
    }
  }
}

TEST_CASE("a truncated or damaged part completes every intact time and then fails") {
  const mr::Config config = each_group();
  const TemporaryFolder folder;
  capture_numbers_to(folder.path, group(3));
  const std::string path = folder.path + "/part-1.mrc";
  const std::string good = read_file(path);
  const auto [offset, intact] = after_frontier(good, 5);
  std::string changed = good;
  changed[offset + 2] ^= 1;
  for (const std::string& bad : {good.substr(0, offset), good.substr(0, offset + 5), changed}) {
    write_file(path, bad);
    const Totals totals = count_replayed(config, folder.path);
    CHECK(totals.complete == totals_before(intact, 3));
    CHECK_THAT(totals.error,
               says("part-1.mrc is truncated or damaged at offset " + std::to_string(offset)));
  }
}

TEST_CASE("damage is reported after loops finish the intact times and also if they never can") {
  const bool holds_first_time = GENERATE(false, true);
  const TemporaryFolder folder;
  capture_numbers_to(folder.path, group(1));
  const std::string path = folder.path + "/part-0.mrc";
  const auto cut = after_frontier(read_file(path), 2);
  std::filesystem::resize_file(path, cut.first);
  const auto results = mr::execute(group(2), [&](mr::Worker& worker) {
    U64 turns = 0;
    mr::Input<U64> idle;
    mr::Probe<> probe;
    const std::string error = error_of([&] {
      auto flow = worker.dataflow("replay", [&](mr::Scope<>& scope) {
        const auto numbers = scope.replay<U64>(folder.path).probe(probe);
        scope.nested("Countdown", [&](auto& loop) {
          const auto again = loop.template feedback<U64>({0, 1});
          again.connect(loop.enter(numbers.filter([](U64 n) { return n == 50; }))
                            .concat(again.stream())
                            .exchange(kItself)
                            .filter([](U64 n) { return n != 0; })
                            .map([&](U64 n) { return ++turns, n - 1; }));
        });
        if (holds_first_time) {
          scope.from(idle);
        }
      });
      // Polling is never taken for a stall, so only the frontiers can end it.
      while (!holds_first_time && !flow.cancelled()) {
        worker.step();
      }
      worker.run_until(probe);
    });
    expect(!probe.complete(cut.second));
    return std::pair(turns, error);
  });
  CHECK(results[0].first + results[1].first == 50 * totals_before(cut.second, 1).size());
  CHECK_THAT(results[0].second, says("damaged at offset " + std::to_string(cut.first)));
  CHECK_THAT(results[1].second, says("damaged at offset " + std::to_string(cut.first)));
}

TEST_CASE("partially ordered times are replayed with their frontiers") {
  using Time = mr::Product<U64, std::uint32_t>;
  const std::string big(3 * mr::kBufferBytes, 'x');
  const std::vector<mr::Capture> parts = mr::execute(group(1), [&](mr::Worker& worker) {
    mr::Capture part;
    mr::Input<std::string, Time> left;
    mr::Input<std::string, Time> right;
    auto flow = worker.dataflow<Time>(
        "capture", [&](auto& scope) { scope.from(left).concat(scope.from(right)).capture(part); });
    left.send(big);
    left.advance_to({2, 0});
    right.advance_to({0, 2});
    right.send("late");
    for (int i = 0; i < 10; ++i) {
      worker.step();
    }
    flow.cancel();
    return part;
  });

  // A cancelled capture has no end, so the replay stops at the last frontier.
  std::vector<std::pair<Time, std::string>> seen;
  mr::execute(group(1), [&](mr::Worker& worker) {
    mr::Probe<Time> probe;
    auto flow = worker.dataflow<Time>("replay", [&](auto& scope) {
      scope.template replay<std::string>(parts).probe(probe).sink("Keep", [&](auto& input) {
        for (const auto& batch : input) {
          seen.emplace_back(batch.time(), batch[0]);
        }
      });
    });
    expect(error_of([&] { flow.wait(); }).find("truncated") != std::string::npos);
    expect(probe.complete({1, 1}) && !probe.complete({2, 0}) && !probe.complete({0, 2}));
  });
  std::ranges::sort(seen);
  CHECK((seen == decltype(seen){{{0, 0}, big}, {{0, 2}, "late"}}));
}

TEST_CASE("a replay reads no faster than its records are taken") {
  constexpr U64 kRecords = 200 * mr::kBufferBytes / sizeof(U64);
  const auto leads = mr::execute(group(1), [](mr::Worker& worker) {
    std::vector<mr::Capture> parts(1);
    {
      mr::Input<U64> input;
      auto flow =
          worker.dataflow("capture", [&](auto& scope) { scope.from(input).capture(parts[0]); });
      for (U64 n = 0; n < kRecords; ++n) {
        input.send(n);
      }
    }
    U64 read = 0;
    U64 taken = 0;
    U64 lead = 0;
    auto flow = worker.dataflow("replay", [&](mr::Scope<>& scope) {
      scope.replay<U64>(parts).inspect([&](U64) { ++read; }).sink("Slow", [&](auto& input) {
        lead = std::max(lead, read - taken);
        if (const auto batch = input.next()) {
          taken += batch->size();
        }
      });
    });
    flow.wait();
    expect(taken == kRecords);
    return lead;
  });
  CHECK(leads[0] <= kRecords / 10);
}

TEST_CASE("a capture that is incomplete or of other types is refused") {
  const TemporaryFolder folder;
  capture_numbers_to(folder.path, group(2));
  CHECK_THROWS_WITH(capture_numbers_to(folder.path, group(2)), says("never overwrites"));
  CHECK_THAT(count_replayed(group(1), folder.path + "/part-0.mrc").error, says("is part 0 of 2"));
  CHECK_THAT(count_replayed(group(1), std::string(CAPTURE_DATA "/version-1.mrc")).error,
             says("}, not u64"));
  CHECK_THROWS_WITH(mr::detail::open_capture(folder.path)[0].expect_times(
                        mr::detail::time_format<std::int64_t>()),
                    says("has times of u64, not i64"));

  const std::vector<mr::Capture> twice(2, {read_file(folder.path + "/part-0.mrc")});
  CHECK_THAT(count_replayed(group(1), twice).error, says("where part 1 of 2 was expected"));
  std::filesystem::remove(folder.path + "/part-1.mrc");
  const Totals totals = count_replayed(group(2), folder.path);
  CHECK(totals.complete.empty());
  CHECK_THAT(totals.error, says("part-1.mrc: No such file"));
}

TEST_CASE("a failed write fails the capture and leaves a file that reads as truncated") {
  const TemporaryFolder folder;
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{60'000, before.rlim_max};
  ::setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of([&] { capture_numbers_to(folder.path, group(1)); });
  ::setrlimit(RLIMIT_FSIZE, &before);
  CHECK_THAT(error, says("cannot write the capture") && says("File too large"));

  const Totals totals = count_replayed(group(1), folder.path);
  CHECK(totals.complete == totals_before(5, 1));
  CHECK_THAT(totals.error, says("ends after 60000 bytes"));
}

TEST_CASE("the manual's example replays what it captured") {
  const TemporaryFolder temporary;
  const std::string folder = temporary.path + "/words";

  mr::execute(group(3), [&](mr::Worker& worker) {
    mr::Input<std::string> words;
    auto flow = worker.dataflow("record", [&](mr::Scope<>& scope) {
      scope.from(words).capture(folder);  // Writes part-0.mrc, part-1.mrc and part-2.mrc.
    });
    words.send("flat");
  });

  const auto letters = mr::execute(group(2), [&](mr::Worker& worker) {
    std::size_t count = 0;
    auto flow = worker.dataflow("replay", [&](mr::Scope<>& scope) {
      scope.replay<std::string>(folder).inspect([&](auto word) { count += word.size(); });
    });
    flow.wait();
    return count;
  });

  CHECK(sum(letters) == 12);
}

TEST_CASE("a list of items that are aligned beyond a cache line is replayed and aligned") {
  const mr::Config config = each_group();
  struct alignas(128) Item {
    U64 value;
  };
  using Row = std::pair<std::string, std::vector<Item>>;
  const U64 rows = GENERATE(1, 2, 3000);
  const TemporaryFolder folder;
  mr::execute(config, [&](mr::Worker& worker) {
    auto flow = worker.dataflow("write", [&](mr::Scope<>& scope) {
      scope.range(0, rows)
          .map([](U64 n) { return Row{std::string(n % 70, 'x'), {Item{n + 1}}}; })
          .capture(folder.path);
    });
  });
  CHECK(sum(mr::collect(config, [&](mr::Scope<>& scope) {
          return scope.replay<Row>(folder.path).gather().map([](const auto& row) {
            expect(reinterpret_cast<std::uintptr_t>(row.second.data()) % 128 == 0);
            return row.second[0].value;
          });
        })) == rows * (rows + 1) / 2);
}

}  // namespace replay_test
