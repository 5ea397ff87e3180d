#include "support/catch.hpp"
#include "support/shell.hpp"

#include <fmt/core.h>

namespace mpirun_test {
using support::Outcome;
using support::says;
using support::Shell;

constexpr int kTimedOut = 124;

/// Ranks on this host that talk only TCP, and only on loopback. Each job keeps its session files in
/// its own folder, since jobs that start together race to make a shared one.
std::string mpirun(int ranks, std::string_view binding = "none") {
  return fmt::format(
      "TMPDIR=$PWD timeout 150 " MPIRUN
      " --allow-run-as-root --host localhost:{0} -np {0} --bind-to {1} --mca mpi_yield_when_idle 1"
      " --mca plm isolated --mca pml ob1 --mca osc pt2pt --mca btl tcp,self --mca "
      "btl_tcp_if_include lo"
      " --mca oob_tcp_if_include lo --mca odls_base_sigkill_timeout 0 ",
      ranks, binding);
}

std::string output_of(const Shell& shell, const std::string& command) {
  const Outcome outcome = shell.run(command);
  INFO(command << '\n' << outcome.err);
  REQUIRE(outcome.status == 0);
  return outcome.out;
}

std::string failure_of(const std::string& command) {
  const Outcome outcome = Shell().run(command);
  INFO(command << '\n' << outcome.err);
  REQUIRE(outcome.status != 0);
  REQUIRE(outcome.status != kTimedOut);
  return outcome.err;
}

TEST_CASE("the MPI fabric conforms") {
  const auto [ranks, workers] = GENERATE(table<int, int>({{2, 2}, {3, 3}, {2, 5}}));
  CHECK_THAT(output_of({}, mpirun(ranks) + fmt::format("mpi_checks --workers {} conform", workers)),
             says("checks passed"));
}

TEST_CASE("a rank that reads nothing holds back another's broadcasts") {
  CHECK(output_of({}, mpirun(2) + "mpi_checks --workers 2 congest") == "held back and released\n");
}

TEST_CASE("an epoch's progress crosses once to each other rank however many workers they have") {
  CHECK(output_of({}, mpirun(2) + "mpi_checks --workers 8 sends") == "1\n");
  CHECK(output_of({}, mpirun(3) + "mpi_checks --workers 9 sends") == "2\n");
}

#ifdef WITH_COMMAND
TEST_CASE("traces and explanations number workers as the whole group does") {
  const Shell shell;
  const std::string out =
      output_of(shell, "mkdir shm; export MILLRACE_SHM_DIR=$PWD/shm; " + mpirun(2) +
                           R"sh(mpi_checks --workers 4 --trace t hold &
    explain() { for group in $(ls shm); do millrace explain --wait 100 ${group#millrace.group.}; done; }
    until [ "$(explain 2>&1 | tee said | grep -c 'capability.* on workers')" = 2 ]; do sleep 0.05; done
    touch stop; wait; cat said)sh");
  CHECK_THAT(out, says("on workers 0-1") && says("on workers 2-3"));
  CHECK_THAT(shell.read("t.1"),
             says("worker 2") && says("worker 3") && says("process 1") && !says("worker 0"));
}
#endif

TEST_CASE("workers are shared among the ranks and stay on their rank's CPUs") {
  CHECK(output_of({}, mpirun(3) + "mpi_checks --workers 5 seats") == "0 0 1 1 2 ");
  CHECK(output_of({}, mpirun(2) + "mpi_checks --workers 2 seats") == "0 1 ");
  CHECK_THAT(output_of({}, mpirun(2) + "mpi_checks seats"), says("0 1 "));
}

TEST_CASE("workers stay on the core that the launcher bound their rank to") {
  const std::string bound = mpirun(2, "core:overload-allowed") + "mpi_checks one-core";
  CHECK(output_of({}, bound) == "0 1 ");
  CHECK(output_of({}, bound + " --workers 4") == "0 0 1 1 ");
  CHECK(output_of({}, bound + " --workers 4 --bind socket") == "0 0 1 1 ");
}

TEST_CASE("without a launcher the program runs on this host alone") {
  CHECK(output_of({}, "mpi_checks --workers 2 seats") == "0 0 ");
}

TEST_CASE("tasks that srun started without MPI say that they run alone") {
  const Shell shell;
  CHECK_THAT(shell.run("SLURM_STEP_NUM_TASKS=2 mpi_checks --workers 1 seats").err,
             says("--mpi=pmix"));
  CHECK_THAT(shell.run("SLURM_STEP_NUM_TASKS=1 mpi_checks --workers 1 seats").err, !says("srun"));
}

TEST_CASE("a worker's exception is thrown on every rank and the job can go on") {
  CHECK(output_of({}, mpirun(2) + "mpi_checks --workers 3 recover") ==
        "worker 2: out of cheese; then 3 results\n");
}

TEST_CASE("a wait that can never end is an error across ranks") {
  CHECK_THAT(failure_of(mpirun(2) + "mpi_checks --workers 3 stall"), says("can never end"));
}

TEST_CASE("a dead rank ends the job with an error") {
  CHECK_THAT(failure_of(mpirun(3) + "mpi_checks --workers 3 kill"), says("the mishap"));
  CHECK_THAT(failure_of(mpirun(2) + "mpi_checks --workers 2 exit"), says("the mishap"));
  CHECK_THAT(failure_of(mpirun(2) + "mpi_checks leave"), says("another rank has ended"));
}

TEST_CASE("flags that contradict the launcher are refused") {
  CHECK_THAT(failure_of(mpirun(2) + "mpi_checks --workers 1 seats"), says("at least 2"));
  CHECK_THAT(failure_of(mpirun(2) + "mpi_checks --processes 2 seats"), says("leave out"));
}

#ifdef WITH_EXAMPLES
TEST_CASE("wordcount gives the same output on one and two and three ranks") {
  const Shell shell;
  std::string text;
  for (std::uint64_t n = 0; n < 600'000; ++n) {
    text += fmt::format("word{}{}", n * n % 5003, n % 9 == 0 ? '\n' : ' ');
  }
  shell.write("text", text);
  shell.write("more", "word1 and more\n");
  const std::string expected = output_of(shell, "wordcount --workers 1 text more");
  REQUIRE_THAT(expected, says("more\t1\n"));
  // Only rank 0 has the standard input, wherever it is among the files.
  for (const int ranks : {1, 2, 3}) {
    CAPTURE(ranks);
    CHECK((output_of(shell, mpirun(ranks) + "wordcount_mpi --workers 3 text - <more") == expected));
  }
}

TEST_CASE("ranks that run out of disk go on from their checkpoint in another number") {
  const Shell shell;
  std::string text;
  for (std::uint64_t n = 0; n < 1'000'000; ++n) {
    text += fmt::format("word{}{}", n / 3, n % 9 == 0 ? '\n' : ' ');
  }
  shell.write("text", text);
  const std::string expected = output_of(shell, "wordcount text text text");
  const std::string program =
      "wordcount_mpi --checkpoint saved --checkpoint-every 0 text text text";
  // The counts of rank 1 alone are larger than that.
  shell.write("limited", "[ $OMPI_COMM_WORLD_RANK = 0 ] || ulimit -f 2000; exec \"$@\"");
  const Outcome first = shell.run(mpirun(2) + "sh limited " + program + " --workers 2");
  CHECK_THAT(first.err, says("cannot write saved/dataflow-1-1/log-") && says("File too large"));
  CHECK((output_of(shell, mpirun(3) + program + " --workers 5") == expected));
  CHECK((output_of(shell, mpirun(2) + program + " --workers 2") == expected));
}

TEST_CASE("graph gives the same output on one and two and three ranks") {
  const Shell shell;
  std::string edges;
  for (std::uint64_t n = 0; n < 6'000; ++n) {
    edges += fmt::format("{} {} {}\n", n % 2003, n * n % 2999, 1 + n % 7);
  }
  shell.write("edges", edges);
  for (const char* algorithm : {"bfs", "wcc", "sssp", "pagerank --iterations 5"}) {
    const std::string arguments = fmt::format(" {} --source 5 edges --workers ", algorithm);
    const std::string expected = output_of(shell, "graph" + arguments + '1');
    REQUIRE(expected.size() > 10'000);
    for (const int ranks : {1, 2, 3}) {
      CAPTURE(algorithm, ranks);
      CHECK((output_of(shell, mpirun(ranks) + "graph_mpi" + arguments + '3') == expected));
    }
  }
}
#endif

}  // namespace mpirun_test
