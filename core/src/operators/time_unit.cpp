#include <millrace/dataflow/dataflow.hpp>
#include <millrace/operators/time_unit.hpp>

#include <fmt/core.h>

namespace millrace::detail {

void note_time_unit(const StreamCore& stream, double seconds) {
  stream.scope.building().graph.time_units.push_back({stream.node, seconds});
}

void check_time_unit(const StreamCore& stream, double seconds) {
  const Graph& graph = stream.scope.building().graph;
  std::vector<bool> seen(graph.nodes.size());
  for (std::vector<NodeId> open{stream.node}; !graph.time_units.empty() && !open.empty();) {
    const NodeId node = open.back();
    open.pop_back();
    const auto unit = std::ranges::find(graph.time_units, node, &Graph::TimeUnit::node);
    if (unit == graph.time_units.end()) {
      std::ranges::copy_if(graph.nodes[node].inputs, std::back_inserter(open), [&](NodeId input) {
        const bool fresh = !seen[input];
        seen[input] = true;
        return fresh;
      });
    } else if (unit->seconds != seconds) {
      fail(
          fmt::format("a window's field counts in units of {} s, but the times from {} count in {} "
                      "s: give both "
                      "fields one unit, or use a scope whose time is a duration",
                      seconds, graph.nodes[node].label(), unit->seconds));
    }
  }
}

}  // namespace millrace::detail
