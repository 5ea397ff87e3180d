// Reads the lines of edge and vertex lists as people have them.
#pragma once

#include <millrace/operators/text_files.hpp>

#include <cstdint>
#include <optional>

namespace graph {

using Vertex = std::uint64_t;

struct Edge {
  Vertex source;
  Vertex target;
  double weight;
};

/// One worker's reader of one file. It gives nothing for a blank line, a comment and a header, and
/// fails on a bad line.
class ListParser {
 public:
  /// Two vertices and a weight, which is 1 if it is missing.
  std::optional<Edge> edge(const millrace::Line& line);
  /// One vertex.
  std::optional<Vertex> vertex(const millrace::Line& line);

 private:
  struct Fields;
  bool has_data(const millrace::Line& line, const Fields& fields);

  bool at_top_ = false;  // This worker has read the file's start, and only comments since.
};

}  // namespace graph
