// The excerpts in keyed.md, and the parser in sources.md that one of them uses.
#include "manual.hpp"

#include <charconv>

namespace keyed {

struct Sale {
  std::string shop;
  std::uint64_t cents;
  std::uint64_t second;
};

// One worker sends all sales, so which of them are late does not depend on the group.
void shops(const mr::Config& config) {
  print_sorted(mr::execute(config, [](mr::Worker& worker) {
    Lines seen;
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

      const auto note = [&seen](const char* name) {
        return [&seen, name](mr::Epoch time, const auto& pair) {
          seen.push_back(words(name, "at", time, pair.first, pair.second));
        };
      };
      counts.inspect(note("count"));
      takings.inspect(note("takings"));
      quiet.inspect(note("quiet"));
      by_minute.inspect([&](mr::Epoch time, auto result) {
        const auto [shop, window, count] = result;
        seen.push_back(words("minute at", time, shop, window.start, window.end, count));
      });
      late.inspect([&](mr::View<Sale> sale) { seen.push_back(words("late", second(sale))); });
    });
    if (worker.index() == 0) {
      input.send("mill", U64{100}, U64{62});
      input.send("forge", U64{900}, U64{61});
      input.send("mill", U64{20}, U64{57});
      input.advance_to(1);
      input.send("mill", U64{3}, U64{56});
      input.advance_to(30);
      input.send("forge", U64{50}, U64{130});
    }
    flow.wait();
    return seen;
  }));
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

void sessions(const mr::Config& config) {
  const mr::TextFiles files(config.arguments);
  std::stringstream out;
  const auto visits = mr::collect(config, [&](mr::Scope<>& scope) {
    const auto second = [](mr::View<Hit> hit) { return mr::get<&Hit::second>(hit); };
    return read_hits(scope, files).by_key<&Hit::client>().sessions(1800, second).count();
  });
  for (const auto& [client, window, hits] : visits) {
    out << client << " made " << hits << " in " << window.end - 1800 - window.start << " s\n";
  }
  Lines lines;
  for (std::string line; std::getline(out, line);) {
    lines.push_back(line);
  }
  print_sorted({lines});
}

const Program programs[] = {{"shops", shops}, {"sessions", sessions}};

}  // namespace keyed
