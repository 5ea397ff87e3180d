// One operator on a feedback edge, which the iterative workloads share.
#pragma once

#include "workers.hpp"

namespace bench {

/// Builds and finishes a loop in which records of `T` go through `route(stream)` to one operator.
/// `make_logic(capability)` gives its `logic(input, output)`. What it sends returns a round later.
template <class T>
void run_loop(mr::Worker& worker, auto route, auto make_logic) {
  auto flow = worker.dataflow("loop", [&](mr::Scope<>& scope) {
    const auto feedback = scope.feedback<T>(1);
    mr::OperatorBuilder<> builder(scope, "Round");
    auto& input = builder.input(route(feedback.stream()));
    auto output = builder.template output<T>();
    builder.build(
        [&input, &port = output.port,
         logic = make_logic(builder.capability(output.port))]() mutable { logic(input, port); });
    feedback.connect(output.stream);
  });
  flow.wait();
}

/// Runs such a loop for `warmup` and `rounds` rounds, and times the latter. `receive(batch)` gets
/// what arrives, and `complete(capability, output)` is called for each round but the last, in
/// one run after another until it returns true.
template <class T>
Report time_loop(const Args& args, mr::Worker& worker, auto route, auto receive, auto complete) {
  const u64 warmup = args.number("warmup");
  const u64 last = warmup + args.number("rounds");
  std::optional<CountingWatch> watch;
  Report report;
  run_loop<T>(worker, route, [&](mr::Capability<> first) {
    return [&, round = std::move(first)](auto& input, auto& output) mutable {
      for (auto& batch : input) receive(batch);
      if (!round || !input.complete(round.time())) return;
      if (round.time() == warmup && !watch) watch.emplace();
      if (round.time() == last) {
        report = watch->stop();
        round.drop();
      } else if (complete(round, output)) {
        round.downgrade(round.time() + 1);
      } else {
        output.activator().activate();
      }
    };
  });
  return report;
}

}  // namespace bench
