// One worker's share of a graph: some vertices, and the edges that leave them.
#pragma once

#include "edge_list.hpp"

#include <millrace/millrace.hpp>

#include <boost/unordered/unordered_flat_map.hpp>
#include <cstdio>
#include <numeric>
#include <ranges>

namespace graph {

namespace mr = millrace;

/// A value for a vertex: a message on its way there, or a result.
template <class Value>
struct Labelled {
  Vertex vertex;
  Value value;
};

struct GraphFiles {
  std::string name;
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
    ListParser parser(files.weights_are_lengths);
    auto flow = worker.dataflow("load", [&](mr::Scope<>& scope) {
      const auto read = scope.parse_lines<Edge>(files.edges, [&](const mr::Line& line, auto& out) {
        if (const auto edge = parser.edge(line)) {
          out.give(*edge);
        }
      });
      keep(read);
      const auto listed = scope.parse_lines<Vertex>(
          files.vertices, [own = ListParser()](const mr::Line& line, auto& out) mutable {
            if (const auto vertex = own.vertex(line)) {
              out.give(*vertex);
            }
          });
      keep(listed.concat(read.map([](const Edge& edge) { return edge.target; })));
    });
    flow.wait();

    const FileFacts facts = pooled(worker, parser.facts);
    const std::string warning = facts.check(files.name, files.weights_are_lengths);
    if (!warning.empty() && worker.index() == 0) {
      std::fprintf(stderr, "graph: warning: %s\n", warning.c_str());
    }
    complete(worker, files.undirected || facts.symmetric, facts.stated_vertices.value_or(0));
    group_by_source(std::exchange(edges_, {}));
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
  static FileFacts pooled(mr::Worker& worker, const FileFacts& own) {
    mr::Sequencer<FileFacts> parts(worker);
    parts.send(own);
    FileFacts all;
    for (std::size_t peer = 0; peer < worker.peers(); ++peer) {
      all.add(parts.receive());
    }
    return all;
  }

  /// Adds each edge's way back, and the vertices from 1 to `stated`.
  void complete(mr::Worker& worker, bool both_ways, Vertex stated) {
    const auto numbers = std::views::iota(std::size_t{0}, both_ways ? edges_.size() : 0);
    auto flow = worker.dataflow("complete", [&](mr::Scope<>& scope) {
      keep(scope.from_range(numbers)
               .map([this](std::size_t number) {
                 const Edge& edge = edges_[number];
                 return Edge{edge.target, vertices_[edge.source], edge.weight};
               })
               .filter([](const Edge& edge) { return edge.source != edge.target; }));
      keep(scope.range(1, stated + 1));
    });
    flow.wait();
  }

  void keep(const mr::Stream<Edge>& edges) {
    edges.exchange_by([](const Edge& edge) { return edge.source; })
        .inspect([this](const Edge& edge) {
          edges_.push_back({add(edge.source), edge.target, edge.weight});
        });
  }
  void keep(const mr::Stream<Vertex>& vertices) {
    vertices.exchange_by([](Vertex vertex) { return vertex; }).inspect([this](Vertex vertex) {
      add(vertex);
    });
  }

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

  std::vector<Edge> edges_;  // While it loads. They have the source's number in its place.
  std::vector<Vertex> vertices_;
  boost::unordered_flat_map<Vertex, std::size_t> numbers_;
  std::vector<std::size_t> starts_;
  std::vector<Link> links_;
};

}  // namespace graph
