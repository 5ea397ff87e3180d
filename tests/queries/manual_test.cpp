// The code in docs/aggregates.md, docs/joins.md and docs/windows.md.
#include "keyed/events.hpp"

namespace keyed::manual_test {
using namespace std::chrono_literals;
using Second = std::chrono::sys_seconds;

struct Sale {
  std::string shop;
  std::int64_t cents;
  Second at;
};
struct Rate {
  std::string shop;
  double euros;
  Second from;
};

TEST_CASE("the manual's sales are summarized and joined") {
  const Second noon = std::chrono::sys_days(std::chrono::year(2025) / 1 / 1) + 12h;
  const std::vector<Sale> all_sales{
      {"mill", 100, noon}, {"mill", -20, noon + 1min}, {"inn", 40, noon}};
  const std::vector<Rate> all_rates{{"mill", 2, noon - 1h}, {"mill", 3, noon + 1min}};
  const auto lines = mr::collect(group(1), [&](mr::Scope<>& scope) {
    const auto rates = scope.from_range(all_rates);
    const auto arrivals = scope.from_range(all_sales);

    const mr::WatermarkOptions options{
        .partition_of = mr::get<&Sale::shop>(), .partitions = 2, .most_jump = 24h};
    const auto [sales, late] = arrivals.watermark<&Sale::at>(5s, options);

    const auto cents = mr::get<&Sale::cents>();
    const auto is_refund = [](mr::View<Sale> sale) { return mr::get<&Sale::cents>(sale) < 0; };
    const auto days = sales.by_key<&Sale::shop>().tumbling<&Sale::at>(24h).offset(-2h);
    const auto report = days.summarize(mr::agg::sum(cents), mr::agg::count().where(is_refund),
                                       mr::agg::quantiles(cents, {0.5, 0.99}));

    // The mean over all shops of each one's largest sale.
    const auto largest = sales.by_key<&Sale::shop>().updating().summarize(mr::agg::max(cents));
    const auto mean = largest.updates_by_key([](const auto&) { return 0; })
                          .summarize(mr::agg::mean([](const auto& shop) { return shop.second; }));

    // Each sale at the rate that its shop had then.
    const auto in_euros = [](mr::View<Sale> sale, mr::View<Rate> rate) {
      return static_cast<double>(mr::get<&Sale::cents>(sale)) * mr::get<&Rate::euros>(rate);
    };
    const auto worth = sales.by_key<&Sale::shop>().by_time<&Sale::at>().asof_join(
        rates.by_key<&Rate::shop>().by_time<&Rate::from>(), in_euros);

    const auto unrated =
        sales.by_key<&Sale::shop>().anti_join(rates.by_key<&Rate::shop>().shared());

    const auto number = [](auto value) { return std::to_string(static_cast<long>(value)); };
    return scope.concat<std::string>(
        {report.map([=](const auto& day) {
           const auto [shop, window, value] = day;
           return text(shop, number((noon - window.start) / 1h), number(std::get<0>(value)),
                       std::get<1>(value), number(std::get<2>(value)[1]));
         }),
         mean.map([=](const auto& update) { return number(update.first.second); }),
         worth.map(number), unrated.map(mr::get<&Sale::shop>())});
  });
  CHECK(merged<std::string>({lines}) == std::vector<std::string>{"-60", "200", "70", "inn",
                                                                 "inn 14 40 0 40 ",
                                                                 "mill 14 80 1 100 "});
}

}  // namespace keyed::manual_test
