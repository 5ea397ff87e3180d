#include "support/groups.hpp"
#include "support/memory.hpp"

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <thread>

namespace progress_test {
using namespace support;
using namespace std::chrono_literals;
using Timed = std::vector<std::pair<U64, U64>>;

/// A barrier of the operating system's, which works between threads and forked processes.
class OsBarrier {
 public:
  explicit OsBarrier(std::size_t count)
      : barrier_(static_cast<pthread_barrier_t*>(
            ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
    pthread_barrierattr_t shared;
    ::pthread_barrierattr_init(&shared);
    ::pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    ::pthread_barrier_init(barrier_, &shared, static_cast<unsigned>(count));
  }
  ~OsBarrier() { ::munmap(barrier_, 4096); }
  void wait() const { ::pthread_barrier_wait(barrier_); }

 private:
  pthread_barrier_t* barrier_;
};

/// An input that is exchanged by value and probed, and what this worker saw of it.
struct Exchanged {
  explicit Exchanged(mr::Worker& own) : worker(own) {}
  void finish_epoch() {
    input.advance_to(input.time() + 1);
    worker.run_until(probe, input.time());
  }

  mr::Worker& worker;
  U64 seen = 0;
  mr::Input<U64> input;
  mr::Probe<> probe;
  mr::Flow flow = worker.dataflow("exchanged", [this](mr::Scope<>& scope) {
    scope.from(input).exchange(kItself).inspect([this](U64) { ++seen; }).probe(probe);
  });
};

rusage thread_usage() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage;
}

TEST_CASE("empty batches are not sent and hold no time") {
  const mr::Config config = each_group();
  const auto seen = mr::execute(config, [](mr::Worker& worker) {
    Timed own;
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("empty first", [&](mr::Scope<>& scope) {
      scope.from(input)
          .unary<U64>("Pad",
                      [](auto& in, auto& out) {
                        for (auto& batch : in) {
                          out.at(batch).give_batch({});
                          out.at(batch).give_batch(batch);
                        }
                      })
          .exchange(kItself)
          .inspect([&](U64 time, U64 n) { own.emplace_back(time, n); })
          .probe(probe);
    });
    for (U64 time = 0; time < 3; input.advance_to(++time)) {
      input.send(10 * time + worker.index());
    }
    input.close();
    worker.run_until(probe);
    return own;
  });
  Timed expected;
  for (U64 n = 0; n < 3 * config.workers; ++n) {
    expected.emplace_back(n / config.workers, n / config.workers * 10 + n % config.workers);
  }
  CHECK(merged(seen) == expected);
}

TEST_CASE("a probe that is asked before the first step has time 0 open") {
  CHECK_FALSE(mr::Probe<>().done());
  CHECK_NOTHROW(mr::execute(each_group(), [](mr::Worker& worker) {
    const Exchanged own(worker);
    expect(!own.probe.done() && !own.probe.complete(0) && own.probe.frontier()[0] == 0);
  }));
}

TEST_CASE("a notification asked for at construction comes once and after all records") {
  const std::size_t workers = GENERATE(1, 2, 3, 4);
  const auto counts =
      mr::execute(group(workers, GENERATE(true, false) ? 1 : workers), [](mr::Worker& worker) {
        std::vector<U64> notified;
        mr::Input<U64> input;
        auto flow = worker.dataflow("notify", [&](mr::Scope<>& scope) {
          const auto records = scope.from(input).exchange(kItself);
          mr::OperatorBuilder builder(scope, "Count");
          auto& in = builder.input(records);
          mr::Notifications<> waiting;
          waiting.request(builder.capability(builder.output<U64>().port));
          builder.build([&, count = U64{0}, own = std::move(waiting)]() mutable {
            for (auto& batch : in) {
              count += batch.size();
            }
            own.for_each_complete(in, [&](auto&) { notified.push_back(count); });
          });
        });
        for (U64 n = 0; n < 100; ++n) {
          input.send(n);
        }
        flow.wait();
        return notified;
      });
  CHECK(merged(counts).size() == workers);
  CHECK(sum(merged(counts)) == 100 * workers);
}

TEST_CASE("records wait for a worker that builds its graph much later") {
  const mr::Config config = each_group_of_several();
  const OsBarrier barrier(config.workers);
  const auto seen = mr::execute(config, [&](mr::Worker& worker) {
    if (worker.index() == 1) {
      barrier.wait();
      worker.step();
    }
    Exchanged own(worker);
    for (int i = 0; i < 1'000 && worker.index() == 0; ++i) {
      own.input.send(1);
    }
    own.input.advance_to(1);
    if (worker.index() != 1) {
      expect(!worker.run_until([&] { return own.probe.reached(1); }, mr::Clock::now() + 20ms));
      barrier.wait();
    }
    worker.run_until(own.probe, 1);
    return own.seen;
  });
  CHECK(seen[1] == 1'000);
  CHECK(sum(seen) == 1'000);
}

TEST_CASE("rounds of advance and an OS barrier and a wait never hang") {
  mr::Config config = each_group();
  config.spin = 1us;  // So that waits end both ways: while spinning, and asleep.
  const U64 rounds = kSanitized ? 2'000 : 100'000;
  const OsBarrier barrier(config.workers);
  const auto times = mr::execute(config, [&](mr::Worker& worker) {
    Exchanged own(worker);
    while (own.input.time() < rounds) {
      own.input.advance_to(own.input.time() + 1);
      barrier.wait();
      worker.run_until(own.probe, own.input.time());
    }
    return own.input.time();
  });
  CHECK(times == std::vector(config.workers, rounds));
}

TEST_CASE("a kept capability holds the frontier and stamps what is sent later") {
  const mr::Config config = each_group();
  const OsBarrier barrier(config.workers);
  const auto seen = mr::execute(config, [&](mr::Worker& worker) {
    Timed own;
    bool release = false;
    mr::Activator activator;
    mr::Input<U64> input;
    mr::Probe<> before;
    mr::Probe<> after;
    auto flow = worker.dataflow("keep", [&](mr::Scope<>& scope) {
      scope.from(input)
          .probe(before)
          .unary<U64>("Keep",
                      [&, kept = mr::Capability<>()](auto& in, auto& out) mutable {
                        activator = out.activator();
                        for (auto& batch : in) {
                          kept = out.retain(batch);
                        }
                        if (release && kept) {
                          out.at(kept).give(42);
                          kept.drop();
                        }
                      })
          .inspect([&](U64 time, U64 n) { own.emplace_back(time, n); })
          .probe(after);
    });
    input.advance_to(3);
    input.send(0);
    input.advance_to(9);
    worker.run_until(before, 9);
    expect(after.frontier()[0] == 3);
    barrier.wait();
    release = true;
    activator.activate();
    worker.run_until(after, 9);
    return own;
  });
  CHECK(merged(seen) == Timed(config.workers, {3, 42}));
}

TEST_CASE("a million advances with no data leave memory flat") {
  const U64 advances = kSanitized ? 10'000 : 1'000'000;
  const auto growth = mr::execute(each_group(), [&](mr::Worker& worker) {
    Exchanged own(worker);
    own.finish_epoch();
    const std::size_t before = peak_resident_bytes();
    while (own.input.time() < advances) {
      own.input.advance_to(own.input.time() + 1);
      if (own.input.time() % 16 == 0) {
        worker.step();
      }
    }
    own.finish_epoch();
    return peak_growth_since(before);
  });
  CHECK((kSanitized || *std::max_element(growth.begin(), growth.end()) < 2 << 20));
}

TEST_CASE("a capability of one output cannot be used on another") {
  const mr::Config config = each_group();
  const auto program = [](mr::Worker& worker) {
    auto flow = worker.dataflow("mixed up", [](mr::Scope<>& scope) {
      mr::OperatorBuilder builder(scope, "Two");
      auto first = builder.output<U64>();
      auto second = builder.output<U64>();
      second.stream.inspect([](U64) { std::abort(); });
      builder.build([second, capability = builder.capability(first.port)] {
        second.port.at(capability).give(1);
      });
    });
  };
  CHECK_THROWS_WITH(mr::execute(config, program), says("\"Two\"") && says("of another output"));
}

TEST_CASE("a worker with an open and silent input sleeps") {
  const auto wake_ups = mr::execute(each_group(), [](mr::Worker& worker) {
    Exchanged own(worker);
    own.finish_epoch();
    int looks = 0;
    worker.run_until([&] { return ++looks < 0; }, mr::Clock::now() + 1s);
    const rusage usage = thread_usage();
    expect(kSanitized || (usage.ru_utime.tv_sec == 0 && usage.ru_utime.tv_usec < 200'000));
    return looks;
  });
  CHECK(*std::max_element(wake_ups.begin(), wake_ups.end()) < 30);
}

// What made this slow elsewhere is workers that spin or poll while the one they wait for has no
// CPU, so the test counts how often they look. The benchmarks time it.
TEST_CASE("four workers on one CPU need a few steps for each tiny epoch") {
  constexpr U64 kEpochs = 5'000;
  mr::Config config = group(4, GENERATE(1, 4));
  config.placement.policy = mr::Placement::Policy::list;
  config.placement.cpus.assign(4, mr::Topology::local().cpus()[0].id);
  const auto looks = mr::execute(config, [](mr::Worker& worker) {
    Exchanged own(worker);
    U64 count = 0;
    while (own.input.time() < kEpochs) {
      own.input.send(own.input.time());
      own.input.advance_to(own.input.time() + 1);
      worker.run_until([&] { return ++count, own.probe.reached(own.input.time()); });
    }
    return count;
  });
  CHECK(sum(looks) < 4 * kEpochs * 12);
}

}  // namespace progress_test
