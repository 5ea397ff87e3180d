#include "keyed/events.hpp"

namespace keyed::backpressure_test {

TEST_CASE("large results wait for a slow reader") {
  using Numbers = mr::Stream<U64>;
  constexpr U64 kSide = 300;
  const int kind = GENERATE(range(0, 12));
  const auto build = [kind](const Numbers& numbers) -> Numbers {
    const auto few = numbers.filter([](U64 n) { return n < kSide; }).by_key([](U64) { return 0; });
    const auto pair = [](U64 a, U64 b) { return a * kSide + b; };
    const auto first = [](const auto& both) { return both.first; };
    switch (kind) {
      case 0:
        return numbers.by_key().distinct();
      case 1:
        return few.join(few, pair);
      case 2:
        return few.running().join(few.running(), pair);
      case 3:
        return few.full_join(few, [pair](auto a, auto b) { return pair(*a, *b); });
      case 4:
        return few.join(few.shared(), pair);
      case 5:
        return few.interval_join(few, 0, 0, pair);
      case 6:
        return few.updating().join(few.updating(), pair).map(first);
      case 7:
        return numbers.by_key().asof_join(numbers.by_key(), [](U64 a, U64) { return a; });
      case 8:
        return numbers.by_key().anti_join(numbers.map([](U64 n) { return ~n; }).by_key());
      case 9:
        return numbers.by_key().count_windows(2).distinct().map(first);
      case 10:
        return numbers.map([](U64 n) { return mr::Update<U64>(n, 1); })
            .updates_by_key()
            .keep_last(kItself)
            .map(first);
      default:
        return numbers.by_key().state_machine<bool, U64>(
            [](auto& context, U64) { context.set_timer(0); },
            [](auto& context) { context.give(context.key()); });
    }
  };
  CAPTURE(kind);
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  U64 made = 0;
  U64 total = 0;
  bool reading = false;
  mr::RemoteActivator wake;
  mr::Input<U64> input;
  auto flow = worker.dataflow("slow", [&](mr::Scope<>& scope) {
    mr::OperatorBuilder<> builder(scope, "Slow");
    auto& port = builder.input(build(scope.from(input)).inspect([&](U64) { ++made; }));
    wake = builder.remote_activator();
    builder.build([&] {
      while (const auto batch = reading ? port.next() : std::nullopt) {
        total = std::accumulate(batch->begin(), batch->end(), total);
      }
    });
  });
  for (U64 n = 0; n < kSide * kSide; ++n) {
    input.send(n);
  }
  input.close();
  for (int i = 0; i < 200; ++i) {
    worker.step();
  }
  CHECK(made > 0);
  CHECK(made < kSide * kSide / 2);
  reading = true;
  wake.activate();
  flow.wait();
  CHECK(made == kSide * kSide);
  CHECK(total == made * (made - 1) / 2);
}

}  // namespace keyed::backpressure_test
