// Layer 1 alone: each worker sends numbers to the next, and a greeting to all.
#include <millrace/millrace.hpp>

#include <iostream>

namespace mr = millrace;

int main(int argc, char** argv) try {
  const auto sums = mr::execute(mr::Config::from_args(argc, argv), [](mr::Fabric& fabric) {
    auto numbers = fabric.channel<std::uint64_t>();
    auto greetings = fabric.channel<std::string>();

    for (std::uint64_t n = 1; n <= 1000; ++n) {
      numbers.to((fabric.index() + 1) % fabric.peers()).give(n);
    }
    greetings.to_all().give("hello");
    numbers.flush();
    greetings.flush();

    // Numbers are added up as they are received; greetings are kept, to be pulled later.
    std::uint64_t sum = 0;
    for (std::size_t missing = 1000; missing > 0;) {
      const auto action = [&](const mr::Header& header, mr::Message& message) {
        if (header.channel != numbers.id()) {
          return fabric.keep(header, message);
        }
        for (const std::uint64_t n : numbers.open(header, message)) {
          sum += n;
          --missing;
        }
      };
      if (fabric.receive(action) == 0) {
        fabric.wait();
      }
    }
    for (std::size_t greeted = 0; greeted < fabric.peers();) {
      if (const auto batch = greetings.pull()) {
        greeted += batch->size();
      } else {
        fabric.wait();
      }
    }
    return sum;
  });
  for (const std::uint64_t sum : sums) {
    std::cout << sum << '\n';
  }
} catch (const mr::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
