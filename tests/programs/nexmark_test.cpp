#include "support/catch.hpp"
#include "support/shell.hpp"

#include <algorithm>

namespace nexmark_test {
using support::says;

TEST_CASE("nexmark's queries equal the sequential computation in every shape of group") {
  const support::Shell shell;
  const std::string query = GENERATE("3", "5", "8");
  const std::string command = "nexmark --events 30000 --print --query " + query;
  const std::string alone = shell.run(command + " --workers 1").out;
  CHECK(std::count(alone.begin(), alone.end(), '\n') >= 15);
  for (const char* group : {"2", "3", "2 --processes 2", "3 --processes 2", "5 --processes 5"}) {
    const auto outcome = shell.run(command + " --workers " + group);
    CHECK(outcome.status == 0);
    CHECK_THAT(outcome.err, says("query " + query) && says("equal to the sequential"));
    CHECK(outcome.out == alone);
  }
}

TEST_CASE("nexmark with the first release's flags prints what it did then") {
  CHECK(support::Shell().run("nexmark --events 30000 --print | cksum").out == "1444789507 43632\n");
}

TEST_CASE("nexmark runs with no events and names a bad flag") {
  const support::Shell shell;
  CHECK_THAT(shell.run("nexmark --events=0").out, says("query 8: 0 results, equal"));
  CHECK_THAT(shell.run("nexmark --query 23").err, says("--query") && says("22"));
  CHECK_THAT(shell.run("nexmark --input nowhere").err, says("nowhere/person.csv"));
  CHECK_THAT(shell.run("nexmark --input . --events 3").err, says("not for --input"));
  CHECK_THAT(shell.run("nexmark --events").err, says("--events needs a value"));
  CHECK(shell.run("nexmark --what").status == 2);
}

}  // namespace nexmark_test
