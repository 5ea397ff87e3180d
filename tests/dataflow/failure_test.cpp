#include "support/groups.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <atomic>
#include <csignal>
#include <random>
#include <thread>

namespace failure_test {
using namespace support;
using namespace std::chrono_literals;

/// Words that the test and its workers share, also across a fork.
struct Shared {
  std::array<std::atomic<U64>, 4> promised;  // Each worker's input time.
  std::array<std::atomic<U64>, 4> reached;   // What its probe has reported.
  std::array<std::atomic<pid_t>, 4> pids;

  static Shared& make() {
    return *::new (::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Shared{};
  }
};

/// Runs epochs with an exchange until `before_epoch(time)` gives false.
void run_epochs(mr::Worker& worker, Shared& shared, mr::FunctionRef<bool(U64)> before_epoch) {
  mr::Input<U64> input;
  mr::Probe<> probe;
  auto flow = worker.dataflow(
      "epochs", [&](mr::Scope<>& scope) { scope.from(input).exchange(kItself).probe(probe); });
  shared.pids[worker.index()] = ::getpid();
  for (U64 time = 1; before_epoch(time); ++time) {
    for (U64 n = 0; n < time % 7 * 50; ++n) {
      input.send(n);
    }
    shared.promised[worker.index()] = time;
    input.advance_to(time);
    worker.run_until(probe, time);
    shared.reached[worker.index()] = probe.done() ? ~U64{0} : probe.frontier()[0];
  }
}

std::optional<mr::WorkerError> failure_of(const mr::Config& config,
                                          mr::FunctionRef<void(mr::Worker&)> program) {
  try {
    mr::execute(config, [&](mr::Worker& worker) { program(worker); });
  } catch (const mr::WorkerError& error) {
    return error;
  }
  return std::nullopt;
}

TEST_CASE("a worker that throws stops the others and the caller gets the cause") {
  const mr::Config config = each_group();
  Shared& shared = Shared::make();
  const auto error = failure_of(config, [&](mr::Worker& worker) {
    run_epochs(worker, shared, [&](U64 time) {
      if (time == 5 && worker.index() + 1 == worker.peers()) {
        std::this_thread::sleep_for(10ms);
        throw std::out_of_range("boom");
      }
      return true;
    });
  });
  REQUIRE(error);
  CHECK(error->worker() == config.workers - 1);
  CHECK_THAT(error->what(), says("boom"));
  CHECK(*std::max_element(shared.reached.begin(), shared.reached.end()) == 4);
  if (config.processes == 1) {
    CHECK_THROWS_AS(std::rethrow_exception(error->cause()), std::out_of_range);
  }
}

TEST_CASE("an operator's exception reaches the caller also through a handle in a container") {
  const auto error = failure_of(each_group(), [](mr::Worker& worker) {
    mr::Input<U64> input;
    std::vector<mr::Flow> flows;
    flows.push_back(worker.dataflow("throws", [&](mr::Scope<>& scope) {
      scope.from(input).gather().inspect([](U64) { throw std::runtime_error("bad record"); });
    }));
    input.send(1);
  });
  REQUIRE(error);
  CHECK(error->worker() == 0);
  CHECK_THAT(error->what(), says("bad record"));
}

TEST_CASE("a process that exits early or crashes is reported") {
  const int signal = GENERATE(0, SIGABRT, SIGKILL);
  Shared& shared = Shared::make();
  const auto error = failure_of(group(3, 3), [&](mr::Worker& worker) {
    run_epochs(worker, shared, [&](U64 time) {
      if (time == 3 && worker.index() == 1) {
        ::prctl(PR_SET_DUMPABLE, 0);
        signal == 0 ? ::_exit(0) : static_cast<void>(::raise(signal));
      }
      return true;
    });
  });
  REQUIRE(error);
  CHECK(error->worker() == 1);
  CHECK_THAT(error->what(),
             says(signal == 0 ? "exited early" : "signal " + std::to_string(signal)));
}

TEST_CASE("a kill at a random moment never lets an unfinished time complete") {
  const char* asked = std::getenv("MILLRACE_KILLS");
  std::mt19937 random(3);
  Shared& shared = Shared::make();
  for (U64 kills = asked != nullptr ? mr::detail::parse_count("MILLRACE_KILLS", asked) : 25;
       kills > 0; --kills) {
    ::new (&shared) Shared{};
    const std::size_t victim = random() % 3;
    const std::chrono::microseconds delay(random() % 5'000);
    const auto error = failure_of(group(3, 3), [&](mr::Worker& worker) {
      if (worker.index() == victim) {
        std::thread([delay] {
          std::this_thread::sleep_for(delay);
          ::kill(::getpid(), SIGKILL);
        }).detach();
      }
      run_epochs(worker, shared, [](U64) { return true; });
    });
    REQUIRE(error);
    REQUIRE(error->worker() == victim);
    REQUIRE(*std::max_element(shared.reached.begin(), shared.reached.end()) <=
            shared.promised[victim]);
  }
}

TEST_CASE("a stopped worker is not a dead one") {
  Shared& shared = Shared::make();
  CHECK_FALSE(failure_of(group(2, 2), [&](mr::Worker& worker) {
    std::jthread waker;
    run_epochs(worker, shared, [&](U64 time) {
      if (time == 3 && worker.index() == 0) {
        ::kill(shared.pids[1], SIGSTOP);
        waker = std::jthread([&] {
          std::this_thread::sleep_for(1500ms);
          ::kill(shared.pids[1], SIGCONT);
        });
      }
      return time < 6;
    });
  }));
}

TEST_CASE("no worker process outlives its parent") {
  const int signal = GENERATE(SIGINT, SIGKILL);
  Shared& shared = Shared::make();
  if (::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) {
    support::skip(
        "orphans cannot be adopted here, as under qemu-user, so their end cannot be seen");
    return;
  }
  const pid_t parent = ::fork();
  if (parent == 0) {
    ::signal(SIGINT, SIG_DFL);
    failure_of(group(2, 2),
               [&](mr::Worker& worker) { run_epochs(worker, shared, [](U64) { return true; }); });
    ::_exit(1);
  }
  while (shared.reached[0] == 0) {
    std::this_thread::sleep_for(1ms);
  }
  ::kill(parent, signal);
  for (const pid_t pid : {parent, shared.pids[0].load(), shared.pids[1].load()}) {
    CHECK(::waitpid(pid, nullptr, 0) == pid);
  }
  mr::execute(group(1), [](mr::Worker&) {});  // Collects what the killed run left.
}

#ifndef __SANITIZE_THREAD__
TEST_CASE("processes are not forked from a program that has threads") {
  const std::jthread other([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::this_thread::sleep_for(1ms);
    }
  });
  CHECK_THROWS_WITH(mr::execute(group(2, 2), [](mr::Worker&) {}), says("has other threads"));
}
#endif

TEST_CASE("workers that build different graphs are told the first difference") {
  const mr::Config config = each_group_of_several();
  const bool extra_operator = GENERATE(true, false);
  const auto error = failure_of(config, [&](mr::Worker& worker) {
    const auto run = [&](auto record) {
      mr::Input<decltype(record)> input;
      auto flow = worker.dataflow("differs", [&](mr::Scope<>& scope) {
        auto stream = scope.from(input);
        if (extra_operator && worker.index() == 1) {
          stream = stream.filter([](auto) { return true; });
        }
        stream.broadcast().inspect([&](auto got) { expect(got == record); });
      });
      input.send(record);
    };
    !extra_operator&& worker.index() == 1 ? run(1.5) : run(U64{1});
  });
  REQUIRE(error);
  CHECK_THAT(error->what(), says("built different dataflows") &&
                                (extra_operator ? says("operator 1") && says("\"Filter\"")
                                                : says("operator 0") && says("double")));
}

TEST_CASE("a wait that nothing can end fails and names the forgotten input") {
  const mr::Config config = each_group();
  const auto error = failure_of(config, [](mr::Worker& worker) {
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow(
        "forgot", [&](mr::Scope<>& scope) { scope.from(input).exchange(kItself).probe(probe); });
    input.advance_to(worker.index() + 1 == worker.peers() ? 2 : 5);
    worker.run_until(probe, 5);
  });
  REQUIRE(error);
  CHECK_THAT(error->what(),
             says("time 2 is held by a capability of \"Input\" (failure_test.cpp:") &&
                 says("on worker " + std::to_string(config.workers - 1)));
}

TEST_CASE("a wait for a worker that has returned fails and names it") {
  const auto error = failure_of(group(2, GENERATE(1, 2)), [](mr::Worker& worker) {
    if (worker.index() == 0) {
      mr::Input<U64> input;
      auto flow = worker.dataflow("alone", [&](mr::Scope<>& scope) { scope.from(input); });
    }
  });
  REQUIRE(error);
  CHECK_THAT(error->what(), says("no answer from worker 1"));
}

TEST_CASE("explain tells unread messages from backpressure") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric, {.memory_bytes = 64 << 10});
  mr::Probe<> probe;
  auto flow = worker.dataflow("jam", [&](mr::Scope<>& scope) {
    scope
        .source<U64>("Fast",
                     [](auto& capability, auto& out) {
                       while (!out.throttled()) {
                         out.at(capability).give(1);
                       }
                     })
        .unary<U64>("Asleep", [](auto&, auto& out) { out.activator().activate_after(1h); })
        .probe(probe);
  });
  const mr::Explanation explanation = worker.explain(probe);
  flow.cancel();
  REQUIRE(explanation.holds.size() == 2);
  CHECK_THAT(explanation.text(), says("time 0 is held by backpressure on \"Fast\"") &&
                                     says("by messages in flight to \"Asleep\""));
}

TEST_CASE("a feeder that an exception destroys fails the dataflow instead of ending it") {
  const auto error = failure_of(group(1), [](mr::Worker& worker) {
    mr::Feeder<U64> feeder;
    auto flow = worker.dataflow("fed", [&](mr::Scope<>& scope) { scope.from(feeder); });
    error_of([&] {
      const mr::Feeder<U64> own = std::move(feeder);
      throw mr::Error("the socket broke");
    });
  });
  REQUIRE(error);
  CHECK_THAT(error->what(), says("its input is incomplete"));
}

TEST_CASE("a result past the limit on a file's size is an error that names the limit") {
  rlimit before{};
  ::getrlimit(RLIMIT_FSIZE, &before);
  const rlimit small{100'000, before.rlim_max};
  ::setrlimit(RLIMIT_FSIZE, &small);
  const std::string error = error_of(
      [] { mr::execute(group(2, 2), [](mr::Worker&) { return std::string(200'000, 'x'); }); });
  ::setrlimit(RLIMIT_FSIZE, &before);
  CHECK_THAT(error, says("ulimit -f"));
}

}  // namespace failure_test
