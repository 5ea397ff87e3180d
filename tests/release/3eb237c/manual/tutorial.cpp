// The excerpts in tutorial.md, operators.md and time.md.
#include "manual.hpp"

namespace tutorial {

struct Sale {
  std::string shop;
  std::int64_t cents;
};

void takings(const mr::Config& config) {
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
  for (const auto& shops : results) {
    for (const auto& [shop, cents] : shops) {
      std::cout << words(shop, cents) << '\n';
    }
  }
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

void daily_totals(const mr::Config& config) {
  print_sorted(mr::execute(config, [](mr::Worker& worker) {
    Lines seen;
    mr::Input<Sale> sales;
    auto flow = worker.dataflow("totals", [&](mr::Scope<>& scope) {
      daily_total(scope.from(sales)).inspect([&](mr::Epoch day, std::int64_t total) {
        seen.push_back(words("worker", worker.index(), "day", day, "total", total));
      });
    });
    for (mr::Epoch day = 0; day < 3; ++day) {
      sales.send("mill", 100 * static_cast<int>(day));
      sales.send("forge", 7);
      sales.advance_to(day + 1);
    }
    flow.wait();
    return seen;
  }));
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

// The epoch stays open until its first part is out, so the timer must have sent that.
void sums_by_timer(const mr::Config& config) {
  print_sorted(mr::execute(config, [](mr::Worker& worker) {
    std::vector<long> sums;
    mr::Input<long> numbers;
    auto flow = worker.dataflow(
        "sums", [&](mr::Scope<>& scope) { prompt_sums(scope.from(numbers)).collect(sums); });
    numbers.send(3);
    worker.run_until([&] { return !sums.empty(); });
    numbers.send(4);
    flow.wait();
    return Lines{words(sums.size(), "parts:", sums.at(0), sums.at(1))};
  }));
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

void delayed_ticks(const mr::Config& config) {
  print_sorted(mr::execute(config, [](mr::Worker& worker) {
    Lines seen;
    auto flow = worker.dataflow("ticks", [&](mr::Scope<>& scope) {
      halved_until_odd(five_later(ticks(scope)).map([](int n) {
        return n * 40;
      })).inspect([&](mr::Epoch time, int n) { seen.push_back(words("time", time, "odd", n)); });
    });
    flow.wait();
    return seen;
  }));
}

const Program programs[] = {{"takings", takings},
                            {"daily-totals", daily_totals},
                            {"sums-by-timer", sums_by_timer},
                            {"delayed-ticks", delayed_ticks}};

}  // namespace tutorial
