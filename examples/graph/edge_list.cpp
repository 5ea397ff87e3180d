#include "edge_list.hpp"

#include <millrace/error.hpp>

#include <algorithm>
#include <utility>

namespace graph {
namespace {

constexpr Vertex kMostStatedVertices = Vertex{1} << 32;
constexpr const char* kNoEdge =
    "an edge is two vertices, an optional weight and an optional time, with one kind of separator";

/// Keeps the first line's error for later.
void note(std::string& kept, const millrace::Line& line, std::string_view problem) {
  try {
    if (kept.empty()) {
      line.fail(problem);
    }
  } catch (const millrace::Error& error) {
    kept = error.what();
  }
}

void refuse_other_formats(const millrace::Line& line, const Fields& fields) {
  const bool opens = line.text().find_first_of("[{") != std::string_view::npos || fields.count == 1;
  const char* const format = fields.is(0, {"*vertices", "*network"})                 ? "Pajek"
                             : line.text().starts_with('<')                          ? "XML"
                             : fields.is(0, {"graph", "digraph", "strict"}) && opens ? "GML or DOT"
                                                                                     : nullptr;
  if (format != nullptr) {
    line.fail(std::string(format) + " files are not read: save the graph as a list of edges");
  }
}

}  // namespace

void ListParser::read_matrix_banner(const millrace::Line& line, const Fields& words) {
  if (!words.is(1, {"matrix"}) || !words.is(2, {"coordinate"}) ||
      !words.is(3, {"pattern", "real", "double", "integer"}) ||
      !words.is(4, {"general", "symmetric"})) {
    line.fail(
        "a Matrix Market file must be a coordinate matrix: pattern, real or integer, and general "
        "or symmetric");
  }
  facts.format = "Matrix Market";
  facts.symmetric = words.is(4, {"symmetric"});
  facts.has_weights = !words.is(3, {"pattern"});
}

void ListParser::read_comment(const millrace::Line& line) {
  const std::string_view text = line.text();
  const Fields words(text.substr(std::min(text.find_first_not_of("%# \t"), text.size())));
  if (text.find("%%MatrixMarket") != std::string_view::npos ||
      (words.is(0, {"matrixmarket"}) && words.is(1, {"matrix", "vector"}))) {
    read_matrix_banner(line, words);
  } else if (text.starts_with('%') && words.is(0, {"sym", "asym", "bip"}) && words.count <= 2) {
    if (words.is(0, {"bip"}) || words.is(1, {"dynamic"})) {
      line.fail("a KONECT file must not be bipartite, which numbers both sides from 1, or dynamic");
    }
    facts.format = "KONECT";
    facts.symmetric = words.is(0, {"sym"});
  } else if (text.starts_with("# Undirected graph")) {  // SNAP's.
    facts.symmetric = true;
  }
}

void ListParser::state_size(const millrace::Line& line, Vertex vertices,
                            std::optional<std::uint64_t> edges) {
  if (vertices > kMostStatedVertices) {
    line.fail("a header may state at most 2^32 vertices");
  }
  facts.stated_vertices = vertices;
  facts.stated_edges = edges;
}

void ListParser::read_matrix_size(const millrace::Line& line, const Fields& fields) {
  if (fields.count != 3 || fields.vertex(0, line) != fields.vertex(1, line)) {
    line.fail("a Matrix Market file's size must be that of a square matrix, and its entries");
  }
  state_size(line, fields.vertex(0, line), fields.vertex(2, line));
}

void ListParser::read_dimacs_problem(const millrace::Line& line, const Fields& fields) {
  if (fields.count != 4 || !fields.is(1, {"sp", "edge", "edges", "col"})) {
    line.fail("a DIMACS problem must be `p sp` or `p edge`, with its vertices and edges");
  }
  facts.format = "DIMACS";
  facts.symmetric = !fields.is(1, {"sp"});
  // Files of the second kind differ in whether they count an edge once or twice.
  state_size(line, fields.vertex(2, line),
             facts.symmetric ? std::nullopt : std::optional(fields.vertex(3, line)));
}

bool ListParser::has_data(const millrace::Line& line, const Fields& fields) {
  // A spreadsheet may start its file by naming the separator.
  if (fields.count == 0 || (line.first() && line.text().starts_with("sep="))) {
    return false;
  }
  if (!std::exchange(at_top_, false)) {
    return true;
  }
  refuse_other_formats(line, fields);
  for (std::size_t column = 0; column < fields.first.size(); ++column) {
    if (fields.is_numeric(column)) {
      return true;
    }
  }
  for (std::size_t column = 0; column < fields.first.size(); ++column) {
    if ((column != 0 && fields.is(column, {"source", "src", "from"})) ||
        (column != 1 && fields.is(column, {"target", "dst", "dest", "to"})) ||
        (column != 2 && uses_weights_ && fields.is(column, {"weight"})) ||
        (column == 2 && uses_weights_ && fields.is(column, {"time", "timestamp"}))) {
      line.fail("the columns must be in the order source, target, weight");
    }
  }
  facts.has_short_rows |= fields.count < 4;
  return false;
}

Edge ListParser::read_edge(const millrace::Line& line, const Fields& fields, std::size_t start) {
  const std::size_t count = fields.count - start;
  if (count < 2 || fields.count > 4 || (count == 4 && !fields.is_numeric(3))) {
    line.fail(kNoEdge);
  }
  Edge edge{fields.vertex(start, line), fields.vertex(start + 1, line), 1};
  if (count > 2 && !fields.first[start + 2].empty()) {
    edge.weight = fields.weight(start + 2, line);
    facts.has_weights = true;
  } else if (uses_weights_ && (count > 2 || fields.ends_empty)) {
    note(facts.empty_weight, line, "this weight is empty, in a file that has weights");
  } else if (uses_weights_) {
    note(facts.missing_weight, line, "this edge has no weight, in a file that has weights");
  }
  if (uses_weights_ && edge.weight < 0) {
    line.fail("shortest paths need weights that are not negative");
  }
  if (count == 4) {
    note(facts.with_time, line, "this line has a fourth column, and others have not");
  }
  facts.has_short_rows |= count < 4;
  ++facts.edges;
  facts.least = std::min({facts.least, edge.source, edge.target});
  facts.greatest = std::max({facts.greatest, edge.source, edge.target});
  return edge;
}

std::optional<Edge> ListParser::edge(const millrace::Line& line) {
  at_top_ = at_top_ || line.first();
  const Fields fields(line.text());
  if (at_top_ && fields.count == 0) {
    read_comment(line);
  }
  // Each line of a DIMACS file starts with a letter that says what it is.
  const std::string_view text = line.text();
  const char letter =
      text == "c" || (text.size() > 1 && (text[1] == ' ' || text[1] == '\t')) ? text[0] : '\0';
  if (at_top_ && letter == 'p' && fields.is_numeric(2)) {
    at_top_ = false;
    read_dimacs_problem(line, fields);
    return std::nullopt;
  }
  if (letter == 'c' || ((letter == 'a' || letter == 'e') && fields.is_numeric(1))) {
    if (letter != 'c' || !at_top_) {
      note(facts.dimacs_line, line, "this is a line of a DIMACS file, but no `p` line comes first");
    }
    return letter == 'c' ? std::nullopt : std::optional(read_edge(line, fields, 1));
  }
  if (at_top_ && fields.count != 0 && facts.format == "Matrix Market") {
    at_top_ = false;
    read_matrix_size(line, fields);
    return std::nullopt;
  }
  return has_data(line, fields) ? std::optional(read_edge(line, fields, 0)) : std::nullopt;
}

std::optional<Vertex> ListParser::vertex(const millrace::Line& line) {
  at_top_ = at_top_ || line.first();
  const Fields fields(line.text());
  if (!has_data(line, fields)) {
    return std::nullopt;
  }
  if (fields.count != 1) {
    line.fail("a list of vertices has one on each line");
  }
  return fields.vertex(0, line);
}

}  // namespace graph
