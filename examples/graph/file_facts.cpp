#include "file_facts.hpp"

#include <millrace/error.hpp>

#include <algorithm>

namespace graph {

void FileFacts::add(const FileFacts& part) {
  for (const auto text : {&FileFacts::format, &FileFacts::empty_weight, &FileFacts::missing_weight,
                          &FileFacts::with_time, &FileFacts::dimacs_line}) {
    if ((this->*text).empty()) {
      this->*text = part.*text;
    }
  }
  symmetric |= part.symmetric;
  stated_vertices = std::max(stated_vertices, part.stated_vertices);
  stated_edges = std::max(stated_edges, part.stated_edges);
  edges += part.edges;
  least = std::min(least, part.least);
  greatest = std::max(greatest, part.greatest);
  has_weights |= part.has_weights;
  has_short_rows |= part.has_short_rows;
}

std::string FileFacts::check(const std::string& name, bool uses_weights) const {
  if (!dimacs_line.empty() && format != "DIMACS") {
    throw millrace::Error(dimacs_line);
  }
  if (!with_time.empty() && has_short_rows && format != "KONECT") {
    throw millrace::Error(with_time);
  }
  if (!empty_weight.empty() && has_weights && uses_weights) {
    throw millrace::Error(empty_weight);
  }
  const std::string header = name + ": its " + format + " header ";
  if (format == "Matrix Market" && !stated_vertices) {
    throw millrace::Error(header + "must be followed by the size, within the first MiB");
  }
  if (stated_edges && stated_edges != edges) {
    throw millrace::Error(header + "states " + std::to_string(*stated_edges) +
                          " edges, but it has " + std::to_string(edges) + ": is it cut short?");
  }
  if (stated_vertices && edges != 0 && (least == 0 || greatest > stated_vertices)) {
    throw millrace::Error(header + "numbers the vertices from 1 to " +
                          std::to_string(*stated_vertices) + ", but an edge has " +
                          std::to_string(least == 0 ? least : greatest));
  }
  if (missing_weight.empty() || !has_weights || !uses_weights) {
    return {};
  }
  if (!format.empty()) {
    throw millrace::Error(missing_weight);
  }
  return missing_weight + "; taking it as 1";
}

}  // namespace graph
