// The code in docs/keyed.md.
#include "events.hpp"

namespace keyed::manual_test {

struct Sale {
  std::string shop;
  std::uint64_t cents;
  std::uint64_t second;
};

TEST_CASE("the manual's sales are totalled and watched") {
  std::vector<std::string> seen;
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  mr::Input<Sale> input;
  auto flow = worker.dataflow("sales", [&](mr::Scope<>& scope) {
    const auto sales = scope.from(input);

    const auto cents = [](mr::View<Sale> sale) { return mr::get<&Sale::cents>(sale); };
    const auto by_shop = sales.by_key<&Sale::shop>();
    const auto counts = by_shop.count();                                // In each epoch.
    const auto takings = by_shop.running().reduce(cents, std::plus{});  // So far.

    const auto second = [](mr::View<Sale> sale) { return mr::get<&Sale::second>(sale); };
    const auto [on_time, late] = sales.watermark(second, 5);
    const auto by_minute = on_time.by_key<&Sale::shop>().tumbling(60, second).count();

    // Names each shop that has sold nothing for 10 epochs, with its number of sales before that.
    const auto quiet = by_shop.state_machine<int, std::pair<std::string, int>>(
        [](auto& shop, mr::View<Sale>) {
          ++shop.state();
          shop.set_timer(shop.time() + 10);
        },
        [](auto& shop) {
          shop.give(shop.key(), shop.state());
          shop.drop();
        });

    const auto note = [&](const char* name) {
      return [&seen, name](U64 time, const auto& pair) {
        seen.push_back(text(name, time, pair.first, pair.second));
      };
    };
    counts.inspect(note("count"));
    takings.inspect(note("takings"));
    quiet.inspect(note("quiet"));
    by_minute.inspect([&](U64 time, auto result) {
      const auto [shop, window, count] = result;
      seen.push_back(text("minute", time, shop, count));
    });
    late.inspect([&](mr::View<Sale> sale) { seen.push_back(text("late", second(sale))); });
  });
  input.send("mill", U64{100}, U64{62});
  input.send("mill", U64{20}, U64{57});
  input.advance_to(1);
  input.send("mill", U64{3}, U64{56});
  flow.wait();
  std::sort(seen.begin(), seen.end());
  CHECK(seen == std::vector<std::string>{"count 0 mill 2 ", "count 1 mill 1 ", "late 56 ",
                                         "minute 119 mill 1 ", "minute 59 mill 1 ",
                                         "quiet 11 mill 3 ", "takings 0 mill 120 ",
                                         "takings 1 mill 123 "});
}

}  // namespace keyed::manual_test
