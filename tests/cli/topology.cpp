#include <sched.h>

#include <boost/json.hpp>
#include <future>

#include "support/catch.hpp"
#include "support/deny.hpp"
#include "support/shell.hpp"

namespace topology_tests {

using support::says;

std::vector<std::int64_t> of_workers(const support::Outcome& outcome, const char* key) {
  const boost::json::value machine = boost::json::parse(outcome.out);
  std::vector<std::int64_t> values;
  for (const auto& worker : machine.at("workers").as_array()) {
    values.push_back(worker.at(key).as_int64());
  }
  return values;
}

TEST_CASE("topology gives each worker's index and CPU and node as JSON") {
  const support::Outcome outcome = support::Shell().run(
      "millrace topology --input 'package:2 numa:1 l3:1 core:2 pu:2' --placement=spread --json");
  CHECK(outcome.err.empty());
  CHECK(of_workers(outcome, "index") == std::vector<std::int64_t>{0, 1, 2, 3});
  CHECK(of_workers(outcome, "cpu") == std::vector<std::int64_t>{0, 4, 2, 6});
  CHECK(of_workers(outcome, "node") == std::vector<std::int64_t>{0, 1, 0, 1});
}

TEST_CASE("topology draws the plan on the machine") {
  const support::Outcome outcome = support::Shell().run(
      "millrace topology --input 'package:2 numa:1 l3:1 core:2 pu:2' --workers 3 --process-per "
      "node");
  CHECK_THAT(outcome.out, says("2 sockets, 2 nodes, 2 L3 groups, 4 cores, 8 usable CPUs"));
  CHECK_THAT(outcome.out, says("socket 1\n  node 1: 1 GiB\n    L3 1    [4:w2 5] [6 7]\n"));
  CHECK_THAT(outcome.out, says("process 0: workers 0-1 on CPUs 0,2, memory on nodes 0"));
}

TEST_CASE("topology stays inside the mask of taskset") {
  const int cpu = ::sched_getcpu();
  const support::Outcome outcome =
      support::Shell().run("taskset -c " + std::to_string(cpu) + " millrace topology --json");
  CHECK(of_workers(outcome, "cpu") == std::vector<std::int64_t>{cpu});
}

TEST_CASE("topology says what a container refuses to bind") {
  std::async(std::launch::async, [] {
    REQUIRE(support::deny_memory_binding());
    const support::Outcome lenient = support::Shell().run("millrace topology");
    CHECK(lenient.status == 0);
    CHECK_THAT(lenient.err, says("memory not bound"));
    CHECK(support::Shell().run("millrace topology --strict-placement").status == 1);
  }).get();
}

TEST_CASE("topology answers a bad input with an error and no machine") {
  const support::Shell shell;
  shell.write("broken.xml", "<topology version=\"2.0\"><object type=\"Cake\"/></topology>");
  const std::string input = GENERATE("broken.xml", "missing.xml", "package:x", "''", ".");
  const support::Outcome outcome = shell.run("millrace topology --json --input " + input);
  CAPTURE(input, outcome.err);
  CHECK(outcome.status == 1);
  CHECK(outcome.out.empty());
}

}  // namespace topology_tests
