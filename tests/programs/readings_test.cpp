#include "support/catch.hpp"
#include "support/shell.hpp"

namespace readings_test {
using support::says;

TEST_CASE("readings gives the same hours from a file and from a pipe on any workers") {
  const support::Shell shell;
  REQUIRE(shell.run("readings --make 28800 rows").status == 0);
  std::string expected;
  for (const char* hour : {"1704067200\t", "1704070800\t"}) {
    for (const char* sensor : {"0", "1", "2", "3"}) {
      expected += std::string(hour) + sensor + "\t49\t49.5\t28.8661\n";
    }
  }
  for (const std::string flags :
       {"--workers 1", "--workers 2 --processes 2", "--workers 3", "--workers 64"}) {
    INFO(flags);
    CHECK(shell.run("readings rows " + flags).out == expected);
    // The pieces end in the middle of rows.
    CHECK(shell.run("(sleep 0.1; dd bs=1001 status=none < rows) | readings /dev/stdin " + flags)
              .out == expected);
  }
}

TEST_CASE("readings names what it cannot read") {
  const support::Shell shell;
  shell.write("short", std::string(17, 'x'));
  shell.write("empty", "");
  CHECK_THAT(shell.run("readings short").err, says("short ends in the middle of a row"));
  CHECK_THAT(shell.run("head -c 15 short | readings /dev/stdin").err, says("middle of a row"));
  CHECK_THAT(shell.run("readings absent").err, says("absent: No such file"));
  CHECK_THAT(shell.run("readings .").err, says("Is a directory"));
  CHECK(shell.run("readings empty").status == 0);
}

}  // namespace readings_test
