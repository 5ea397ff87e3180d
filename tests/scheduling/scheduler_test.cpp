#include <millrace/fabric/local_fabric.hpp>
#include <millrace/scheduling/scheduler.hpp>

#include "support/catch.hpp"

#include <atomic>
#include <thread>

namespace scheduler_test {
namespace mr = millrace;
using namespace std::chrono_literals;

std::string render(mr::Activations& activations) {
  std::string text;
  activations.for_each([&](mr::Activations& child) {
    text += '(' + std::to_string(child.index()) + render(child) + ')';
  });
  return text;
}

struct Fixture {
  mr::LocalFabric fabric;
  mr::Scheduler scheduler{fabric};
};

TEST_CASE_METHOD(Fixture, "a tasklet gets the tree of what was asked for once and in order") {
  std::string seen;
  const std::uint32_t id =
      scheduler.spawn([&](mr::Activations& tree) { return seen = render(tree), true; });
  scheduler.activate({id, 7, 2});
  scheduler.activate({id, 3});
  scheduler.activate({id, 7, 1});
  scheduler.activate({id, 7, 2});
  CHECK(scheduler.step());
  CHECK(seen == "(3)(7(1)(2))");
  CHECK_FALSE(scheduler.step());
}

TEST_CASE_METHOD(Fixture, "a later child runs in the same step and an earlier one in the next") {
  std::string seen;
  scheduler.spawn([&](mr::Activations& tree) {
    tree.for_each([&](mr::Activations& child) {
      seen += std::to_string(child.index());
      if (child.index() == 5) {
        scheduler.activate({0, 9});
        scheduler.activate({0, 1});
      }
    });
    return true;
  });
  scheduler.activate({0, 5});
  scheduler.step();
  CHECK(seen == "59");
  scheduler.step();
  CHECK(seen == "591");
}

TEST_CASE_METHOD(Fixture, "a step runs only what is active") {
  int runs = 0;
  for (int i = 0; i < 10'000; ++i) {
    scheduler.spawn([&](mr::Activations&) { return ++runs > 0; });
  }
  scheduler.step();
  scheduler.activate({5'000});
  scheduler.step();
  CHECK(runs == 10'001);
}

TEST_CASE_METHOD(Fixture, "timers fire in order and not early") {
  std::string seen;
  const auto start = mr::Clock::now();
  scheduler.spawn([&](mr::Activations& tree) { return (seen += render(tree)).size() < 6; });
  scheduler.activator({0, 2}).activate_at(start + 20ms);
  scheduler.activator({0, 1}).activate_at(start + 5ms);
  scheduler.run();
  CHECK(seen == "(1)(2)");
  CHECK(mr::Clock::now() - start >= 20ms);
}

TEST_CASE_METHOD(Fixture, "no activation from another thread is lost") {
  constexpr int kRounds = 2'000;
  std::atomic<int> asked = 0;
  std::atomic<int> answered = 0;
  scheduler.spawn([&](mr::Activations&) { return (answered = asked.load()) < kRounds; });
  const std::jthread thread([&, remote = scheduler.activator({0}).remote()] {
    while (asked < kRounds) {
      ++asked;
      remote.activate();
      while (answered < asked) {
        std::this_thread::sleep_for(1us);
      }
    }
  });
  scheduler.run();
  CHECK(answered == kRounds);
}

TEST_CASE("activators do nothing once their tasklet or worker is gone") {
  mr::RemoteActivator remote;
  {
    Fixture own;
    own.scheduler.spawn([](mr::Activations&) { return false; });
    const mr::Activator activator = own.scheduler.activator({0, 4});
    remote = activator.remote();
    activator.activate_after(1h);
    own.scheduler.step();
    activator.activate();
    remote.activate();
    CHECK_FALSE(own.scheduler.step());
    CHECK_THROWS_WITH(own.scheduler.run_until([] { return false; }),
                      support::says("can never end"));
    CHECK_THROWS_WITH(own.scheduler.activate({1}), support::says("no tasklet has this address"));
  }
  remote.activate();
}

TEST_CASE_METHOD(Fixture, "a message activates the tasklet that listens to its channel") {
  auto channel = fabric.channel<int>();
  int total = 0;
  const std::uint32_t id = scheduler.spawn([&](mr::Activations&) {
    while (const auto batch = channel.pull()) {
      total += (*batch)[0];
    }
    return true;
  });
  scheduler.listen(channel.id(), scheduler.activator({id}));
  scheduler.step();
  channel.to(0).give(4);
  channel.flush();
  scheduler.step();
  CHECK(total == 4);
}

TEST_CASE_METHOD(Fixture, "stepping inside a tasklet is refused") {
  scheduler.spawn([&](mr::Activations&) { return scheduler.step(); });
  CHECK_THROWS_WITH(scheduler.step(), support::says("cannot step or wait inside"));
}

}  // namespace scheduler_test
