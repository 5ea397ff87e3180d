#include "keyed/events.hpp"

namespace keyed::outer_join_test {

using Maybe = std::optional<mr::View<Event>>;
constexpr auto kEither = [](const Maybe& left, const Maybe& right) {
  return text(left ? text(kValue(*left)) : "-", right ? text(kValue(*right)) : "-");
};
constexpr auto kAlone = [](mr::View<Event> event) { return kEither(event, std::nullopt); };

/// The left side has even values. In some times it is the smaller, and in others the larger.
auto side(const Events& input, U64 parity) {
  return input.filter([parity](mr::View<Event> event) { return kValue(event) % 2 == parity; })
      .by_key(kKey);
}

enum class Kind { left, full, semi, anti };

Lines by_hand(const std::vector<Event>& events, Kind kind, mr::FunctionRef<bool(U64, U64)> meet) {
  Lines lines;
  for (const Event& own : events) {
    const bool is_left = own.value % 2 == 0;
    bool matched = false;
    for (const Event& other : events) {
      if (other.value % 2 != own.value % 2 && other.key == own.key && meet(own.time, other.time)) {
        matched = true;
        if (is_left && kind <= Kind::full) {
          lines.emplace_back(own.time, text(text(own.value), text(other.value)));
        }
      }
    }
    if (matched == (kind == Kind::semi) && (is_left || kind == Kind::full)) {
      lines.emplace_back(own.time,
                         is_left ? text(text(own.value), "-") : text("-", text(own.value)));
    }
  }
  return sorted(lines);
}

TEST_CASE("left and full and semi and anti joins equal those computed by hand") {
  const auto events = make_events(700, 25, 16);
  const Kind kind = GENERATE(Kind::left, Kind::full, Kind::semi, Kind::anti);
  const auto build = [kind](const Events& input) -> mr::Stream<std::string> {
    const auto left = side(input, 0);
    const auto right = side(input, 1);
    return kind == Kind::left ? left.left_join(right, kEither)
           : kind == Kind::full
               ? left.full_join(right, kEither)
               : (kind == Kind::semi ? left.semi_join(right) : left.anti_join(right)).map(kAlone);
  };
  const Lines expected = by_hand(events, kind, std::equal_to<U64>{});
  for (const mr::Config& config : {group(1), group(2), group(3, 2), group(64)}) {
    CHECK(run(config, events, build) == expected);
  }
}

TEST_CASE("a record meets the rows that a shared table had by its time") {
  const auto events = make_events(700, 60, 30);
  const auto build = [](const Events& input) {
    return side(input, 0).left_join(side(input, 1).shared(), kEither);
  };
  const Lines expected = by_hand(events, Kind::left, std::greater_equal<U64>{});
  CHECK(run(each_group(), events, build) == expected);
  CHECK(run(group(64), events, build) == expected);
}

TEST_CASE("the workers of a process read one copy of a shared table and keep their own records") {
  const auto seen = mr::execute(group(3), [](mr::Worker& worker) {
    std::array<U64, 3> own{};  // Matches, where row 0 lay, and records from other workers.
    const auto note = [&](U64 n, std::string_view row) {
      own[1] = row == "0" ? reinterpret_cast<std::uintptr_t>(row.data()) : own[1];
      own[2] += n / 20'000 != worker.index() ? 1 : 0;
      return ++own[0];
    };
    worker
        .dataflow("shared",
                  [&](mr::Scope<>& scope) {
                    const auto name = [](U64 n) { return std::to_string(n % 20'000); };
                    scope.range<U64>(0, 60'000).by_key(name).join(
                        scope.range<U64>(0, 20'000).map(name).by_key().shared(), note);
                  })
        .wait();
    return own;
  });
  CHECK(seen == std::vector(3, std::array<U64, 3>{20'000, seen[0][1], 0}));
}

TEST_CASE("a join keeps little of a large side once the other is complete") {
  const bool running = GENERATE(false, true);
  const bool table_first = GENERATE(false, true);
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  mr::Input<U64> facts;
  mr::Input<U64> table;
  U64 total = 0;
  auto flow = worker.dataflow("stream", [&](mr::Scope<>& scope) {
    const auto key = [](U64 n) { return n % 100; };
    const auto left = scope.from(table_first ? table : facts).by_key(key);
    const auto right = scope.from(table_first ? facts : table).by_key(key);
    (running ? left.running().join(right.running(), std::plus{}) : left.join(right, std::plus{}))
        .inspect([&](U64 sum) { total += sum; });
  });
  constexpr U64 kFacts = 400'000;
  for (U64 n = 0; n < kFacts; ++n) {
    facts.send(n);
    if (n == 200'000) {  // By now it has waited for the table in vain.
      for (U64 row = 0; row < 100; ++row) {
        table.send(row);
      }
      table.close();
    }
  }
  worker.step();
  std::size_t kept = 0;
  for (const auto& state : worker.states()) {
    kept += state.entries;
  }
  CHECK(kept < 10'000);
  flow.wait();
  CHECK(total == kFacts * (kFacts - 1) / 2 + kFacts / 100 * 4950);
}

TEST_CASE("a large side waits for a table that is still arriving") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  mr::Input<U64> table;
  U64 made = 0;
  U64 matched = 0;
  auto flow = worker.dataflow("wait", [&](mr::Scope<>& scope) {
    const auto key = [](U64 n) { return n % 1000; };
    scope.range<U64>(0, 2'000'000)
        .inspect([&](U64) { ++made; })
        .by_key(key)
        .join(scope.from(table).by_key(key), std::plus{})
        .inspect([&](U64) { ++matched; });
  });
  for (U64 row = 0; row < 1000; ++row) {
    table.send(row);
    worker.step();
  }
  CHECK(made < 300'000);
  flow.wait();
  CHECK(matched == 2'000'000);
}

TEST_CASE("an index finds every record of each key as it grows") {
  mr::detail::RecordList<U64> records;
  mr::detail::KeyIndex index;
  // The first 9,000 have keys of their own.
  auto key = [](U64 n) { return n < 9000 ? n : n % 12'000; };
  for (U64 size = 1; size < 100'000; size = size * 3 + 1) {
    while (records.size() < size) {
      records.add(U64{records.size()});
    }
    index.extend(records.all(), key);
    U64 found = 0;
    for (U64 wanted = 0; wanted < 13'000; ++wanted) {
      std::uint32_t match = 0;
      index.view().find_run(std::span<const U64>(&wanted, 1), 0, 1, kItself, records.all(), key,
                            &match);
      for (; match != mr::detail::kNoIndex; match = index.view().next(match)) {
        found += key(match) == wanted ? 1 : size;
      }
    }
    CHECK(found == size);
  }
}

}  // namespace keyed::outer_join_test
