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
