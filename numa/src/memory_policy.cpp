#include "memory_policy.hpp"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <set>

#include <millrace/numa/binding.hpp>

namespace millrace::detail {
namespace {

// The kernel's numbers, some of which are newer than its installed headers.
enum PolicyMode : int {
  mode_default = 0,
  mode_preferred = 1,
  mode_bind = 2,
  mode_interleave = 3,
  mode_preferred_many = 5,
  mode_weighted_interleave = 6,
  mode_bits = 0xff,
  flag_balancing = 1 << 13,
  flag_relative_nodes = 1 << 14,
};
constexpr long set_home_node_call = 450;

struct NodeMask {
  static constexpr std::size_t word_bits = 8 * sizeof(unsigned long);
  static constexpr std::size_t bits = 1024;
  static constexpr std::size_t length_for_kernel = bits + 1;
  std::array<unsigned long, bits / word_bits> words{};

  explicit NodeMask(const std::vector<int>& nodes = {}) {
    for (const int node : nodes) words.at(node / word_bits) |= 1UL << (node % word_bits);
  }
  bool has(std::size_t node) const {
    return (words[node / word_bits] >> (node % word_bits) & 1) != 0;
  }
};

MemoryPolicy::Kind kind_of_mode(int mode) {
  switch (mode & mode_bits) {
    case mode_bind:
      return MemoryPolicy::Kind::bind;
    case mode_preferred:
    case mode_preferred_many:
      return MemoryPolicy::Kind::prefer;
    case mode_interleave:
    case mode_weighted_interleave:
      return MemoryPolicy::Kind::interleave;
    default:
      return MemoryPolicy::Kind::none;
  }
}

}  // namespace

MemoryPolicy inherited_memory_policy(const std::vector<int>& allowed) {
  int mode = 0;
  NodeMask mask;
  if (allowed.empty() || ::syscall(SYS_get_mempolicy, &mode, mask.words.data(),
                                   NodeMask::length_for_kernel, nullptr, 0UL) != 0) {
    return {};
  }
  std::set<int> nodes;
  for (std::size_t bit = 0; bit < NodeMask::bits; ++bit) {
    if (!mask.has(bit)) continue;
    const int node =
        (mode & flag_relative_nodes) != 0 ? allowed[bit % allowed.size()] : static_cast<int>(bit);
    if (std::ranges::binary_search(allowed, node)) nodes.insert(node);
  }
  if (nodes.empty()) return {};
  return {kind_of_mode(mode), {nodes.begin(), nodes.end()}, (mode & flag_balancing) != 0};
}

void drop_memory_preference() {
  int mode = 0;
  if (::syscall(SYS_get_mempolicy, &mode, nullptr, 0UL, nullptr, 0UL) == 0 &&
      MemoryPolicy{kind_of_mode(mode)}.places_pages()) {
    ::syscall(SYS_set_mempolicy, mode_default, nullptr, 0UL);
  }
}

bool adopt_binding(const MemoryPolicy& binding) {
  const NodeMask mask(binding.nodes);
  return ::syscall(SYS_set_mempolicy, mode_bind | (binding.balancing ? flag_balancing : 0),
                   mask.words.data(), NodeMask::length_for_kernel) == 0;
}

bool prefer_within(const MemoryPolicy& binding, void* start, std::size_t bytes, int node) {
  const NodeMask mask(binding.nodes);
  return binding.nodes.size() > 1 &&
         ::syscall(SYS_mbind, start, bytes, long{mode_bind}, mask.words.data(),
                   NodeMask::length_for_kernel, 0UL) == 0 &&
         ::syscall(set_home_node_call, start, bytes, long{node}, 0UL) == 0;
}

std::string describe(const MemoryPolicy& policy) {
  constexpr std::array verbs{"", "bound to", "taken first from", "interleaved over"};
  if (policy.kind == MemoryPolicy::Kind::none) return "";
  return fmt::format("{} node{} {}", verbs.at(static_cast<std::size_t>(policy.kind)),
                     policy.nodes.size() == 1 ? "" : "s", format_index_list(policy.nodes));
}

}  // namespace millrace::detail
