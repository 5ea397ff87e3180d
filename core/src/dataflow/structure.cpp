#include <millrace/dataflow/structure.hpp>

#include <fmt/format.h>
#include <algorithm>

namespace millrace::detail {

const Operator& Structure::operator_at(Location location) const {
  const auto after = std::ranges::upper_bound(operators_, node_of_[location], {},
                                              [](const auto& own) { return own->node; });
  return **(after == operators_.begin() ? after : std::prev(after));
}

std::optional<Location> Structure::first_output_of(const Operator& source) const {
  if (graph.nodes[source.node].output_types.empty()) {
    return std::nullopt;
  }
  Location first = source.location;
  while (first != 0 && node_of_[first - 1] == source.node) {
    --first;
  }
  return is_hidden(first) ? std::nullopt : std::optional(first);
}

void Structure::hide_locations(Location first) {
  hidden_.resize(first);
  hidden_.resize(node_of_.size(), true);
}

// A back edge over its credit closes the loop's entries, never its body, so waits form no cycle.
void Structure::wire_back_edges() {
  std::vector<std::pair<Edge*, SmallVec<Operator*>>> entries;
  for (const auto& back : edges_) {
    if (!back->back_edge) {
      continue;
    }
    if (graph.nodes[back->consumer().node].inputs.empty()) {
      fail(fmt::format("{} was never connected: call connect with the stream that goes round",
                       back->consumer().label()));
    }
    const auto inside = [&](Location location) {
      return tracker_.in_one_loop(location, back->location());
    };
    auto& found = entries.emplace_back(back.get(), SmallVec<Operator*>()).second;
    for (const auto& edge : edges_) {
      if (inside(edge->location())) {
        std::ranges::copy_if(edge->throttled, std::back_inserter(found), [&](Operator* producer) {
          // An operator that reads from the loop is part of its body, whatever paths it declares.
          return !inside(producer->location) &&
                 std::ranges::none_of(producer->inputs, inside, &Edge::location);
        });
      }
    }
  }
  for (auto& [back, found] : entries) {
    back->throttled = std::move(found);
  }
}

void Structure::seal_structure() {
  for (const auto& built : operators_) {
    if (!built->logic) {
      fail(fmt::format("operator {} has no logic: call build on its builder", built->label()));
    }
    built->activator.activate();
  }
  if (const std::vector<Location> cycle = tracker_.seal(); !cycle.empty()) {
    std::vector<std::string> labels;
    for (const Location location : cycle) {
      labels.push_back(node_at(location).label());
    }
    labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
    fail(
        fmt::format("a cycle never advances time, so it could never finish: {}. Give its feedback "
                    "a summary that is not zero",
                    fmt::join(labels, ", ")));
  }
  wire_back_edges();
  for (const auto& edge : edges_) {
    edge->seal(tracker_.frontier(edge->location()));
  }
}

void Structure::release_structure() {
  release_all(operators_, edges_, hidden_, tracker_, node_of_);
  graph.drop_nodes();
}

}  // namespace millrace::detail
