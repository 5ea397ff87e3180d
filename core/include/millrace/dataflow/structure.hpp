// What a dataflow is made of: its operators, the queues between them, and their locations in the
// tracker. It grows while the dataflow is built, and is fixed from `seal` on.
#pragma once

#include <millrace/dataflow/operator.hpp>

namespace millrace::detail {

class Structure {
 public:
  [[nodiscard]] const std::string& name() const { return graph.scopes[0].name; }
  [[nodiscard]] const Tracker& tracker() const { return tracker_; }
  [[nodiscard]] Tracker& tracker() { return tracker_; }
  [[nodiscard]] const Vec<std::unique_ptr<Operator>>& operators() const { return operators_; }
  [[nodiscard]] const Vec<std::unique_ptr<Edge>>& edges() const { return edges_; }
  [[nodiscard]] const GraphNode& node_at(Location location) const {
    return graph.nodes[node_of_[location]];
  }
  /// An inlined operator goes by the last scheduled one before it.
  [[nodiscard]] const Operator& operator_at(Location location) const;
  /// The first location of an operator that has no input of the user's, unless it has none.
  [[nodiscard]] std::optional<Location> first_output_of(const Operator& source) const;

  void add_path(Location from, Location to, std::unique_ptr<TimeMap> map = nullptr) {
    tracker_.add_edge(from, to, std::move(map));
  }
  /// Keeps the locations from `first` on out of explanations. Their times are none of the user's.
  void hide_locations(Location first);
  [[nodiscard]] bool is_hidden(Location location) const {
    return location < hidden_.size() && hidden_[location];
  }

  Graph graph;

 protected:
  /// Throws unless the graph is complete and can finish.
  void seal_structure();
  /// Destroys all but the name.
  void release_structure();

  Tracker tracker_;
  Vec<NodeId> node_of_;  // For each location.
  Vec<std::unique_ptr<Edge>> edges_;
  Vec<std::unique_ptr<Operator>> operators_;

 private:
  void wire_back_edges();

  Vec<bool> hidden_;
};

/// Frees what containers and the like hold.
void release_all(auto&... members) {
  (std::exchange(members, std::remove_reference_t<decltype(members)>()), ...);
}

}  // namespace millrace::detail
