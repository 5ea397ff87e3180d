// The parts that operators are made of, used as a program would.
#include "support/groups.hpp"

#include <unistd.h>
#include <thread>

namespace operators_test {
using namespace support;

mr::Config any_size() { return GENERATE(group(1), group(2), group(3), group(3, 3), group(64)); }

mr::Stream<U64> repeated(const mr::Stream<U64>& numbers, U64 times) {
  return mr::kit::inlined<U64>(numbers, "Repeat", [times](mr::Epoch, auto records, auto& out) {
    std::size_t taken = 0;
    do {
      for (U64 copy = 0; copy < times; ++copy) {
        out.give(records[taken]);
      }
    } while (++taken < records.size() && !out.throttled());
    return taken;
  });
}

TEST_CASE("apply chains an operator of the program's with its arguments") {
  const auto got = mr::collect(any_size(), [](mr::Scope<>& scope) {
    const auto doubled = [](const auto& in) { return in.map([](U64 n) { return 2 * n; }); };
    return scope.range(0, U64{100}).apply(repeated, 3).apply(doubled);
  });
  CHECK(got.size() == 300);
  CHECK(sum(got) == 6 * 4950);
}

TEST_CASE("an inlined operator of the program's pauses in a batch and goes on there") {
  mr::Config config = each_group();
  config.memory_bytes = 256 << 10;
  const auto results = mr::execute(config, [](mr::Worker& worker) {
    U64 total = 0;
    std::size_t most_bytes = 0;
    auto flow = worker.dataflow("repeat", [&](mr::Scope<>& scope) {
      scope.range(0, U64{3000}).apply(repeated, 500).sink("Sum", [&](auto& input) {
        most_bytes = std::max(most_bytes, worker.fabric().pool().stats().used_bytes);
        for (auto& batch : input) {
          total = std::accumulate(batch.begin(), batch.end(), total);
        }
      });
    });
    flow.wait();
    expect(most_bytes < 1 << 20);
    return total;
  });
  CHECK(sum(results) == U64{500} * 2999 * 1500);
}

TEST_CASE("an inlined operator gets each batch's time and must take something") {
  const auto run = [](std::size_t taken) {
    return mr::collect(group(1), [=](mr::Scope<>& scope) {
      const auto words =
          scope.from_range(std::vector<std::string>{"a", "bc"}).delay([](mr::Epoch) { return 7; });
      return mr::kit::inlined<U64>(words, "Sizes", [=](mr::Epoch time, auto records, auto& out) {
        out.give(10 * time + records[0].size());
        return taken;
      });
    });
  };
  CHECK(run(1) == std::vector<U64>{71, 72});
  CHECK_THAT(error_of([&] { run(0); }), says("took 0 of 2 records"));
  CHECK_THAT(error_of([&] { run(3); }), says("took 3 of 2 records"));
}

TEST_CASE("an inlined operator that stops while it has credit is given the rest") {
  const auto got = mr::collect(each_group(), [](mr::Scope<>& scope) {
    return mr::kit::inlined<U64>(scope.range(0, U64{5000}), "One",
                                 [](auto, auto records, auto& out) {
                                   out.give(records[0]);
                                   return 1U;
                                 });
  });
  CHECK(sum(got) == 4999 * 2500);
}

TEST_CASE("a table's entries can be visited after an erase and are erased only once") {
  mr::kit::Table<std::pair<std::string, int>, int, mr::kit::Erase::allowed> table;
  table[{"a", 1}] = 1;
  table[{"b", 1}] = 2;
  table[{"c", 1}] = 4;
  table.erase(table.add({"a", 1}).index);
  int left = 0;
  table.for_each([&](std::uint32_t index) { left += table.value(index); });
  CHECK(left == 6);
  CHECK_THAT(error_of([&] { table.erase(0); }), says("no entry 0"));
  CHECK_THAT(error_of([&] { table.erase(3); }), says("no entry 3"));
}

TEST_CASE("a table's new keys start afresh though its memory is used again") {
  mr::kit::Table<std::string, std::vector<int>> lists;
  mr::kit::Table<double, int> numbers;
  for (int round = 0; round < 2; ++round) {
    lists["a key that is longer than sixteen bytes"].push_back(round);
    lists[std::string("b")].push_back(1);
    lists[std::string_view("b")].push_back(2);
    numbers[1] += 1;
    numbers[1.0] += 2;
    CHECK(*lists.find("a key that is longer than sixteen bytes") == std::vector{round});
    CHECK(*lists.find("b") == std::vector{1, 2});
    CHECK(lists.find("c") == nullptr);
    CHECK(lists.key(1) == "b");
    CHECK(std::pair(numbers.size(), numbers.value(0)) == std::pair(std::size_t{1}, 3));
    lists.clear();
    numbers.clear();
  }
}

/// Holds records back until their time is complete.
mr::Stream<U64> by_time(const mr::Stream<U64>& numbers) {
  using Kept = mr::kit::Store<U64>;
  mr::OperatorBuilder builder(numbers.scope(), "ByTime");
  auto& input = builder.input(numbers);
  auto output = builder.output<U64>();
  auto& kept = builder.state<mr::kit::PerTime<mr::Epoch, Kept>>("kept");
  builder.build([&input, &port = output.port, &kept] {
    mr::kit::Pace pace(port);
    const auto send = [&](const mr::Capability<>& capability, Kept& store, std::size_t& done) {
      for (; done < store.size() && !pace.pause(); ++done) {
        port.at(capability).give(store[done]);
      }
      return done == store.size();
    };
    if (kept.for_each_complete(input, send)) {
      for (auto& batch : input) {
        for (const U64 number : batch) {
          kept.at(number % 2 == 0 ? 0 : number % 5000, port, batch).add(number);
        }
      }
    }
  });
  return output.stream;
}

TEST_CASE("state for many open times is sent in order of time and under backpressure") {
  mr::Config config = any_size();
  config.memory_bytes = 64 << 10;
  constexpr U64 kRecords = 300'000;
  const auto sums = mr::execute(config, [](mr::Worker& worker) {
    U64 total = 0;
    mr::Epoch last = 0;
    auto flow = worker.dataflow("order", [&](mr::Scope<>& scope) {
      scope.range(0, kRecords).apply(by_time).sink("Check", [&](auto& input) {
        for (auto& batch : input) {
          expect(std::exchange(last, batch.time()) <= batch.time());
          expect(worker.fabric().pool().stats().used_bytes < 512 << 10);
          for (const U64 number : batch) {
            expect(batch.time() == (number % 2 == 0 ? 0 : number % 5000));
            total += number;
          }
        }
      });
    });
    flow.wait();
    return total;
  });
  CHECK(sum(sums) == kRecords * (kRecords - 1) / 2);
}

struct Longest {
  using State = std::string;
  using Partial = std::string;
  using Result = std::size_t;
  static void add(State& state, bool fresh, std::string_view word) { merge(state, fresh, word); }
  static void merge(State& state, bool fresh, std::string_view word) {
    if (fresh || word.size() > state.size()) {
      state = word;
    }
  }
  static std::string_view partial(const State& state) { return state; }
  static std::size_t result(const State& state) { return state.size(); }
};

struct NegatedCount : mr::kit::PlainFold<long> {
  static void add(long& count, bool fresh, auto /*record*/) { merge(count, fresh, 1); }
  static void merge(long& count, bool fresh, long more) { count = more + (fresh ? 0 : count); }
  static long result(long count) { return -count; }
};

TEST_CASE("a fold of the program's works for each time and running and in windows") {
  const auto rows = merged(mr::execute(any_size(), [](mr::Worker& worker) {
    std::vector<std::string> lines;
    auto flow = worker.dataflow("folds", [&](mr::Scope<>& scope) {
      const auto keyed = scope.range(1, U64{5})
                             .delay([](mr::Epoch, U64 n) { return n / 3; })
                             .map([](U64 n) { return std::string(5 - n, 'x'); })
                             .by_key([](std::string_view) { return 0; });
      const auto note = [&](std::string name) {
        return [&lines, name](mr::Epoch time, auto result) {
          lines.push_back(name + std::to_string(time) + '=' + std::to_string(result.second));
        };
      };
      keyed.aggregate("Longest", Longest{}).inspect(note("each"));
      keyed.running().aggregate("Longest", Longest{}).inspect(note("running"));
      keyed.aggregate("Negated", NegatedCount{}).inspect(note("negated"));
      keyed.tumbling(2)
          .aggregate("Longest", Longest{})
          .map([](auto all) { return std::pair(0, all.value); })
          .inspect(note("window"));
    });
    flow.wait();
    return lines;
  }));
  CHECK(rows == std::vector<std::string>{"each0=4", "each1=2", "negated0=-2", "negated1=-2",
                                         "running0=4", "running1=4", "window1=4"});
}

TEST_CASE("a worker lists the named state of built-in operators and of the program's") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  mr::Input<U64> input;
  mr::Probe<> probe;
  auto flow = worker.dataflow("state", [&](mr::Scope<>& scope) {
    const auto numbers = scope.from(input);
    const auto keyed = numbers.by_key();
    keyed.running().count().probe(probe);
    keyed.running().join(keyed.running(), [](U64 n, U64) { return n; }).probe(probe);
    keyed.sessions(5).count();
    keyed.state_machine<U64, U64>([](auto& key, U64) { key.set_timer(9); });
    mr::OperatorBuilder builder(scope, "Mine");
    builder.build([&in = builder.input(numbers), &all = builder.state<std::vector<U64>>("all", 2)] {
      for (auto& batch : in) {
        all.insert(all.end(), batch.begin(), batch.end());
      }
    });
  });
  for (U64 n = 0; n < 1000; ++n) {
    input.send(n % 100);
  }
  input.advance_to(1);
  worker.run_until(probe, 1);
  while (worker.step()) {
  }
  std::map<std::string, std::size_t> entries;
  for (const mr::kit::StateInfo& state : worker.states()) {
    CHECK(state.dataflow == "state");
    CHECK(state.bytes >= 8 * state.entries);
    if (state.entries != 0) {
      entries[state.operator_name + ": " + state.name] = state.entries;
    }
  }
  CHECK(entries == std::map<std::string, std::size_t>{{"RunningCount: totals", 100},
                                                      {"Join: left", 1000},
                                                      {"Join: right", 1000},
                                                      {"SessionCount: sessions", 100},
                                                      {"StateMachine: keys", 100},
                                                      {"StateMachine: timers", 100},
                                                      {"Mine: all", 1002}});
  flow.wait();
  CHECK(worker.states().empty());
}

namespace mine {

struct Lease {
  std::weak_ptr<int> pool;
  bool* orphaned = nullptr;
  int uses = 0;
  ~Lease() {
    if (orphaned != nullptr && pool.expired()) {
      *orphaned = true;
    }
  }
};
struct Row {
  int key;
};
void reset(Lease&) = delete;
template <class... T>
void share(T&&...) = delete;
template <class T, class... Args>
void append(Args&&...) = delete;

}  // namespace mine

TEST_CASE(
    "a key's state starts afresh and ends before its functions whatever the program names its "
    "own") {
  bool orphaned = false;
  const auto uses = mr::collect(group(1), [&](mr::Scope<>& scope) {
    return scope.range(0, 4)
        .map([](int n) { return mine::Row{n}; })
        .by_key<&mine::Row::key>()
        .state_machine<mine::Lease, int>(
            [&orphaned, pool = std::make_shared<int>()](auto& key, mine::Row row) {
              key.state().pool = pool;
              key.state().orphaned = &orphaned;
              key.give(++key.state().uses);
              if (row.key < 3) {
                key.drop();
              }
            });
  });
  CHECK(uses == std::vector{1, 1, 1, 1});
  CHECK(!orphaned);
}

TEST_CASE("two states of one operator cannot share a name") {
  CHECK_THAT(error_of([] {
               mr::collect(group(1), [](mr::Scope<>& scope) {
                 mr::OperatorBuilder builder(scope, "Twice");
                 builder.state<std::string>("text");
                 builder.state<std::vector<int>>("text");
                 return scope.range(0, 1);
               });
             }),
             says("\"Twice\"") && says("two states called \"text\""));
}

TEST_CASE("a descriptor watch wakes a sleeping worker each time that its pipe has bytes") {
  std::array<int, 2> ends{};
  REQUIRE(::pipe(ends.data()) == 0);
  std::atomic<int> waits = 0;
  const std::jthread writer([&] {
    for (const char letter : {'a', 'b', 'c'}) {
      while (waits <= letter - 'a') {
        std::this_thread::yield();
      }
      std::ignore = ::write(ends[1], &letter, 1);
    }
    ::close(ends[1]);
  });
  const auto got = mr::collect(group(1), [&](mr::Scope<>& scope) {
    return scope.source<char>(
        "Letters", [&, watch = mr::kit::DescriptorWatch(ends[0], mr::kit::Ready::to_read)](
                       auto& capability, auto& output) mutable {
          while (watch.ready()) {
            char letter = 0;
            if (::read(ends[0], &letter, 1) != 1) {
              return capability.drop();
            }
            output.at(capability).give(letter);
          }
          watch.wait(output.activator());
          ++waits;
        });
  });
  ::close(ends[0]);
  CHECK(got == std::vector{'a', 'b', 'c'});
}

}  // namespace operators_test
