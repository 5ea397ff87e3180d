// The excerpts in debugging.md and testing.md.
#include "manual.hpp"

#include <millrace/simulate.hpp>

#define REQUIRE(...) (std::cout << "seed " << seed << ((__VA_ARGS__) ? " holds\n" : " fails\n"))

namespace debugging {

void explain(const mr::Config& config) {
  print_sorted(mr::execute(config, [](mr::Worker& worker) {
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow =
        worker.dataflow("held", [&](mr::Scope<>& scope) { scope.from(input).probe(probe); });
    input.advance_to(3);
    const mr::Explanation why = worker.explain(probe);
    const std::string text = why.text();
    return Lines{text.substr(0, text.find(" ("))};  // The place in the source follows.
  }));
}

void observe(const mr::Config& config) {
  print_sorted(mr::execute(config, [](mr::Worker& worker) {
    std::map<std::string, std::uint64_t> records;
    const auto observation = worker.observe([&](const mr::Event& event) {
      if (event.kind == mr::Event::Kind::operator_stopped) {
        records[std::string(event.operator_name)] += event.records;
      }
    });
    mr::Input<U64> input;
    auto flow = worker.dataflow("evens", [&](mr::Scope<>& scope) {
      scope.from(input).filter([](U64 n) { return n % 2 == 0; }).sink("Drain", [](auto& in) {
        while (in.next()) {
        }
      });
    });
    for (U64 n = 0; n < 10; ++n) {
      input.send(n);
    }
    flow.wait();
    return Lines{words("Input", records["Input"], "Drain", records["Drain"])};
  }));
}

void simulate(const mr::Config&) {
  for (std::uint64_t seed = 0; seed < 20; ++seed) {
    const auto totals = mr::simulate({.seed = seed, .workers = 3}, [](mr::Worker& worker) {
      std::vector<U64> sums;
      mr::Input<U64> input;
      auto flow = worker.dataflow("sum", [&](mr::Scope<>& scope) {
        scope.from(input).gather().sink("Sum", [&sums, sum = U64{0}](auto& in) mutable {
          for (auto& batch : in) {
            sum += batch[0];
          }
          if (in.complete(0)) {
            sums.push_back(sum);
          }
        });
      });
      input.send(worker.index() + 1);
      flow.wait();
      return sums;
    });
    REQUIRE(totals[0] == std::vector<U64>{6});
  }
}

const Program programs[] = {{"explain", explain}, {"observe", observe}, {"simulate", simulate}};

}  // namespace debugging
