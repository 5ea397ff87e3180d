#include <sched.h>

#include <boost/json.hpp>
#include <future>

#include "numa/machines.hpp"
#include "support/catch.hpp"
#include "support/deny.hpp"
#include "support/shell.hpp"

namespace topology_tests {

using support::says;

std::vector<std::int64_t> of_workers(const support::Outcome& outcome, const char* key) {
  const boost::json::value machine = boost::json::parse(outcome.out);
  std::vector<std::int64_t> values;
  for (const auto& worker : machine.at("workers").as_array()) {
    values.push_back(worker.at(key).is_null() ? -1 : worker.at(key).as_int64());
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

TEST_CASE("topology says when distances are assumed") {
  const support::Shell shell;
  const std::string bare = "millrace topology --input 'package:2 numa:1 l3:1 core:1 pu:1'";
  CHECK_THAT(shell.run(bare).out, says("node distances (assumed"));
  CHECK_THAT(shell.run(bare + " --json").out, says("\"distances_assumed\":true"));
  shell.write(
      "known.xml",
      machines::xml({{0, {0}}, {1, {1}}, {2, {2}}, {3, {3}}},
                    machines::four_distances("10 21 21 21 21 10 21 21 21 21 10 21 21 21 21 10")));
  CHECK_THAT(shell.run("millrace topology --input known.xml").out, says("21") && !says("assumed"));
}

TEST_CASE("topology stays inside the mask of taskset") {
  const int cpu = ::sched_getcpu();
  const support::Outcome outcome =
      support::Shell().run("taskset -c " + std::to_string(cpu) + " millrace topology --json");
  CHECK(of_workers(outcome, "cpu") == std::vector<std::int64_t>{cpu});
}

TEST_CASE("an OpenMP runtime that binds the first thread costs no cores, or is named") {
  const support::Shell shell;
  const support::Outcome plain = shell.run("millrace topology --json");
  const std::string with_openmp = " LD_PRELOAD=libgomp.so.1 millrace topology --json";
  const std::vector<std::int64_t> cpus = of_workers(plain, "cpu");
  if (cpus.size() < 2 || cpus[0] < 0 || shell.run(with_openmp).err != plain.err) {
    return support::skip("this needs two cores and libgomp");
  }
  for (const char* setting : {"OMP_PROC_BIND=true", "OMP_PLACES=cores"}) {
    const support::Outcome bound = shell.run(setting + with_openmp);
    CHECK(of_workers(bound, "cpu") == cpus);
    CHECK(bound.err == plain.err);
  }
  const std::string last = std::to_string(cpus.back());
  const support::Outcome masked =
      shell.run("taskset -c " + last + " env OMP_PROC_BIND=true" + with_openmp);
  CHECK(of_workers(masked, "cpu") == std::vector{cpus.back()});
  CHECK_THAT(shell.run("OMP_PLACES={" + last + "}" + with_openmp).err, says("unset OMP_PLACES"));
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
