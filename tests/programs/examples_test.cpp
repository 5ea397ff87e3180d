#include "support/catch.hpp"
#include "support/shell.hpp"

namespace examples_test {
using support::says;

TEST_CASE("each layer's example runs") {
  const support::Shell shell;
  CHECK(shell.run("fabric_ring --workers 3 --processes 2").out == "500500\n500500\n500500\n");
  CHECK_THAT(shell.run("tasklets").out, says("the timer fired") && says("the thread called"));
  CHECK(shell.run("hello --workers 1").out == "285\n");
}

TEST_CASE("a program with no flags of its own has help and refuses unknown flags") {
  const support::Shell shell;
  const auto help = shell.run("hello --help");
  CHECK(help.status == 0);
  CHECK_THAT(help.out, says("usage: hello") && says("--workers N"));
  const auto mistyped = shell.run("hello --worker 2");
  CHECK(mistyped.status == 1);
  CHECK_THAT(mistyped.err, says("unknown flag --worker") && says("declare it"));
}

TEST_CASE("a binding that is refused to all workers is warned of once") {
  const auto outcome = support::Shell().run(
      "HWLOC_SYNTHETIC='numa:1 core:4 pu:1' hello --workers 4 --processes 2 2>&1 | grep -c 'not "
      "bound'");
  CHECK(outcome.out == "1\n");
}

TEST_CASE("columnar counts every word and allocates nothing once warm") {
  const support::Shell shell;
  const auto outcome =
      shell.run(std::string("columnar --rounds 60 --workers 2 --processes ") + GENERATE("1", "2"));
  CHECK(outcome.status == 0);
  CHECK_THAT(outcome.out, says("1560000 words in 60 rounds") &&
                              says("steady state: 0 allocations, 0 frees, 0 mappings"));
}

TEST_CASE("columnar names a bad flag") {
  const support::Shell shell;
  CHECK_THAT(shell.run("columnar --rounds many").err, says("--rounds needs a whole number"));
  CHECK(shell.run("columnar --what").status == 2);
}

}  // namespace examples_test
