// What the keyed operators promise about memory, traffic and backpressure.
#include "events.hpp"

#include <sys/mman.h>

namespace keyed::limits_test {

TEST_CASE("a table agrees with a standard map while keys come and go") {
  mr::kit::Table<std::string, U64, mr::kit::Erase::allowed> table;
  std::map<std::string, U64> model;
  std::mt19937_64 random(3);
  U64 disagreements = 0;
  for (U64 step = 0; step < 50'000; ++step) {
    const std::string key = key_named(random() % (10 + step / 100));
    const auto found = table.add(std::string_view(key));
    const auto [place, fresh] = model.try_emplace(key, step);
    disagreements += found.fresh != fresh || (!fresh && found.value != place->second);
    found.value = place->second;
    if (random() % 3 == 0) {
      table.erase(found.index);
      model.erase(place);
    }
  }
  CHECK(disagreements == 0);
  CHECK(table.size() == model.size());
  CHECK(table.bytes() < 64 << 10);
}

TEST_CASE("text keys that differ only in length or in zero bytes are different") {
  mr::kit::Table<std::string, U64> table;
  for (const bool fresh : {true, false}) {
    for (std::size_t size = 0; size < 40; ++size) {
      const std::string key(size, '\0');
      const auto found = table.add(key);
      CHECK(found.fresh == fresh);
      CHECK(table.key(found.index) == key);
    }
  }
}

TEST_CASE("a text at the end of a page is read no further") {
  constexpr std::size_t kBytes = 1 << 16;
  auto* const pages = static_cast<char*>(
      ::mmap(nullptr, 2 * kBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  std::memset(pages, 'x', kBytes);
  REQUIRE(::mprotect(pages + kBytes, kBytes, PROT_NONE) == 0);
  mr::kit::Table<std::string, U64> table;
  for (std::size_t size = 0; size <= 17; ++size) {
    for (std::size_t spare = 0; spare <= 17; ++spare) {
      ++table[std::string_view(pages + kBytes - spare - size, size)];
    }
    CHECK(table[std::string(size, 'x')] == 18);
  }
  ::munmap(pages, 2 * kBytes);
}

/// A value that counts its kind, and so cannot be stored in columns.
struct Tracked {
  static inline std::ptrdiff_t alive = 0;
  Tracked() { ++alive; }
  Tracked(const Tracked& /*other*/) { ++alive; }
  Tracked& operator=(const Tracked&) = default;
  ~Tracked() { --alive; }
};

TEST_CASE("the state of a large time is freed once later times do not need it") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  mr::Input<U64> input;
  mr::Probe<> probe;
  auto flow = worker.dataflow("spike", [&](mr::Scope<>& scope) {
    scope.from(input)
        .by_key()
        .reduce([](U64) { return Tracked(); }, [](Tracked&, const Tracked&) {})
        .probe(probe);
  });
  for (U64 time = 0; time < 600; ++time) {
    for (U64 key = 0; key < (time == 0 ? 10'000 : 3); ++key) {
      input.send(time * 10'000 + key);
    }
    input.advance_to(time + 1);
    worker.run_until(probe, time + 1);
  }
  CHECK(Tracked::alive < 20);
}

TEST_CASE("senders combine their records and send early when they hold too many keys") {
  const U64 keys = GENERATE(U64{10}, mr::detail::kMostSenderKeys + 20'000);
  const U64 records = std::max<U64>(keys, 10'000) + 5;
  const auto seen = mr::execute(group(2), [&](mr::Worker& worker) {
    std::array<U64, 3> own{};  // Results, their sum, and partial results that were combined.
    mr::Input<U64> input;
    auto flow = worker.dataflow("combine", [&](mr::Scope<>& scope) {
      const auto add = [&](U64 a, U64 b) { return own[2] += worker.index(), a + b; };
      scope.from(input).by_key().reduce([](U64) { return U64{1}; }, add).inspect([&](auto sum) {
        ++own[0];
        own[1] += sum.second;
      });
    });
    for (U64 n = 0; n < records && worker.index() == 0; ++n) {
      input.send(n % keys);
    }
    flow.wait();
    return own;
  });
  CHECK(seen[0][0] + seen[1][0] == keys);
  CHECK(seen[0][1] + seen[1][1] == records);
  CHECK((seen[1][2] != 0) == (keys != 10));
}

TEST_CASE("in a loop each round of each epoch is counted and joined on its own") {
  using Inner = mr::Product<U64, std::uint32_t>;
  const mr::Config config = each_group();
  const auto seen = mr::execute(config, [](mr::Worker& worker) {
    std::vector<std::array<U64, 3>> own;
    mr::Input<U64> input;
    auto flow = worker.dataflow("halve", [&](mr::Scope<>& scope) {
      const auto numbers = scope.from(input);
      scope.nested("Loop", [&](mr::Scope<Inner>& loop) {
        const auto back = loop.feedback<U64>({0, 1});
        const auto all = loop.enter(numbers).concat(back.stream());
        const auto keys = all.by_key().distinct();
        back.connect(keys.filter([](U64 n) { return n > 0; }).map([](U64 n) { return n / 2; }));
        keys.by_key()
            .join(keys.by_key(), [](U64, U64) { return 0; })
            .by_key()
            .count()
            .inspect([&](const Inner& time, std::pair<int, U64> count) {
              own.push_back({time.outer, time.inner, count.second});
            });
      });
    });
    for (U64 epoch = 0; epoch < 4; input.advance_to(++epoch)) {
      for (U64 n = 0; n < U64{64} >> epoch; ++n) {
        input.send(n);
      }
    }
    flow.wait();
    return own;
  });
  std::vector<std::array<U64, 3>> expected;
  for (U64 epoch = 0; epoch < 4; ++epoch) {
    for (U64 round = 0; epoch + round <= 6; ++round) {
      expected.push_back({epoch, round, U64{64} >> (epoch + round)});
    }
  }
  CHECK(merged(seen) == expected);
}

}  // namespace keyed::limits_test
