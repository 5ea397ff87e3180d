#include "support/catch.hpp"
#include "support/shell.hpp"

namespace pipeline_test {
using support::says;

const std::string kRun = "mkdir shm; MILLRACE_SHM_DIR=$PWD/shm '" PIPELINE_SCRIPT
                         "' \"$(dirname \"$(command -v pipeline_parse)\")\" ";

TEST_CASE("the pipeline of three programs sums each minute") {
  const support::Shell shell;
  shell.write("in", "0 west 1\n59 east 2\n59 west 3\n130 east 4\n");
  const auto outcome = shell.run(kRun + "in && ls shm");
  CHECK(outcome.status == 0);
  CHECK(outcome.out == "0 east 2\n0 west 4\n120 east 4\n");
}

TEST_CASE("a failure travels down the pipeline after the minutes that were complete") {
  const support::Shell shell;
  shell.write("in", "0 west 1\n61 west 2\nnonsense\n");
  const auto outcome = shell.run(kRun + "in");
  CHECK(outcome.status == 1);
  CHECK(outcome.out == "0 west 1\n");
  CHECK_THAT(outcome.err, says("line 3 is not") && says("pipeline_print: stream"));
}

}  // namespace pipeline_test
