// The shortest way to run a dataflow: from its sources to a vector.
#pragma once

#include <millrace/operators/scope.hpp>
#include <millrace/shm/execute.hpp>

namespace millrace {

/// Runs the dataflow that `build(scope)` makes on every worker, and returns the records of the
/// stream that it returns: worker 0's first, and each worker's as they came. See `execute`.
template <Timestamp Time = Epoch, std::invocable<Scope<Time>&> Build>
auto collect(const Config& config, Build build) {
  using Result = std::invoke_result_t<Build&, Scope<Time>&>;
  static_assert(requires { typename Result::record_type; }, "collect's function returns a stream");
  using Records = std::vector<typename Result::record_type>;
  std::vector<Records> parts = execute(config, [&build](Worker& worker) {
    Records records;
    worker.dataflow<Time>("collect", [&](Scope<Time>& scope) { build(scope).collect(records); })
        .wait();
    return records;
  });
  Records all = std::move(parts.front());
  for (std::size_t worker = 1; worker < parts.size(); ++worker) {
    Records part = std::move(parts[worker]);
    all.insert(all.end(), std::make_move_iterator(part.begin()),
               std::make_move_iterator(part.end()));
  }
  return all;
}

}  // namespace millrace
