// A dataflow's structure as people see it: for errors, explanations, drawings, and for checking
// that all workers built the same thing.
#pragma once

#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {

/// An operator's name, and the place in the user's source where it was written.
struct Name {
  Name(const char* name, std::source_location at = std::source_location::current())
      : text(name), where(at) {}
  Name(std::string name, std::source_location at = std::source_location::current())
      : text(std::move(name)), where(at) {}

  std::string text;
  std::source_location where;
};

namespace detail {

using NodeId = std::uint32_t;

/// An operator, whether it is scheduled or inlined.
struct GraphNode {
  Name name;
  std::uint32_t scope = 0;
  std::vector<std::string_view> output_types;
  std::vector<NodeId> inputs;

  /// As in `"Count" (main.cpp:12)`.
  [[nodiscard]] std::string label() const;
};

struct GraphScope {
  std::string name;
  std::uint32_t parent = 0;  // The first scope is its own.
  std::string_view time_type;
};

struct Graph {
  std::vector<GraphScope> scopes;
  std::vector<GraphNode> nodes;

  [[nodiscard]] std::uint64_t fingerprint() const;
  /// A zero-terminated line for each operator, holding what `fingerprint` covers.
  [[nodiscard]] std::string description() const;
};

}  // namespace detail
}  // namespace millrace
