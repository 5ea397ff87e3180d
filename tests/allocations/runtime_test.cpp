#include <millrace/allocations.hpp>

#include "support/groups.hpp"
#include "support/memory.hpp"

#include <sys/mman.h>
#include <thread>

namespace runtime_test {
using namespace support;
using namespace std::chrono_literals;

struct Word {
  std::string text;
  std::int64_t diff;
};

TEST_CASE("the counter sees malloc and new and free and mmap") {
  const mr::AllocationCounter counter;
  delete new std::vector<char>(1000);
  ::munmap(::mmap(nullptr, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
  const mr::AllocationCounts counts = counter.counts();
  CHECK(counts.allocations == 2);
  CHECK(counts.frees == 2);
  CHECK(counts.mappings == 1);
  CHECK(counts.by_size[10] == 1);
  CHECK_THAT(counts.histogram(), says("1024 B"));
}

TEST_CASE("data and progress and scheduling allocate nothing once warm") {
  const mr::Config config = each_group();
  const int per_epoch = GENERATE(1, 10'000);
  const auto calls = mr::execute(config, [&](mr::Worker& worker) {
    mr::Input<std::string> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("busy", [&](mr::Scope<>& scope) {
      const auto sizes =
          scope.from(input)
              .flat_map<Word>(
                  [n = 0](std::string_view line, auto& out) mutable { out.give(line, ++n); })
              .exchange([](mr::View<Word> word) { return mr::get<&Word::diff>(word); })
              .unary<U64>("Count", [counts = mr::Notifications<mr::Epoch, U64>()](
                                       auto& in, auto& out) mutable {
                for (auto& batch : in) {
                  counts.request(out.retain(batch)) += batch.size();
                  out.activator().activate_after(1us);
                }
                counts.for_each_complete(
                    in, [&](auto& capability, U64) { out.at(capability).give(3); });
              });
      scope
          .nested("countdown",
                  [&](auto& inner) {
                    const auto back = inner.template feedback<U64>({0, 1});
                    const auto round =
                        inner.enter(sizes.broadcast()).concat(back.stream()).exchange(kItself);
                    back.connect(
                        round.filter([](U64 n) { return n > 0; }).map([](U64 n) { return n - 1; }));
                    return round.leave(scope);
                  })
          .probe(probe);
    });
    const auto run_epochs = [&](int epochs) {
      for (; epochs > 0; --epochs) {
        for (int i = 0; i < per_epoch; ++i) {
          input.send("a line that is too long for the small string optimisation");
        }
        input.advance_to(input.time() + 1);
        worker.run_until(probe, input.time());
      }
    };
    run_epochs(2);
    const mr::AllocationCounter counter;
    run_epochs(per_epoch == 1 ? 300 : 5);
    return counter.counts().calls();
  });
  CHECK(sum(calls) == 0);
}

TEST_CASE("a feeder and its worker allocate nothing once warm") {
  const auto calls = mr::execute(group(1), [](mr::Worker& worker) {
    U64 feeder_calls = 0;
    mr::Feeder<U64> feeder;
    mr::Probe<> probe;
    std::jthread thread;
    auto flow =
        worker.dataflow("fed", [&](mr::Scope<>& scope) { scope.from(feeder).probe(probe); });
    thread = std::jthread([&] {
      const auto feed_until = [&](U64 time) {
        for (; feeder.time() < time; feeder.advance_to(feeder.time() + 1)) {
          feeder.send(1);
        }
      };
      feed_until(500);
      const mr::AllocationCounter counter;
      feed_until(3'000);
      feeder_calls = counter.counts().calls();
    });
    worker.run_until(probe, 500);
    const mr::AllocationCounter counter;
    worker.run_until(probe, 3'000);
    const U64 worker_calls = counter.counts().calls();
    thread.join();
    feeder.close();
    return worker_calls + feeder_calls;
  });
  CHECK(calls[0] == 0);
}

TEST_CASE("memory goes back to the system after a gibibyte burst and silence") {
  constexpr std::size_t kSlack = std::size_t{24} << 20;
  const auto growth = mr::execute(group(2, GENERATE(1, 2)), [](mr::Worker& worker) {
    const std::size_t before = resident_bytes();
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("hoard", [&](mr::Scope<>& scope) {
      using Batches = std::vector<mr::Batch<U64>>;
      scope.from(input)
          .gather(1)
          .unary<U64>(
              "Keep",
              [kept = mr::Notifications<mr::Epoch, Batches>()](auto& in, auto& out) mutable {
                for (auto& batch : in) {
                  kept.request(out.retain(batch)).push_back(batch);
                }
                kept.for_each_complete(in, [](auto&) {});
              })
          .probe(probe);
    });
    const std::vector<U64> mebibyte(1 << 17);
    for (int i = 0; i < 1024 && worker.index() == 0; ++i) {
      input.send_all(mebibyte);
    }
    input.advance_to(1);
    worker.run_until(probe, 1);
    // The test's deadline is what fails if the memory stays.
    while (resident_bytes() > before + kSlack) {
      worker.run_until([] { return false; }, mr::Clock::now() + 50ms);
    }
    return peak_growth_since(before);
  });
  CHECK(growth[1] > std::size_t{900} << 20);
}

}  // namespace runtime_test
