// What must hold however many workers there are, and however unequal.
#include <millrace/simulate.hpp>

#include "support/groups.hpp"

#include <atomic>
#include <ranges>
#include <thread>

namespace many_workers_test {
/// Equal times need not be equal bytes.
struct Noted {
  std::uint32_t time;
  std::uint32_t note;
  bool operator==(const Noted& other) const { return time == other.time; }
  auto operator<=>(const Noted& other) const { return time <=> other.time; }
};
}  // namespace many_workers_test

template <>
struct millrace::TimestampTraits<many_workers_test::Noted> {
  using Time = many_workers_test::Noted;
  using Summary = std::uint32_t;
  static Time minimum() { return {}; }
  static bool less_equal(Time a, Time b) { return a <= b; }
  static std::optional<Time> results_in(Summary path, Time time) {
    return Time{time.time + path, 0};
  }
};

namespace many_workers_test {
using namespace support;
using namespace std::chrono_literals;

struct Walker {
  U64 key;
  U64 left;
};

/// Returns the records and the batches that came out of the exchange.
std::pair<U64, U64> walk(mr::Worker& worker, U64 records, U64 rounds) {
  std::pair<U64, U64> seen;
  auto flow = worker.dataflow("walk", [&](mr::Scope<>& scope) {
    scope.range(U64{0}, records)
        .map([=](U64 n) { return Walker{n, rounds}; })
        .iterate([&](const auto& walkers) {
          return walkers.exchange_by([](Walker own) { return own.key; })
              .inspect_batch(
                  [&](const auto&, const auto& all) { seen.first += all.size(), ++seen.second; })
              .filter([](Walker own) { return own.left > 1; })
              .map([](Walker own) { return Walker{mr::hash(own.key + 1), own.left - 1}; });
        });
  });
  flow.wait();
  return seen;
}

/// The first seeds with which the simulator leaves the runtime's thresholds as they are.
std::vector<U64> untuned_seeds(std::size_t count) {
  std::vector<U64> seeds;
  for (U64 seed = 0; seeds.size() < count; ++seed) {
    const auto untuned = [](mr::Fabric& fabric) {
      return fabric.shortcuts().tuning.bulky_records == mr::detail::Tuning().bulky_records;
    };
    if (mr::simulate({.seed = seed, .workers = 1}, untuned)[0]) {
      seeds.push_back(seed);
    }
  }
  return seeds;
}

TEST_CASE("batches stay large round a loop with an exchange") {
  constexpr U64 kRounds = kSanitized ? 8 : 20;
  const std::size_t workers = GENERATE(2, 3, 8);
  for (const U64 seed : untuned_seeds(kSanitized ? 1 : 4)) {
    CAPTURE(workers, seed);
    const U64 walkers = 600 * workers * workers;
    U64 records = 0;
    U64 batches = 0;
    for (const auto& seen :
         mr::simulate({.seed = seed, .workers = workers},
                      [&](mr::Worker& worker) { return walk(worker, walkers, kRounds); })) {
      records += seen.first;
      batches += seen.second;
    }
    CHECK(records == walkers * kRounds);
    CHECK(records / batches >= 400);
  }
}

TEST_CASE("small batches of one time that wait are read as one and in order") {
  const auto batches = mr::execute(group(1), [](mr::Worker& worker) {
    std::vector<std::string> got;
    const auto drip = [&worker](auto& capability, auto& output) {
      mr::BatchBuilder<std::string> builder(worker.fabric().pool());
      for (const std::string_view letter : {"a", "b", "c", "d", "e"}) {
        capability.downgrade(letter < "d" ? 0 : 1);
        builder.give(letter);
        output.at(capability).give_batch(*builder.finish());
      }
      capability.drop();
    };
    auto flow = worker.dataflow("merge", [&](mr::Scope<>& scope) {
      scope.source<std::string>("Drip", drip).sink("Read", [&](auto& input) {
        for (const auto& batch : input) {
          got.push_back(std::to_string(batch.time()));
          for (const std::string_view letter : batch) {
            got.back() += letter;
          }
        }
      });
    });
    flow.wait();
    return got;
  });
  CHECK(batches[0] == std::vector<std::string>{"0abc", "1de"});
}

void check_order_per_sender(const mr::Config& config, auto make, auto number_of) {
  constexpr U64 kEach = kSanitized ? 3'000 : 40'000;
  const auto counts = mr::execute(config, [&](mr::Worker& worker) {
    std::vector<U64> next(worker.peers());
    U64 count = 0;
    const auto route = [=](const auto& record) {
      return number_of(record) % kEach % 5 == 0 ? 3 : mr::hash(number_of(record));
    };
    auto flow = worker.dataflow("order", [&](mr::Scope<>& scope) {
      scope.range(U64{0}, kEach * worker.peers())
          .map(make)
          .exchange(route)
          .inspect([&, route](const auto& record) {
            const U64 number = number_of(record);
            expect(route(record) % worker.peers() == worker.index());
            expect(std::exchange(next[number / kEach], number + 1) <= number);
            ++count;
          });
    });
    flow.wait();
    return count;
  });
  CHECK(sum(counts) == kEach * config.workers);
}

TEST_CASE("a large group's exchange routes by remainder and keeps each sender's order") {
  const auto [workers, processes] =
      GENERATE(table<std::size_t, std::size_t>({{12, 3}, {19, 1}, {34, 2}}));
  mr::Config config = group(workers, processes);
  config.memory_bytes = GENERATE(64 << 10, 64 << 20);
  check_order_per_sender(config, kItself, kItself);
  check_order_per_sender(
      config, [](U64 n) { return std::to_string(n); },
      [](std::string_view text) { return U64{std::stoull(std::string(text))}; });
  if (processes == 1) {
    check_order_per_sender(
        config, [](U64 n) { return std::make_unique<U64>(n); },
        [](const std::unique_ptr<U64>& n) { return *n; });
  }
}

TEST_CASE("a large group's exchange moves objects when its run fills in the middle of a step") {
  constexpr U64 kObjects = 100'000;
  using Object = std::unique_ptr<U64>;
  const auto totals = mr::execute(group(17), [](mr::Worker& worker) {
    U64 total = 0;
    auto flow = worker.dataflow("objects", [&](mr::Scope<>& scope) {
      scope.range(U64{0}, U64{1})
          .flat_map<Object>([](U64, auto& out) {
            for (U64 n = 0; n < kObjects; ++n) {
              out.give(std::make_unique<U64>(n));
            }
          })
          .exchange([](const Object& n) { return *n; })
          .inspect([&](const Object& n) { total += *n; });
    });
    flow.wait();
    return total;
  });
  CHECK(sum(totals) == kObjects * (kObjects - 1) / 2);
}

TEST_CASE("a large group tells times apart by their own equality") {
  const auto counts = mr::execute(group(10), [](mr::Worker& worker) {
    U64 seen = 0;
    mr::Input<U64, Noted> input;
    mr::Probe<Noted> probe;
    auto flow = worker.dataflow<Noted>("noted", [&](mr::Scope<Noted>& scope) {
      scope.from(input)
          .exchange(kItself)
          .unary<U64>("Renote",
                      [kept = mr::Capability<Noted>()](auto& in, auto& out) mutable {
                        for (auto& batch : in) {
                          kept = out.retain(batch, Noted{batch.time().time, 1});
                          out.at(kept).give_batch(batch);
                        }
                        if (kept && in.complete(kept.time())) {
                          kept.downgrade({kept.time().time, 2});
                          kept.drop();
                        }
                      })
          .inspect([&](U64) { ++seen; })
          .probe(probe);
    });
    for (std::uint32_t time = 1; time <= 5; ++time) {
      input.send(time + worker.index());
      input.advance_to({time, time});
      worker.run_until(probe, Noted{time, 0});
    }
    flow.wait();
    return seen;
  });
  CHECK(sum(counts) == 50);
}

TEST_CASE("a worker that is blocked holds up neither records nor progress between others") {
  constexpr U64 kEpochs = kSanitized ? 100 : 1500;  // Far more messages than its rings hold.
  const std::size_t workers = GENERATE(3, 10, 20);
  std::atomic<std::size_t> finished = 0;
  const auto counts = mr::execute(group(workers), [&](mr::Worker& worker) {
    U64 seen = 0;
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("others", [&](mr::Scope<>& scope) {
      scope.from(input)
          .exchange([=](U64 n) { return 1 + n % (workers - 1); })
          .inspect([&](U64) { ++seen; })
          .probe(probe);
    });
    if (worker.index() == 0 || worker.index() > 2) {
      input.close();
      worker.step();
    }
    while (worker.index() == 0 && finished != 2) {
      std::this_thread::sleep_for(1ms);
    }
    if (worker.index() == 1 || worker.index() == 2) {
      for (U64 epoch = 1; epoch <= kEpochs; ++epoch) {
        for (U64 n = 0; n < (epoch % 10 == 0 ? 2000 : 1); ++n) {
          input.send(n + epoch);
        }
        input.advance_to(epoch);
        worker.run_until(probe, epoch);
      }
      ++finished;
    }
    flow.wait();
    return seen;
  });
  CHECK(sum(counts) == 2 * kEpochs / 10 * 2009);
}

TEST_CASE("balance gives a slow worker's share to the others") {
  constexpr U64 kRecords = 4096 * 1000;
  const std::size_t workers = GENERATE(2, 4);
  const std::size_t slow = GENERATE(0, 1);
  const bool one_source = GENERATE(false, true);
  const auto counts =
      mr::simulate({.seed = untuned_seeds(1)[0], .workers = workers}, [&](mr::Worker& worker) {
        U64 seen = 0;
        auto flow = worker.dataflow("uneven", [&](mr::Scope<>& scope) {
          const U64 own = !one_source ? kRecords / workers : worker.index() == 0 ? kRecords : 0;
          const auto cost = worker.index() == slow ? 100ms : 10ms;
          scope.from_range(std::views::iota(U64{0}, own))
              .balance()
              .sink("Work", [&, cost, free = worker.fabric().now()](auto& in) mutable {
                if (worker.fabric().now() < free) {
                  return;
                }
                if (const auto batch = in.next()) {
                  seen += batch->size();
                  in.activator().activate_at(free = worker.fabric().now() + cost);
                }
              });
        });
        flow.wait();
        return seen;
      });
  CAPTURE(counts, slow, one_source);
  CHECK(sum(counts) == kRecords);
  CHECK(counts[slow] < 2 * kRecords / (1 + 10 * (workers - 1)));
}

TEST_CASE("balance loses no record on any group") {
  const auto sums = mr::execute(each_group(), [](mr::Worker& worker) {
    U64 total = 0;
    auto flow = worker.dataflow("balance", [&](mr::Scope<>& scope) {
      scope.range(U64{0}, U64{100'000}).balance().inspect([&](U64 n) { total += n; });
    });
    flow.wait();
    return total;
  });
  CHECK(sum(sums) == U64{100'000} * 99'999 / 2);
}

}  // namespace many_workers_test
