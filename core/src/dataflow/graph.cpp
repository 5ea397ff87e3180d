#include <millrace/containers/hash.hpp>
#include <millrace/dataflow/graph.hpp>

#include <fmt/format.h>

namespace millrace {

// Not inline, since every operator of a program has one.
Name::Name(const char* name, std::source_location at) : text(name), where(at) {}
Name::Name(std::string name, std::source_location at) : text(std::move(name)), where(at) {}
Name::Name(const Name&) = default;
Name::Name(Name&&) noexcept = default;
Name& Name::operator=(const Name&) = default;
Name& Name::operator=(Name&&) noexcept = default;
Name::~Name() = default;

}  // namespace millrace

namespace millrace::detail {

std::string GraphNode::label() const {
  const std::string_view path = name.where.file_name();
  return fmt::format("\"{}\" ({}:{})", name.text, path.substr(path.rfind('/') + 1),
                     name.where.line());
}

NodeId Graph::add_node(Name name, std::uint32_t scope) {
  const auto place = [](const Name& own) {
    return std::tuple(own.where.line(), own.where.column(),
                      static_cast<const void*>(own.where.file_name()));
  };
  const Name*& recent =
      recent_names_[(name.where.line() + name.where.column()) % recent_names_.size()];
  if (recent == nullptr || place(*recent) != place(name) || recent->text != name.text) {
    recent = names_.emplace_back(std::make_unique<Name>(std::move(name))).get();
  }
  nodes.push_back({*recent, scope});
  return static_cast<NodeId>(nodes.size() - 1);
}

void Graph::drop_nodes() {
  nodes = Vec<GraphNode>();
  names_ = Vec<std::unique_ptr<Name>>();
  recent_names_ = {};
}

std::uint64_t Graph::fingerprint() const {
  std::uint64_t seed = 0;
  for (const GraphNode& node : nodes) {
    seed = combine(seed, hash(node.name.text) + node.inputs.size());
    seed = combine(seed, hash(scopes[node.scope].time_type) + node.output_types.size());
    for (const NodeId input : node.inputs) {
      seed = combine(seed, input);
    }
    for (const std::string_view type : node.output_types) {
      seed = combine(seed, hash(type));
    }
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
