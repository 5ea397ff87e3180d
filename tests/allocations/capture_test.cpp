#include <millrace/allocations.hpp>

#include "../capture/temporary_folder.hpp"
#include "support/groups.hpp"

namespace capture_test {
using namespace support;

TEST_CASE("capturing to a file and replaying it allocate nothing once warm") {
  const samples::TemporaryFolder folder;
  const auto calls = mr::execute(group(1), [&](mr::Worker& worker) {
    constexpr U64 kEpochs = 400;
    std::optional<mr::AllocationCounter> counter;
    mr::Input<U64> input;
    mr::Probe<> written;
    auto writing = worker.dataflow("capture", [&](mr::Scope<>& scope) {
      scope.from(input).probe(written).capture(folder.path);
    });
    while (input.time() < kEpochs) {
      for (U64 n = 0; n < 500; ++n) {
        input.send(n);
      }
      input.advance_to(input.time() + 1);
      worker.run_until(written, input.time());
      if (input.time() == 3) {
        counter.emplace();
      }
    }
    const U64 while_writing = counter->counts().calls();
    writing.wait();

    mr::Probe<> read;
    auto reading = worker.dataflow(
        "replay", [&](mr::Scope<>& scope) { scope.replay<U64>(folder.path).probe(read); });
    worker.run_until(read, 3);
    counter.emplace();
    worker.run_until(read, kEpochs / 2);
    return std::pair(while_writing, U64{counter->counts().calls()});
  });
  CHECK(calls[0] == std::pair<U64, U64>(0, 0));
}

}  // namespace capture_test
