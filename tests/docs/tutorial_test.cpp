// The code of the manual's core pages.
#include "sources/scratch.hpp"
#include "support/groups.hpp"

#include <charconv>
#include <map>
#include <sstream>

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

// Sends each epoch's sum once the epoch is complete, and a part of it if that takes over 20 ms.
mr::Stream<long> prompt_sums(const mr::Stream<long>& numbers) {
  struct Open {
    mr::Capability<> capability;
    mr::Clock::time_point due;
    long sum = 0;
  };
  auto logic = [open = std::map<mr::Epoch, Open>()](auto& input, auto& output) mutable {
    for (auto& batch : input) {
      Open& epoch = open[batch.time()];
      if (!epoch.capability) {
        epoch = {output.retain(batch), mr::Clock::now() + 20ms};
        output.activator().activate_at(epoch.due);
      }
      epoch.sum = std::accumulate(batch.begin(), batch.end(), epoch.sum);
    }
    std::erase_if(open, [&](const auto& entry) {
      const Open& epoch = entry.second;
      const bool ready = input.complete(entry.first) || mr::Clock::now() >= epoch.due;
      if (ready) {
        output.at(epoch.capability).give(epoch.sum);
      }
      return ready;  // Erasing it drops its capability.
    });
  };
  return numbers.unary<long>("PromptSums", std::move(logic));
}

TEST_CASE("the manual's operator sends by its timer while an epoch stays open") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  std::vector<long> sums;
  mr::Input<long> numbers;
  auto flow = worker.dataflow(
      "sums", [&](mr::Scope<>& scope) { prompt_sums(scope.from(numbers)).collect(sums); });
  numbers.send(1);
  numbers.send(2);
  worker.run_until([&] { return !sums.empty(); });
  numbers.send(4);
  flow.wait();
  CHECK(sums == std::vector<long>{3, 4});
}

struct Hit {
  std::string client;
  std::uint64_t second;
};

// A line is a client and a time in seconds, as in "10.0.0.7 1700000000".
mr::Stream<Hit> read_hits(const mr::Scope<>& scope, const mr::TextFiles& files) {
  return scope.parse_lines<Hit>(files, [](const mr::Line& line, auto& out) {
    const std::string_view text = line.text();
    const std::string_view client = text.substr(0, text.find(' '));
    const std::string_view digits = text.substr(std::min(client.size() + 1, text.size()));
    std::uint64_t second = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), second);
    if (error != std::errc() || end != digits.end()) {
      line.fail("expected a client and a time");
    }
    out.give(client, second);
  });
}

std::string visits_in(std::string_view log) {
  const support::Scratch scratch;
  const mr::TextFiles files({scratch.write("log", log)});
  const mr::Config config = support::group(2);
  std::ostringstream out;
  const auto visits = mr::collect(config, [&](mr::Scope<>& scope) {
    const auto second = [](mr::View<Hit> hit) { return mr::get<&Hit::second>(hit); };
    return read_hits(scope, files).by_key<&Hit::client>().sessions(1800, second).count();
  });
  for (const auto& [client, window, hits] : visits) {
    out << client << " made " << hits << " in " << window.end - 1800 - window.start << " s\n";
  }
  return out.str();
}

TEST_CASE("the manual's log is parsed and cut into sessions") {
  CHECK(visits_in("a 100\na 5000\na 160\n") == "a made 2 in 60 s\na made 1 in 0 s\n");
  CHECK_THROWS_WITH(visits_in("a 100\na\n"), support::says("log:2: expected a client"));
}

}  // namespace tutorial_test
