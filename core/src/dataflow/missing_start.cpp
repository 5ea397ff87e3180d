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

}  // namespace

MissingStart note_missing_start(const Operator& source, Word whole_from, bool ragged) {
  const Dataflow& flow = source.dataflow;
  std::vector<Operator*> operator_at(flow.graph.nodes.size());
  for (const auto& own : flow.operators()) {
    operator_at[own->node] = own.get();
  }
  std::vector<Gap> gaps(operator_at.size());
  gaps[source.node] = Gap::first_times;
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
                  (gap == Gap::any_time || (gap == Gap::first_times && ragged)))) {
        result.misleads = own;
      }
      grew |= gap > gaps[node];
      gaps[node] = std::max(gaps[node], gap);
    }
  }
  return result;
}

}  // namespace millrace::detail
