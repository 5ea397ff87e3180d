#include <millrace/allocations.hpp>

#include "support/groups.hpp"

#include <charconv>

namespace keyed_test {
using namespace support;

/// Calls to the allocator in epochs whose keys are long, and never the same as earlier ones.
U64 steady_calls(const mr::Config& config, U64 keys,
                 mr::FunctionRef<void(const mr::Stream<std::string>&, mr::Probe<>&)> build) {
  return sum(mr::execute(config, [&](mr::Worker& worker) {
    mr::Input<std::string> input;
    mr::Probe<> probe;
    auto flow =
        worker.dataflow("keyed", [&](mr::Scope<>& scope) { build(scope.from(input), probe); });
    std::string key(40, 'k');
    const auto run_epochs = [&](int epochs) {
      for (; epochs > 0; --epochs) {
        for (U64 i = 0; i < 2 * keys; ++i) {
          std::to_chars(key.data(), &key.back(), 1'000'000 + input.time() * keys + i % keys);
          input.send(key);
        }
        input.advance_to(input.time() + 1);
        worker.run_until(probe, input.time());
      }
    };
    run_epochs(12);
    const mr::AllocationCounter counter;
    run_epochs(keys < 100 ? 300 : 8);
    return counter.counts().calls();
  }));
}

constexpr auto kSize = [](std::string_view key) { return key.size(); };

TEST_CASE("aggregates and joins by long keys allocate nothing once warm") {
  const auto build = [](const mr::Stream<std::string>& keys, mr::Probe<>& probe) {
    const auto keyed = keys.by_key();
    keyed.count().probe(probe);
    keyed.sliding(3, 1).count().probe(probe);
    keyed.join(keyed, [](std::string_view left, std::string_view) { return left; }).probe(probe);
    keys.by_key(kSize).running().count().probe(probe);
  };
  CHECK(steady_calls(each_group(), 20, build) == 0);
  CHECK(steady_calls(group(1), 2000, build) == 0);
}

TEST_CASE("top-k and sessions and state machines allocate nothing while keys come and go") {
  const auto build = [](const mr::Stream<std::string>& keys, mr::Probe<>& probe) {
    keys.top_k(3, kSize).probe(probe);
    keys.by_key().sessions(2).count().probe(probe);
    keys.by_key()
        .state_machine<U64, U64>([](auto& context, std::string_view) {
          context.give(++context.state());
          context.set_timer(context.time() + 2);
        })
        .probe(probe);
  };
  CHECK(steady_calls(group(1), GENERATE(20, 2000), build) == 0);
}

TEST_CASE("updates and joins by time allocate nothing while records come and go") {
  const auto build = [](const mr::Stream<std::string>& keys, mr::Probe<>& probe) {
    const auto first = [](std::string_view left, std::string_view) { return left; };
    const auto as = [](mr::Diff diff) {
      return [diff](std::string_view key) { return std::pair(key, diff); };
    };
    const auto keyed = keys.by_key();
    const auto recent = keys.map(as(1))
                            .concat(keys.map(as(-1)).delay([](U64 time) { return time + 2; }))
                            .updates_by_key([](std::string_view key) { return key[6]; });
    recent.summarize(mr::agg::max(kSize), mr::agg::count_distinct(kSize)).probe(probe);
    recent.semi_join(recent).probe(probe);
    keyed.interval_join(keyed, -1, 1, first).probe(probe);
    keyed.asof_join(keyed, first, 2).probe(probe);
  };
  CHECK(steady_calls(group(GENERATE(1, 2)), 20, build) == 0);
}

}  // namespace keyed_test
