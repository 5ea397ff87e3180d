#include "support/groups.hpp"

namespace building_test {
using namespace support;

TEST_CASE("an input's frontier is refused while its dataflow is being built") {
  mr::LocalFabric fabric;
  mr::Worker worker(fabric);
  mr::Input<U64> input;
  std::string error;
  bool ended = false;
  auto flow = worker.dataflow("early", [&](mr::Scope<>& scope) {
    mr::OperatorBuilder<> builder(scope, "Early");
    auto& port = builder.input(scope.from(input));
    error = error_of([&] { static_cast<void>(port.frontier()); });
    builder.build([&] { ended = port.frontier().empty(); });
  });
  CHECK_THAT(error, says("no frontier while its dataflow is being built"));
  CHECK(flow.wait());
  CHECK(ended);
}

}  // namespace building_test
