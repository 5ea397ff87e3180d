// Described machines that hwloc's synthetic descriptions cannot express.
#pragma once

#include <fmt/core.h>

#include <string>
#include <vector>

#include <millrace/numa/placement.hpp>

namespace machines {

struct Node {
  int id;
  std::vector<int> cpus;  // each a core of its own, below 32
  bool memory = true;
};

inline std::string object(const std::string& type, unsigned cpus, unsigned nodes,
                          const std::string& attributes, const std::string& children = "") {
  return fmt::format(
      "<object type=\"{0}\" cpuset=\"{1:#x}\" complete_cpuset=\"{1:#x}\" nodeset=\"{2:#x}\" "
      "complete_nodeset=\"{2:#x}\" {3}>\n{4}</object>\n",
      type, cpus, nodes, attributes, children);
}

/// XML for a machine with a package for each node and no caches. `more` follows the tree, and
/// `root` holds further attributes of the machine.
inline std::string xml(const std::vector<Node>& nodes, const std::string& more = "",
                       const std::string& root = "") {
  std::string packages;
  unsigned all_cpus = 0;
  unsigned all_nodes = 0;
  for (const Node& node : nodes) {
    const unsigned bit = 1U << node.id;
    unsigned cpus = 0;
    std::string threads;
    for (const int cpu : node.cpus) {
      cpus |= 1U << cpu;
      threads += object("PU", 1U << cpu, bit, fmt::format("os_index=\"{}\"", cpu));
    }
    const std::string memory = object(
        "NUMANode", cpus, bit,
        fmt::format("os_index=\"{}\" local_memory=\"{}\"", node.id, node.memory ? 1 << 30 : 0));
    packages += object("Package", cpus, bit, "", memory + threads);
    all_cpus |= cpus;
    all_nodes |= bit;
  }
  return "<topology version=\"2.0\">\n" + object("Machine", all_cpus, all_nodes, root, packages) +
         more + "</topology>\n";
}

/// The latency matrix of nodes 0 to 3, by rows.
inline std::string four_distances(const std::string& values) {
  return fmt::format(
      "<distances2 type=\"NUMANode\" nbobjs=\"4\" kind=\"5\" indexing=\"os\">\n"
      "<indexes length=\"8\">0 1 2 3 </indexes>\n"
      "<u64values length=\"{}\">{} </u64values>\n</distances2>\n",
      values.size() + 1, values);
}

/// One field of every seat.
template <class Field>
std::vector<int> column(const millrace::Plan& plan, Field millrace::Seat::* field) {
  std::vector<int> values;
  for (const millrace::Seat& seat : plan.workers) values.push_back(static_cast<int>(seat.*field));
  return values;
}

}  // namespace machines
