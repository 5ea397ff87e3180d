// The excerpts in loops.md.
#include "manual.hpp"

namespace loops {

void orbits(const mr::Config& config) {
  const auto parts = mr::execute(config, [](mr::Worker& worker) {
    std::vector<std::pair<mr::Epoch, U64>> reached;
    mr::Input<U64> starts;
    auto flow = worker.dataflow("orbit", [&](mr::Scope<>& scope) {
      scope.from(starts)
          .fixed_point([](auto numbers) { return numbers.map([](U64 n) { return n * 2 % 101; }); })
          .collect(reached);
    });
    for (U64 epoch = 0; epoch < 3; ++epoch) {
      starts.send(epoch);
      starts.advance_to(epoch + 1);
    }
    flow.wait();
    return reached;
  });
  std::map<mr::Epoch, std::vector<U64>> by_epoch;
  for (const auto& part : parts) {
    for (const auto& [epoch, n] : part) {
      by_epoch[epoch].push_back(n);
    }
  }
  for (const auto& [epoch, all] : by_epoch) {
    const U64 sum = std::accumulate(all.begin(), all.end(), U64{0});
    std::cout << words("epoch", epoch, "reached", all.size(), "with the sum", sum) << '\n';
  }
}

void ten_rounds(const mr::Config& config) {
  auto doubled = mr::collect(config, [](mr::Scope<>& scope) {
    return scope.range(1, U64{3}).iterate([](auto numbers) {
      return numbers.map([](U64 n) { return 2 * n; }).branch_when([](mr::Round<> round) {
        return round.inner + 1 < 10;
      });
    });
  });
  std::sort(doubled.begin(), doubled.end());
  for (const U64 n : doubled) {
    std::cout << n << '\n';
  }
}

void multicast(const mr::Config& config) {
  print_sorted(mr::execute(config, [](mr::Worker& worker) {
    std::vector<U64> got;
    auto flow = worker.dataflow("multicast", [&](mr::Scope<>& scope) {
      scope.range(0, U64{16'000})
          .route([peers = scope.peers()](U64 bits, auto to) {
            for (std::size_t peer = 0; peer < peers; ++peer) {
              if ((bits >> peer & 1) != 0) {
                to(peer);
              }
            }
          })
          .collect(got);
    });
    flow.wait();
    const U64 sum = std::accumulate(got.begin(), got.end(), U64{0});
    return Lines{words("worker", worker.index(), "got", got.size(), "with the sum", sum)};
  }));
}

const Program programs[] = {
    {"orbits", orbits}, {"ten-rounds", ten_rounds}, {"multicast", multicast}};

}  // namespace loops
