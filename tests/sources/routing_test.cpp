#include "support/groups.hpp"

namespace routing_test {
using namespace support;

/// A container of its own kind: consecutive numbers, as the start and length of each run.
struct Runs {
  std::vector<std::pair<U64, U64>> runs;
};

/// Fills one `Runs` again and again, and checks that it is called as the concept promises.
class RunBuilder {
 public:
  RunBuilder() = default;
  RunBuilder(const RunBuilder&) = delete;

  void activate() { expect(!std::exchange(active_, true)); }
  void give(U64 number) {
    expect(active_);
    forget_taken();
    auto& runs = container_.runs;
    if (runs.empty() || runs.back().first + runs.back().second != number) {
      runs.emplace_back(number, 0);
    }
    ++runs.back().second;
  }
  const Runs* extract() { return take_from(4); }
  const Runs* finish() { return take_from(1); }
  void relax() { expect(std::exchange(active_, false) && container_.runs.empty()); }

 private:
  void forget_taken() {
    if (std::exchange(taken_, false)) {
      container_.runs.clear();
    }
  }
  const Runs* take_from(std::size_t least) {
    forget_taken();
    taken_ = container_.runs.size() >= least;
    return taken_ ? &container_ : nullptr;
  }

  Runs container_;
  bool taken_ = false;
  bool active_ = false;
};

static_assert(mr::ContainerBuilder<RunBuilder, U64>);
static_assert(mr::ContainerBuilder<mr::BatchBuilder<std::string>, std::string>);
static_assert(!mr::ContainerBuilder<Runs, U64>);

TEST_CASE("a route of one's own sends a record to several workers or to none") {
  const mr::Config config = each_group();
  const auto seen = mr::execute(config, [](mr::Worker& worker) {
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
    return got;
  });
  for (std::size_t peer = 0; peer < seen.size(); ++peer) {
    std::vector<U64> expected(16'000);
    std::iota(expected.begin(), expected.end(), 0);
    std::erase_if(expected, [&](U64 bits) { return (bits >> peer & 1) == 0; });
    CHECK((merged<U64>({seen[peer]}) == expected));
  }
}

TEST_CASE("a builder of one's own sends its containers to each worker at the records' times") {
  const mr::Config config = each_group();
  const auto seen = mr::execute(config, [](mr::Worker& worker) {
    std::vector<U64> numbers;
    std::size_t containers = 0;
    mr::Input<U64> input;
    auto flow = worker.dataflow("runs", [&](mr::Scope<>& scope) {
      scope.from(input)
          .route([peers = scope.peers()](U64 n, auto to) { to(n / 100 % peers); },
                 [](mr::BufferSource&) { return RunBuilder(); })
          .inspect([&](mr::Epoch time, mr::View<Runs> container) {
            ++containers;
            for (const auto& [first, length] : mr::get<&Runs::runs>(container)) {
              for (U64 n = first; n < first + length; ++n) {
                expect(n / 5'000 == time && n / 100 % worker.peers() == worker.index());
                numbers.push_back(n);
              }
            }
          });
    });
    for (U64 n = 0; n < 15'000 && worker.index() == 0; ++n) {
      input.advance_to(n / 5'000);
      input.send(n);
    }
    flow.wait();
    expect(containers < 100);
    return numbers;
  });
  std::vector<U64> expected(15'000);
  std::iota(expected.begin(), expected.end(), 0);
  CHECK((merged(seen) == expected));
}

TEST_CASE("pack keeps containers on their worker") {
  const auto packed = mr::collect(group(2, 2), [](mr::Scope<>& scope) {
    return scope.range(0, U64{10}).pack([](mr::BufferSource&) { return RunBuilder(); });
  });
  REQUIRE(packed.size() == 2);
  CHECK(packed[0].runs == decltype(Runs::runs){{0, 5}});
  CHECK(packed[1].runs == decltype(Runs::runs){{5, 5}});
}

TEST_CASE("a route to a worker that does not exist is an error") {
  const std::string error = error_of([] {
    mr::collect(group(2), [](mr::Scope<>& scope) {
      return scope.range(0, U64{10}).route([](U64, auto to) { to(2); });
    });
  });
  CHECK_THAT(error, says("does not exist"));
}

}  // namespace routing_test
