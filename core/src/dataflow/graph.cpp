#include <millrace/containers/hash.hpp>
#include <millrace/dataflow/graph.hpp>

#include <fmt/format.h>

namespace millrace::detail {

std::string GraphNode::label() const {
  const std::string_view path = name.where.file_name();
  return fmt::format("\"{}\" ({}:{})", name.text, path.substr(path.rfind('/') + 1),
                     name.where.line());
}

std::uint64_t Graph::fingerprint() const {
  std::uint64_t seed = 0;
  for (const GraphNode& node : nodes) {
    seed = combine(seed, hash(std::tie(node.name.text, node.output_types, node.inputs,
                                       scopes[node.scope].time_type)));
  }
  return seed;
}

std::string Graph::description() const {
  std::string text;
  for (const GraphNode& node : nodes) {
    text += fmt::format("{} reading [{}], sending [{}] at times of {}", node.label(),
                        fmt::join(node.inputs, ", "), fmt::join(node.output_types, ", "),
                        scopes[node.scope].time_type);
    text += '\0';
  }
  return text;
}

}  // namespace millrace::detail
