#include <millrace/allocations.hpp>

#include "observe/subject.hpp"

namespace watched_test {
using namespace observe;

TEST_CASE("a worker that is watched and traced allocates nothing once warm") {
  const Place place;
  mr::Config config = group(1);
  config.trace = place.path("trace.json");
  config.trace_limit_bytes = 4 << 20;
  Subject subject([&](Signals& signals) {
    run_pipeline(config, "Work", kIgnore, [&](auto& worker, auto& input, auto& probe) {
      input.advance_to(U64{1} << 63);  // Its digits are too many for a short string.
      run_epoch(worker, input, probe);
      run_epoch(worker, input, probe);
      const mr::AllocationCounter counter;
      for (++signals.ready; !signals.stop;) {
        run_epoch(worker, input, probe);
      }
      expect(counter.counts().calls() == 0);
    });
  });
  subject.await_ready(1);
  GroupWatch watch("");
  for (int i = 0; i < 5; ++i) {
    CHECK(watch.sample(1ms, kLongPatience)->workers[0].reported);
  }
  subject.signals().stop = true;
  CHECK(subject.wait() == 0);
}

}  // namespace watched_test
