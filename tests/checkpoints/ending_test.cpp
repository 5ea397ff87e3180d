// How operators and programs end with checkpoints: finished, stalled, or asked to stop.
#include "trial.hpp"

#include <sys/wait.h>
#include <csignal>

namespace checkpoint_tests::ending {

TEST_CASE("an operator that has finished does not see its input end again") {
  const Folder folder;
  const Program program = feeding(folder, 100, 5, [](const mr::Stream<U64>& numbers) {
    numbers.scope().range(0, U64{3}).sink("Once", [](auto& input) {
      for ([[maybe_unused]] const auto& batch : input) {
      }
      static int ends = 0;
      support::expect((ends += input.frontier().empty() ? 1 : 0) <= 1);
    });
    return totals(numbers);
  });
  mr::simulate(folder.simulation(1), program);
  CHECK(error_of([&] { mr::simulate(folder.simulation(2), program); }).empty());
}

TEST_CASE("a wait that can never end is still found with checkpoints") {
  const Folder folder;
  mr::Config config = support::each_group();
  config.checkpoint = folder / "saved";
  config.checkpoint_every = 1ms;
  CHECK_THAT(error_of([&] {
               mr::execute(config, [](mr::Worker& worker) {
                 mr::Input<U64> input;
                 mr::Probe<> probe;
                 auto flow =
                     worker.dataflow("stuck", [&](auto& scope) { scope.from(input).probe(probe); });
                 input.resume();
                 worker.run_until(probe, 1);
               });
             }),
             says("can never end"));
}

TEST_CASE("a request to stop ends the program also if one of its dataflows finishes meanwhile") {
  const Folder folder;
  const pid_t child = ::fork();
  if (child == 0) {
    mr::Config config = support::group(1);
    config.checkpoint = folder / "saved";
    config.checkpoint_every = 1h;
    error_of([&] {
      mr::execute(config, [&](mr::Worker& worker) {
        mr::Input<U64> input;
        auto service = worker.dataflow("service", [&](auto& scope) { scope.from(input); });
        const auto has_stopped = [&] { return folder.newest().number > 1; };
        auto job = worker.dataflow("job", [&](mr::Scope<>& scope) {
          scope.range(0, U64{1}).iterate([&](const auto& round) {
            return round.inspect([](U64 lap) { lap == 0 ? ::raise(SIGTERM) : 0; })
                .map([&](U64 laps) { return laps + (laps == 0 || has_stopped() ? 1 : 0); })
                .filter([](U64 laps) { return laps < 100; });
          });
        });
        for (U64 round = *input.resume();; worker.step()) {
          input.advance_to(++round);
        }
      });
    });
    ::_exit(1);
  }
  int status = 0;
  ::waitpid(child, &status, 0);
  CHECK((WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM));
}

}  // namespace checkpoint_tests::ending
