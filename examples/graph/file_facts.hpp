// What the workers learn about a file of edges as a whole. Each reads only some parts of it, and
// only one sees its header, so these are added up and judged when all has been read.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace graph {

using Vertex = std::uint64_t;

struct FileFacts {
  // From the header.
  std::string format;      // "Matrix Market", "DIMACS" or "KONECT", or nothing for a plain list.
  bool symmetric = false;  // Each edge stands for both directions.
  std::optional<Vertex> stated_vertices;  // They are numbered from 1.
  std::optional<std::uint64_t> stated_edges;

  // From the edges.
  std::uint64_t edges = 0;
  Vertex least = UINT64_MAX;
  Vertex greatest = 0;
  bool has_weights = false;
  bool has_short_rows = false;  // With fewer than four columns.

  // The place and text of a line that is wrong only in some files, or nothing.
  std::string empty_weight;
  std::string missing_weight;
  std::string with_time;
  std::string dimacs_line;

  void add(const FileFacts& part);
  /// Throws if the lines do not fit the header or each other. Returns a warning, or nothing.
  [[nodiscard]] std::string check(const std::string& name, bool uses_weights) const;
};

}  // namespace graph
