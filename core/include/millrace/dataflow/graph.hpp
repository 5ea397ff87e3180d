// A dataflow's structure as people see it: for errors, explanations, drawings, and for checking
// that all workers built the same thing.
#pragma once

#include <millrace/support/small_vec.hpp>

#include <array>
#include <cstdint>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {

/// An operator's name, and the place in the user's source where it was written.
struct Name {
  /// Implicit, so that a string literal is a name with the place of its call.
  Name(const char* name, std::source_location at = std::source_location::current());
  /// The same for a string.
  Name(std::string name, std::source_location at = std::source_location::current());
  Name(const Name&);
  Name(Name&&) noexcept;
  Name& operator=(const Name&);
  Name& operator=(Name&&) noexcept;
  ~Name();

  std::string text;            ///< As messages, `top` and traces show it.
  std::source_location where;  ///< Where it was written.
};

namespace detail {

using NodeId = std::uint32_t;

/// An operator, whether it is scheduled or inlined.
struct GraphNode {
  const Name& name;  // Its graph's.
  std::uint32_t scope = 0;
  SmallVec<std::string_view> output_types;
  SmallVec<NodeId, 2> inputs;
  bool incidental = false;  // With another number of workers it may not be there.

  /// As in `"Count" (main.cpp:12)`.
  [[nodiscard]] std::string label() const;
};

struct GraphScope {
  std::string name;
  std::uint32_t parent = 0;  // The first scope is its own.
  std::string_view time_type;
};

class Graph {
 public:
  NodeId add_node(Name name, std::uint32_t scope);
  void drop_nodes();

  [[nodiscard]] std::uint64_t fingerprint() const;
  /// A zero-terminated line for each operator, holding what `fingerprint` covers.
  [[nodiscard]] std::string description() const;

  std::vector<GraphScope> scopes;
  Vec<GraphNode> nodes;
  /// What the times of a watermark count, where that is known.
  struct TimeUnit {
    NodeId node;
    double seconds;
  };
  SmallVec<TimeUnit> time_units;

 private:
  // A large graph comes from a loop over a few lines of source, so its nodes share their names.
  Vec<std::unique_ptr<Name>> names_;
  std::array<const Name*, 32> recent_names_{};
};

}  // namespace detail
}  // namespace millrace
