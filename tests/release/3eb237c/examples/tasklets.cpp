// Layer 2 alone: a tasklet with two children, one run by a timer and one by another thread.
#include <millrace/millrace.hpp>

#include <iostream>
#include <thread>

namespace mr = millrace;
using namespace std::chrono_literals;

int main() {
  mr::LocalFabric fabric;
  mr::Scheduler scheduler(fabric);

  int remaining = 2;
  const std::uint32_t id = scheduler.spawn([&](mr::Activations& activations) {
    activations.for_each([&](mr::Activations& child) {
      std::cout << (child.index() == 0 ? "the timer fired\n" : "the thread called\n");
      --remaining;
    });
    return remaining > 0;  // True while it is unfinished.
  });

  scheduler.activator({id, 0}).activate_after(10ms);
  const std::jthread thread(
      [remote = scheduler.activator({id, 1}).remote()] { remote.activate(); });
  scheduler.run();  // Sleeps whenever nothing is active.
}
