#include "support/groups.hpp"

#include <ranges>

namespace backpressure_test {
using namespace support;
using namespace std::chrono_literals;

constexpr std::size_t kSmallest = 64 << 10;

mr::Config with_budget(mr::Config config, std::size_t bytes) {
  config.memory_bytes = bytes;
  return config;
}

std::size_t pool_bytes(mr::Worker& worker) {
  const auto& stats = worker.fabric().pool().stats();
  return stats.used_bytes + stats.spare_bytes;
}

void send_zeros(mr::Input<U64>& input, std::size_t bytes) {
  const std::vector<U64> run(8192);
  for (std::size_t sent = 0; sent < bytes; sent += run.size() * sizeof(U64)) {
    input.send_all(run);
  }
}

/// Takes one batch for each tick of a timer, and notes the most memory that its worker held.
void sink_slowly(const mr::Stream<U64>& stream, U64& count, std::size_t& most) {
  stream.sink("Slow", [&, &worker = stream.scope().worker(),
                       due = mr::Clock::time_point()](auto& in) mutable {
    most = std::max(most, pool_bytes(worker));
    if (mr::Clock::now() >= due) {
      if (const auto batch = in.next()) {
        count += batch->size();
        due = mr::Clock::now() + 100us;
        in.activator().activate_at(due);
      }
    }
  });
}

TEST_CASE("a fast source stays within the budget when all keys go to one slow sink") {
  constexpr std::size_t kBudget = 1 << 20;
  constexpr std::size_t kInput = 16 << 20;
  const mr::Config config = with_budget(each_group(), kBudget);
  const auto results = mr::execute(config, [](mr::Worker& worker) {
    std::pair<U64, std::size_t> result;
    mr::Input<U64> input;
    auto flow = worker.dataflow("skew", [&](mr::Scope<>& scope) {
      sink_slowly(scope.from(input).exchange(kItself), result.first, result.second);
    });
    send_zeros(input, kInput);
    result.second = std::max(result.second, pool_bytes(worker));
    flow.wait();
    return result;
  });
  CHECK(results[0].first == kInput / 8 * config.workers);
  for (const auto& [count, most] : results) {
    CHECK(most <= kBudget * 5 / 4);
  }
}

TEST_CASE("a lazy range is paused while its sink is behind") {
  constexpr U64 kItems = 2'000'000;
  const auto results =
      mr::execute(with_budget(group(2, GENERATE(1, 2)), 1 << 20), [](mr::Worker& worker) {
        std::pair<U64, std::size_t> result;
        mr::Input<U64> input;
        auto flow = worker.dataflow("amplify", [&](mr::Scope<>& scope) {
          sink_slowly(scope.from(input)
                          .flat_map([](U64 n) { return std::views::iota(U64{0}, n); })
                          .gather(1),
                      result.first, result.second);
        });
        input.send(worker.index() == 0 ? kItems : 0);
        flow.wait();
        return result;
      });
  CHECK(results[1].first == kItems);
  CHECK(results[0].second <= (1 << 20) * 5 / 4);
}

TEST_CASE("try_send refuses instead of waiting and loses nothing") {
  const auto counts = mr::execute(with_budget(group(1), kSmallest), [](mr::Worker& worker) {
    bool reading = false;
    U64 sent = 0;
    U64 seen = 0;
    mr::Activator sink;
    mr::Input<U64> input;
    mr::Feeder<U64> feeder;
    auto flow = worker.dataflow("stuck", [&](mr::Scope<>& scope) {
      scope.from(input).concat(scope.from(feeder)).sink("Waits", [&](auto& in) {
        sink = in.activator();
        sink.activate_after(1h);
        while (const auto batch = reading ? in.next() : std::nullopt) {
          seen += batch->size();
        }
      });
    });
    for (; input.try_send(1); ++sent) {
    }
    for (; feeder.try_send(1); ++sent) {
    }
    feeder.close();
    reading = true;
    sink.activate();
    flow.wait();
    return std::pair(sent, seen);
  });
  CHECK(counts[0].first == counts[0].second);
  CHECK(counts[0].first * 8 < 16 * mr::kBufferBytes);
}

TEST_CASE("a diamond whose join ignores one side until the other ends cannot deadlock") {
  constexpr std::size_t kInput = 1 << 20;
  const mr::Config config = with_budget(each_group(), kSmallest);
  const auto counts = mr::execute(config, [](mr::Worker& worker) {
    U64 seen = 0;
    mr::Input<U64> input;
    auto flow = worker.dataflow("diamond", [&](mr::Scope<>& scope) {
      const auto top = scope.from(input).map([n = U64{0}](U64) mutable { return n++; });
      auto keep_all = [kept = mr::Notifications<U64, std::vector<mr::Batch<U64>>>()](
                          auto& in, auto& out) mutable {
        for (auto& batch : in) {
          kept.request(out.retain(batch)).push_back(batch);
        }
        kept.for_each_complete(in, [&](auto& capability, auto& batches) {
          for (auto& batch : batches) {
            out.at(capability).give_batch(batch);
          }
        });
      };
      const auto join = [](auto& first, auto& second, auto& out) {
        for (auto& batch : first) {
          out.at(batch).give_batch(batch);
        }
        while (auto batch = first.frontier().empty() ? second.next() : std::nullopt) {
          out.at(*batch).give_batch(*batch);
        }
      };
      top.exchange(kItself)
          .unary<U64>("Keep", std::move(keep_all))
          .binary<U64>(top.exchange_by(kItself), "Join", join)
          .exchange([](U64 n) { return n / 3; })
          .inspect_batch([&](U64, auto records) { seen += records.size(); });
    });
    send_zeros(input, kInput);
    flow.wait();
    return seen;
  });
  CHECK(sum(counts) == 2 * kInput / 8 * config.workers);
}

TEST_CASE("a loop that amplifies finishes at the smallest budget") {
  const mr::Config config = with_budget(each_group(), kSmallest);
  const auto counts = mr::execute(config, [](mr::Worker& worker) {
    U64 seen = 0;
    mr::Input<U64> input;
    auto flow = worker.dataflow("doubling", [&](mr::Scope<>& scope) {
      const auto back = scope.feedback<U64>(1);
      back.connect(scope.from(input)
                       .concat(back.stream())
                       .exchange(kItself)
                       .flat_map<U64>([&](U64 depth, auto& out) {
                         ++seen;
                         for (int copy = 0; copy < 2 && depth < 3; ++copy) {
                           out.give(depth + 1);
                         }
                       }));
    });
    send_zeros(input, 256 << 10);
    flow.wait();
    return seen;
  });
  CHECK(sum(counts) == 15 * (32 << 10) * config.workers);
}

TEST_CASE("a map that makes large records pauses in the middle of a batch") {
  constexpr U64 kRecords = 200;
  constexpr std::size_t kBytes = 300'000;
  const bool emits = GENERATE(false, true);
  const auto results =
      mr::execute(with_budget(each_group_of_several(), 1 << 20), [=](mr::Worker& worker) {
        std::pair<U64, std::size_t> result;
        const auto make = [&](U64 n) {
          result.second = std::max(result.second, pool_bytes(worker));
          return std::string(kBytes, static_cast<char>(n));
        };
        auto flow = worker.dataflow("large", [&](mr::Scope<>& scope) {
          const auto numbers = scope.range(U64{0}, kRecords);
          (emits ? numbers.flat_map<std::string>([=](U64 n, auto& out) { out.give(make(n)); })
                 : mr::Stream<std::string>(numbers.map(make)))
              .exchange([](std::string_view text) { return static_cast<U64>(text[0]); })
              .inspect([&](std::string_view text) { result.first += text.size(); });
        });
        flow.wait();
        return result;
      });
  U64 bytes = 0;
  for (const auto& [own, most] : results) {
    bytes += own;
    CHECK(most <= 4 << 20);
  }
  CHECK(bytes == kRecords * kBytes);
}

TEST_CASE("a flat_map that has paused at a loop's entry goes on when the loop has room") {
  const auto counts = mr::execute(with_budget(each_group(), kSmallest), [](mr::Worker& worker) {
    U64 seen = 0;
    mr::Input<U64> input;
    auto flow = worker.dataflow("halving", [&](mr::Scope<>& scope) {
      const auto back = scope.feedback<U64>(1);
      back.connect(scope.from(input)
                       .flat_map<U64>([](U64 n, auto& out) {
                         for (int copy = 0; copy < 1000; ++copy) {
                           out.give(n);
                         }
                       })
                       .concat(back.stream())
                       .inspect([&](U64) { ++seen; })
                       .filter([](U64 n) { return n > 1; })
                       .map([](U64 n) { return n / 2; }));
    });
    for (int i = 0; i < 100; ++i) {
      input.send(8);
    }
    flow.wait();
    return seen;
  });
  CHECK(sum(counts) == 400'000 * counts.size());
}

TEST_CASE("a flat_map that has paused is explained as backpressure") {
  const auto holds = mr::execute(with_budget(group(1), kSmallest), [](mr::Worker& worker) {
    bool reading = false;
    mr::Activator sink;
    mr::Probe<> probe;
    auto flow = worker.dataflow("paused", [&](mr::Scope<>& scope) {
      scope.range(U64{0}, U64{100})
          .flat_map<std::string>([](U64, auto& out) { out.give(std::string(100'000, 'x')); })
          .probe(probe)
          .sink("Idle", [&](auto& in) {
            sink = in.activator();
            sink.activate_after(1h);
            while (reading && in.next()) {
            }
          });
    });
    const auto found = worker.explain(probe).holds;
    reading = true;
    sink.activate();
    flow.wait();
    return found;
  })[0];
  CHECK(std::ranges::count(holds, mr::Hold::Kind::backpressure, &mr::Hold::kind) >= 1);
  CHECK(std::ranges::count(holds, mr::Hold::Kind::capability, &mr::Hold::kind) == 0);
}

TEST_CASE("a loop that doubles its records in each round keeps a few batches of each") {
  constexpr U64 kWidest = 1 << 21;  // 16 MiB in the last round.
  const std::size_t workers = GENERATE(1, 2, 3);
  const auto results = mr::execute(with_budget(group(workers), kSmallest), [](mr::Worker& worker) {
    std::pair<U64, std::size_t> result;
    auto flow = worker.dataflow("tree", [&](mr::Scope<>& scope) {
      scope.range(U64{1}, U64{2}).iterate([&](const auto& nodes) {
        return nodes.exchange_by(kItself)
            .inspect_batch([&](const auto&, const auto& all) {
              result.first += all.size();
              result.second = std::max(result.second, worker.fabric().pool().stats().used_bytes);
            })
            .template flat_map<U64>([](U64 node, auto& out) {
              for (U64 child = 2 * node; node < kWidest && child < 2 * node + 2; ++child) {
                out.give(child);
              }
            });
      });
    });
    flow.wait();
    return result;
  });
  U64 nodes = 0;
  for (const auto& [own, most] : results) {
    nodes += own;
    CHECK(most <= 4 << 20);
  }
  CHECK(nodes == 2 * kWidest - 1);
}

TEST_CASE("a budget out of range is refused") {
  CHECK_THROWS_WITH(mr::execute(with_budget(group(1), 1000), [](mr::Worker&) {}),
                    says("from 64 KiB"));
}

}  // namespace backpressure_test
