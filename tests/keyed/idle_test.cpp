// When a watermark is idle, and whom it then follows. Most run in virtual time.
#include <millrace/simulate.hpp>

#include "events.hpp"

#include <ranges>

namespace keyed::idle_test {
using namespace std::chrono_literals;

/// A reader that takes nothing for a while.
void hold_back(const mr::Stream<U64>& stream, mr::Clock::duration time) {
  mr::Fabric& fabric = stream.scope().worker().fabric();
  stream.sink("Slow", [&fabric, until = fabric.now() + time](auto& input) {
    if (fabric.now() < until) {
      return input.activator().activate_at(until);
    }
    while (input.next()) {
    }
  });
}

enum class Shape : std::uint8_t { same_worker, across_an_exchange, in_a_queue };

/// Worker 0 is far ahead, and the last one's records are held back. Returns how many are late.
U64 count_late(mr::Worker& worker, Shape shape, mr::Clock::duration idle) {
  constexpr U64 kRecords = 100'000;
  constexpr U64 kAhead = 1'000'000;
  const bool is_last = worker.index() + 1 == worker.peers();
  U64 late = 0;
  worker
      .dataflow(
          "held",
          [&](mr::Scope<>& scope) {
            mr::Stream<U64> behind = scope.from_range(std::views::iota(
                U64{0}, is_last ? (shape == Shape::in_a_queue ? 100 : kRecords) : 0));
            if (shape == Shape::in_a_queue) {
              behind = behind.unary<U64>(
                  "Wait", [&, until = worker.fabric().now() + 3 * idle](auto& input, auto& output) {
                    while (const auto batch =
                               worker.fabric().now() < until ? std::nullopt : input.next()) {
                      output.at(*batch).give_batch(*batch);
                    }
                    if (worker.fabric().now() < until) {
                      input.activator().activate_at(until);
                    }
                  });
            } else {
              hold_back(behind, 3 * idle);
            }
            const auto ahead =
                scope.from_range(std::vector<U64>(worker.index() == 0 ? 1 : 0, kAhead));
            const auto own = shape == Shape::across_an_exchange
                                 ? behind.gather(std::min<std::size_t>(1, scope.peers() - 1))
                                 : behind;
            const auto marked = worker.peers() == 1 ? own.watermark(kItself, 0, idle)
                                                    : own.concat(ahead).watermark(kItself, 0, idle);
            if (worker.peers() == 1) {
              marked.on_time.concat(ahead.watermark(kItself, 0).on_time);
            }
            marked.late.inspect([&](U64) { ++late; });
          })
      .wait();
  return late;
}

TEST_CASE("a source that is held back is not idle") {
  const Shape shape = GENERATE(Shape::same_worker, Shape::across_an_exchange, Shape::in_a_queue);
  const mr::Simulation simulation{.seed = GENERATE(range<U64>(0, 4)),
                                  .workers = GENERATE(as<std::size_t>(), 1, 2, 3)};
  CHECK(sum(mr::simulate(simulation,
                         [=](mr::Worker& worker) { return count_late(worker, shape, 1h); })) == 0);
}

TEST_CASE("a source that is held back is not idle in real time") {
  CHECK(sum(mr::execute(each_group(), [](mr::Worker& worker) {
          return count_late(worker, Shape::same_worker, 100ms);
        })) == 0);
}

TEST_CASE("a stream with no records follows one that it meets") {
  const bool both_idle = GENERATE(false, true);
  const auto counts = mr::execute(each_group(), [=](mr::Worker& worker) {
    U64 counted = 0;
    mr::Input<U64> busy;
    mr::Input<U64> silent;
    mr::Probe<> probe;
    auto flow = worker.dataflow("two", [&](mr::Scope<>& scope) {
      const auto idle = both_idle ? std::optional<mr::Clock::duration>(20ms) : std::nullopt;
      scope.from(busy)
          .watermark(kItself, 0, idle)
          .on_time.concat(scope.from(silent).watermark(kItself, 0, 20ms).on_time)
          .by_key([](U64) { return 0; })
          .tumbling(10, kItself)
          .count()
          .inspect([&](auto window) { counted += window.value; })
          .probe(probe);
    });
    for (U64 event = 0; event <= 100; ++event) {
      busy.send(event);
    }
    worker.run_until(probe, 100);
    mr::Barrier(worker).wait();
    return counted;
  });
  CHECK(sum(counts) == 100 * counts.size());
}

TEST_CASE("a stream with no records follows none that it does not meet") {
  mr::simulate({.workers = GENERATE(as<std::size_t>(), 1, 2, 3)}, [](mr::Worker& worker) {
    mr::Input<U64> busy;
    mr::Input<U64> silent;
    mr::Probe<> probe;
    auto flow = worker.dataflow("apart", [&](mr::Scope<>& scope) {
      const auto first = scope.from(busy).watermark(kItself, 0, 1s);
      const auto second = scope.from(silent).watermark(kItself, 0, 1s);
      first.late.concat(second.late);
      second.on_time.probe(probe);
    });
    busy.send(100);
    CHECK(!worker.run_until([&] { return probe.reached(1); }, worker.fabric().now() + 1h));
    mr::Barrier(worker).wait();
  });
}

TEST_CASE("a worker that gets no keys is idle while records flow to the others") {
  mr::simulate({.seed = GENERATE(range<U64>(0, support::kSanitized ? 1 : 4)),
                .workers = GENERATE(as<std::size_t>(), 2, 3, 64)},
               [](mr::Worker& worker) {
                 mr::Input<U64> input;
                 mr::Probe<> probe;
                 auto flow = worker.dataflow("skewed", [&](mr::Scope<>& scope) {
                   scope.from(input).gather().watermark(kItself, 1000, 1s).on_time.probe(probe);
                 });
                 for (U64 event = 2000; event < 2020; ++event) {
                   input.send(event);
                   worker.run_until([] { return false; }, worker.fabric().now() + 100ms);
                 }
                 CHECK(probe.reached(1010));
               });
}

}  // namespace keyed::idle_test
