#include "status/graph_file.hpp"

#include <millrace/dataflow/dataflow.hpp>
#include <millrace/support/printable.hpp>

#include "status/layout.hpp"

#include <fmt/core.h>

namespace millrace::detail {
namespace {

constexpr std::size_t kMostDrawnDataflows = 1000;
constexpr std::size_t kLongestTypeBytes = 48;
constexpr std::string_view kGraphHead =
    "digraph millrace {\n"
    "  graph [fontname=\"sans-serif\", labeljust=l, color=gray50];\n"
    "  node [fontname=\"sans-serif\", shape=box];\n"
    "  edge [fontname=\"sans-serif\", fontsize=10];\n";

// Between quotes Graphviz still reads backslashes and HTML entities.
std::string dot_text(std::string_view text, std::size_t longest = kLongestNameBytes) {
  std::string result;
  for (const char letter : printable(text.substr(0, longest))) {
    if (letter == '"' || letter == '\\') {
      result += '\\';
    }
    result += letter == '&' ? std::string_view("&amp;") : std::string_view(&letter, 1);
  }
  return text.size() > longest ? result + "..." : result;
}

class Drawing {
 public:
  Drawing(const Dataflow& dataflow, std::size_t number)
      : graph_(dataflow.graph),
        number_(number),
        scheduled_(graph_.nodes.size()),
        members_(graph_.scopes.size()),
        children_(graph_.scopes.size()) {
    for (const auto& own : dataflow.operators()) {
      scheduled_[own->node] = own.get();
    }
    for (NodeId node = 0; node < graph_.nodes.size(); ++node) {
      members_[graph_.nodes[node].scope].push_back(node);
    }
    for (std::uint32_t scope = 1; scope < graph_.scopes.size(); ++scope) {
      children_[graph_.scopes[scope].parent].push_back(scope);
    }
    draw_scope(0, "  ");
    for (NodeId node = 0; node < graph_.nodes.size(); ++node) {
      draw_inputs(node);
    }
  }

  std::string text;

 private:
  void draw_scope(std::uint32_t scope, const std::string& indent) {
    text += fmt::format("{0}subgraph cluster_{1}_{2} {{\n{0}  label=\"{3}\";\n", indent, number_,
                        scope, dot_text(graph_.scopes[scope].name));
    for (const NodeId node : members_[scope]) {
      const Name& name = graph_.nodes[node].name;
      const std::string_view file = name.where.file_name();
      text += fmt::format("{}  n{}_{} [label=\"{}\\n{}:{}\", style={}];\n", indent, number_, node,
                          dot_text(name.text), dot_text(file.substr(file.rfind('/') + 1)),
                          name.where.line(), scheduled_[node] != nullptr ? "filled" : "rounded");
    }
    for (const std::uint32_t child : children_[scope]) {
      draw_scope(child, indent + "  ");
    }
    text += indent + "}\n";
  }

  void draw_inputs(NodeId node) {
    const auto& inputs = graph_.nodes[node].inputs;
    const Operator* consumer = scheduled_[node];
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Edge* edge = consumer != nullptr && !consumer->inputs.empty()
                             ? consumer->inputs[std::min(i, consumer->inputs.size() - 1)]
                             : nullptr;
      const auto& types = graph_.nodes[inputs[i]].output_types;
      text += fmt::format("  n{0}_{1} -> n{0}_{2} [label=\" {3}\"{4}{5}];\n", number_, inputs[i],
                          node, types.size() == 1 ? dot_text(types[0], kLongestTypeBytes) : "",
                          edge != nullptr && edge->remote() ? ", penwidth=3" : "",
                          edge != nullptr && edge->back_edge ? ", style=dashed" : "");
    }
  }

  const Graph& graph_;
  std::size_t number_;
  std::vector<const Operator*> scheduled_;  // For each node; null if it is inlined.
  std::vector<std::vector<NodeId>> members_;
  std::vector<std::vector<std::uint32_t>> children_;
};

}  // namespace

GraphFile::GraphFile(std::string path)
    : file_("--graph", std::move(path), kGraphHead, "}\n"), end_(kGraphHead.size()) {}

void GraphFile::add(const Dataflow& dataflow) {
  if (stopped_) {
    return;
  }
  std::string problem = fmt::format("it holds at most {} dataflows", kMostDrawnDataflows);
  if (dataflows_ < kMostDrawnDataflows) {
    const std::string text = Drawing(dataflow, dataflows_++).text;
    const int error = file_.write(end_, text);
    if (error == 0) {
      end_ += text.size();
      return;
    }
    problem = std::strerror(error);
  }
  stopped_ = true;
  warn(fmt::format("the graph in '{}' ends early: {}", printable(file_.path()), problem));
}

}  // namespace millrace::detail
