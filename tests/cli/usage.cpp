#include "support/catch.hpp"
#include "support/shell.hpp"

namespace usage_tests {

using support::says;

TEST_CASE("help and the version go to standard output") {
  const support::Shell shell;
  CHECK_THAT(shell.run("millrace --version").out, says("millrace 0."));
  CHECK_THAT(shell.run("millrace --help").out, says("topology"));
  const support::Outcome help = shell.run("millrace topology --help");
  CHECK(help.status == 0);
  CHECK_THAT(help.out, says("--placement HOW"));
}

TEST_CASE("a mistake on the command line exits with 2 and points to the help") {
  const std::string words =
      GENERATE("", "nonsense", "topology --nonsense", "topology --workers", "topology extra",
               "topology --workers 0", "topology --workers -1", "topology --workers 2x",
               "topology --workers 1025", "topology --bind tightly");
  const support::Outcome outcome = support::Shell().run("millrace " + words);
  CAPTURE(words);
  CHECK(outcome.status == 2);
  CHECK(outcome.out.empty());
  CHECK_THAT(outcome.err, says("--help"));
}

TEST_CASE("output that cannot be written is a failure") {
  const support::Outcome outcome = support::Shell().run("millrace topology >/dev/full");
  CHECK(outcome.status == 1);
  CHECK_THAT(outcome.err, says("cannot write"));
}

}  // namespace usage_tests
