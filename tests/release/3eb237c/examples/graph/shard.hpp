// One worker's share of a graph: some vertices, and the edges that leave them.
#pragma once

#include "edge_list.hpp"

#include <millrace/millrace.hpp>

#include <boost/unordered/unordered_flat_map.hpp>
#include <numeric>

namespace graph {

namespace mr = millrace;

/// A value for a vertex: a message on its way there, or a result.
template <class Value>
struct Labelled {
  Vertex vertex;
  Value value;
};

struct GraphFiles {
  mr::TextFiles edges;
  mr::TextFiles vertices;
  bool undirected;
  bool weights_are_lengths;
};

/// Vertex `v` belongs to worker `hash(v) % peers`, which numbers its own from 0.
class Shard {
 public:
  using Link = Labelled<double>;  // An edge's target and weight.

  /// All workers read the files together.
  Shard(mr::Worker& worker, const GraphFiles& files) {
    std::vector<Edge> edges;  // With the source's number in place of the source.
    auto flow = worker.dataflow("load", [&](mr::Scope<>& scope) {
      const auto read = scope.parse_lines<Edge>(
          files.edges, [&, parser = ListParser()](const mr::Line& line, auto& out) mutable {
            if (const auto edge = parser.edge(line)) {
              if (files.weights_are_lengths && edge->weight < 0) {
                line.fail("shortest paths need weights that are not negative");
              }
              out.give(*edge);
              if (files.undirected && edge->source != edge->target) {
                out.give(Edge{edge->target, edge->source, edge->weight});
              }
            }
          });
      read.exchange_by([](const Edge& edge) { return edge.source; }).inspect([&](const Edge& edge) {
        edges.push_back({add(edge.source), edge.target, edge.weight});
      });
      const auto listed = scope.parse_lines<Vertex>(
          files.vertices, [parser = ListParser()](const mr::Line& line, auto& out) mutable {
            if (const auto vertex = parser.vertex(line)) {
              out.give(*vertex);
            }
          });
      listed.concat(read.map([](const Edge& edge) { return edge.target; }))
          .exchange_by([](Vertex vertex) { return vertex; })
          .inspect([&](Vertex vertex) { add(vertex); });
    });
    flow.wait();
    group_by_source(edges);
  }

  [[nodiscard]] std::size_t size() const { return vertices_.size(); }
  [[nodiscard]] const std::vector<Vertex>& vertices() const { return vertices_; }
  [[nodiscard]] bool has(Vertex vertex) const { return numbers_.contains(vertex); }
  [[nodiscard]] std::size_t number_of(Vertex vertex) const { return numbers_.at(vertex); }
  [[nodiscard]] std::span<const Link> links(std::size_t number) const {
    return {links_.data() + starts_[number], links_.data() + starts_[number + 1]};
  }

  /// Pairs each vertex with the value that has its number.
  template <class Value>
  std::vector<Labelled<Value>> label(const std::vector<Value>& values) const {
    std::vector<Labelled<Value>> labelled(size());
    for (std::size_t number = 0; number < size(); ++number) {
      labelled[number] = {vertices_[number], values[number]};
    }
    return labelled;
  }

 private:
  std::size_t add(Vertex vertex) {
    const auto [entry, fresh] = numbers_.try_emplace(vertex, vertices_.size());
    if (fresh) {
      vertices_.push_back(vertex);
    }
    return entry->second;
  }

  void group_by_source(const std::vector<Edge>& edges) {
    starts_.assign(size() + 1, 0);
    for (const Edge& edge : edges) {
      ++starts_[edge.source];
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    links_.resize(edges.size());
    for (const Edge& edge : edges) {
      links_[--starts_[edge.source]] = {edge.target, edge.weight};
    }
  }

  std::vector<Vertex> vertices_;
  boost::unordered_flat_map<Vertex, std::size_t> numbers_;
  std::vector<std::size_t> starts_;
  std::vector<Link> links_;
};

}  // namespace graph
