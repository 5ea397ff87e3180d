// The code of the manual's core pages.
#include "support/groups.hpp"

#include <map>

namespace tutorial_test {
using namespace std::chrono_literals;

struct Sale {
  std::string shop;
  std::int64_t cents;
};

TEST_CASE("the tutorial's dataflow adds up each epoch") {
  const mr::Config config = support::group(2, 2);
  const auto results = mr::execute(config, [](mr::Worker& worker) {
    std::map<std::string, std::int64_t> takings;
    mr::Input<Sale> sales;
    mr::Probe<> probe;
    auto flow = worker.dataflow("takings", [&](mr::Scope<>& scope) {
      scope.from(sales)
          .filter([](mr::View<Sale> sale) { return mr::get<&Sale::cents>(sale) > 0; })
          .exchange_by([](mr::View<Sale> sale) { return mr::get<&Sale::shop>(sale); })
          .inspect([&](mr::View<Sale> sale) {
            const auto [shop, cents] = sale;  // A std::string_view and a number.
            takings[std::string(shop)] += cents;
          })
          .probe(probe);
    });

    for (mr::Epoch day = 0; day < 7; ++day) {
      sales.send("mill", 250);
      sales.advance_to(day + 1);
      worker.run_until(probe, day + 1);
    }
    flow.wait();
    return takings;
  });
  auto all = results[0];
  all.insert(results[1].begin(), results[1].end());
  CHECK(all.at("mill") == 2 * 7 * 250);
}

mr::Stream<std::int64_t> daily_total(const mr::Stream<Sale>& sales) {
  using Totals = mr::Notifications<mr::Epoch, std::int64_t>;
  return sales.gather().unary<std::int64_t>(
      "DailyTotal", [totals = Totals()](auto& input, auto& output) mutable {
        for (auto& batch : input) {
          std::int64_t& total = totals.request(output.retain(batch));
          for (const auto [shop, cents] : batch) {
            total += cents;
          }
        }
        totals.for_each_complete(input, [&](auto& capability, std::int64_t total) {
          output.at(capability).give(total);
        });
      });
}

TEST_CASE("the tutorial's operator sends one total for each epoch") {
  const auto totals = mr::execute(support::group(2), [](mr::Worker& worker) {
    std::vector<std::int64_t> seen;
    mr::Input<Sale> sales;
    auto flow = worker.dataflow(
        "totals", [&](mr::Scope<>& scope) { daily_total(scope.from(sales)).collect(seen); });
    sales.send("mill", 1);
    sales.advance_to(1);
    sales.send("mill", 5);
    flow.wait();
    return seen;
  });
  CHECK(totals[0] == std::vector<std::int64_t>{2, 10});
}

mr::Stream<int> ticks(const mr::Scope<>& scope) {
  return scope.source<int>("Ticks",
                           [due = mr::Clock::now()](auto& capability, auto& output) mutable {
                             if (mr::Clock::now() < due) {
                               return;  // An operator may be run early; its timer is still set.
                             }
                             output.at(capability).give(1);
                             capability.downgrade(capability.time() + 1);
                             if (capability.time() == 3) {
                               capability.drop();
                             } else {
                               output.activator().activate_at(due += 10ms);
                             }
                           });
}

mr::Stream<int> five_later(const mr::Stream<int>& numbers) {
  mr::OperatorBuilder builder(numbers.scope(), "FiveLater");
  auto& input = builder.input(numbers, mr::Wake::never);
  auto output = builder.output<int>();
  builder.connect(input, output.port, 5);
  builder.build([&input, &port = output.port] {
    for (auto& batch : input) {
      port.at(batch).give_batch(batch);  // At the batch's time plus five.
    }
  });
  return output.stream;
}

mr::Stream<int> halved_until_odd(const mr::Stream<int>& numbers) {
  const mr::Scope<> outer = numbers.scope();
  return outer.nested("halve", [&](auto& inner) {
    const auto back = inner.template feedback<int>({0, 1});
    const auto all = inner.enter(numbers).concat(back.stream());
    back.connect(all.filter([](int n) { return n % 2 == 0; }).map([](int n) { return n / 2; }));
    return all.filter([](int n) { return n % 2 != 0; }).leave(outer);
  });
}

TEST_CASE("the manual's source and builder and loop work together") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  std::vector<std::pair<mr::Epoch, int>> seen;
  auto flow = worker.dataflow("manual", [&](mr::Scope<>& scope) {
    halved_until_odd(five_later(ticks(scope)).map([](int n) { return n * 24; })).collect(seen);
  });
  flow.wait();
  std::sort(seen.begin(), seen.end());
  CHECK(seen == decltype(seen){{5, 3}, {6, 3}, {7, 3}});
}

}  // namespace tutorial_test
