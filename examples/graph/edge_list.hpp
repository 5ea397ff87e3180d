// Reads the lines of edge and vertex lists as people have them: plain, or as Matrix Market, DIMACS,
// KONECT and SNAP write them.
#pragma once

#include "fields.hpp"

namespace graph {

struct Edge {
  Vertex source;
  Vertex target;
  double weight;
};

/// One worker's reader of one file. It gives nothing for a blank line, a comment and a header, and
/// fails on a bad line.
class ListParser {
 public:
  explicit ListParser(bool uses_weights = false) : uses_weights_(uses_weights) {}

  /// Two vertices and a weight, which is 1 if it is missing.
  std::optional<Edge> edge(const millrace::Line& line);
  /// One vertex.
  std::optional<Vertex> vertex(const millrace::Line& line);

  FileFacts facts;

 private:
  void read_comment(const millrace::Line& line);
  void read_matrix_banner(const millrace::Line& line, const Fields& words);
  void read_matrix_size(const millrace::Line& line, const Fields& fields);
  void read_dimacs_problem(const millrace::Line& line, const Fields& fields);
  void state_size(const millrace::Line& line, Vertex vertices, std::optional<std::uint64_t> edges);
  bool has_data(const millrace::Line& line, const Fields& fields);
  Edge read_edge(const millrace::Line& line, const Fields& fields, std::size_t start);

  bool uses_weights_;
  bool at_top_ = false;  // This worker has read the file's start, and only comments since.
};

}  // namespace graph
