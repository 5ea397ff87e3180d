#include <millrace/dataflow/dataflow.hpp>
#include <millrace/dataflow/missing_start.hpp>

namespace millrace::detail {
namespace {

/// What a stream lacks. Each is worse than the one before.
enum class Gap : std::uint8_t {
  none,
  first_times,    // All or some of the times before `whole_from`.
  first_windows,  // All of some later times.
  any_time,       // Part of any time.
};

/// Adds the nodes that those which are `reached` lead to.
void spread(const Graph& graph, std::vector<bool>& reached) {
  const auto is_reached = [&](NodeId node) -> bool { return reached[node]; };
  for (bool grew = true; std::exchange(grew, false);) {
    for (NodeId node = 0; node < reached.size(); ++node) {
      if (!reached[node] && std::ranges::any_of(graph.nodes[node].inputs, is_reached)) {
        grew = reached[node] = true;
      }
    }
  }
}

/// The nodes that another source reaches. It may have the times that `source` lacks.
std::vector<bool> reached_by_others(const Graph& graph, NodeId source) {
  std::vector<bool> reached(graph.nodes.size());
  reached[source] = true;
  spread(graph, reached);
  reached.flip();
  spread(graph, reached);
  return reached;
}

}  // namespace

MissingStart note_missing_start(const Operator& source, Word whole_from, bool ragged) {
  const Dataflow& flow = source.dataflow;
  std::vector<Operator*> operator_at(flow.graph.nodes.size());
  for (const auto& own : flow.operators()) {
    operator_at[own->node] = own.get();
  }
  std::vector<Gap> gaps(operator_at.size());
  gaps[source.node] = Gap::first_times;
  const std::vector<bool> mixed = reached_by_others(flow.graph, source.node);
  MissingStart result;
  for (bool grew = true; std::exchange(grew, false);) {
    for (NodeId node = 0; node < gaps.size(); ++node) {
      Gap gap = Gap::none;
      for (const NodeId input : flow.graph.nodes[node].inputs) {
        gap = std::max(gap, gaps[input]);
      }
      Operator* const own = operator_at[node];
      const Reach reach = own != nullptr && gap != Gap::none ? own->reach : Reach::one_record;
      if (reach == Reach::retimes) {
        gap = Gap::any_time;
      } else if (reach == Reach::windows && gap == Gap::first_times) {
        own->whole_from = std::max(own->whole_from, whole_from);
        result.withholds = own;
        gap = Gap::first_windows;
      } else if (reach == Reach::windows || reach == Reach::all_times ||
                 (reach == Reach::one_time &&
                  (gap == Gap::any_time || (gap == Gap::first_times && (ragged || mixed[node]))))) {
        result.misleads = own;
      }
      grew |= gap > gaps[node];
      gaps[node] = std::max(gaps[node], gap);
    }
  }
  return result;
}

}  // namespace millrace::detail
