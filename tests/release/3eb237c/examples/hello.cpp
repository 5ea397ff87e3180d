#include <millrace/millrace.hpp>

#include <iostream>

namespace mr = millrace;

int main(int argc, char** argv) try {
  const auto sums = mr::execute(mr::Config::from_args(argc, argv), [](mr::Worker& worker) {
    long sum = 0;
    mr::Input<long> numbers;
    mr::Probe<> probe;
    auto flow = worker.dataflow("squares", [&](mr::Scope<>& scope) {
      scope.from(numbers)
          .map([](long n) { return n * n; })
          .exchange_by([](long n) { return n; })
          .inspect([&](long n) { sum += n; })
          .probe(probe);
    });
    for (long round = 0; round < 10; ++round) {
      numbers.send(round);
      numbers.advance_to(round + 1);
      worker.run_until(probe, round + 1);  // The round is now complete on every worker.
    }
    return sum;
  });
  for (const long sum : sums) {
    std::cout << sum << '\n';
  }
} catch (const mr::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
