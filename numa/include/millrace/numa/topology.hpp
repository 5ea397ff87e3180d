// The machine as placement sees it: the CPUs that may be used, and the memory nodes.
//
// A Topology never changes once loaded, so any thread may read it. CPUs and nodes go by their OS
// indices, which can be sparse.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {

class Topology;

namespace detail {
class Hwloc;
struct TopologyReader;

/// The memory policy that a thread was started under, as by `numactl`.
struct MemoryPolicy {
  enum class Kind : std::uint8_t { none, bind, prefer, interleave };
  Kind kind = Kind::none;
  std::vector<int> nodes;  ///< ascending
  bool balancing = false;  ///< the kernel may move pages within a binding

  /// Whether it says where pages go, and not just where they may.
  bool places_pages() const { return kind == Kind::prefer || kind == Kind::interleave; }
};

/// What is known of a machine beyond the public accessors of `Topology`.
struct MachineFacts {
  MemoryPolicy memory_policy;
  std::vector<std::uint64_t> cache_level_bytes;  ///< the first CPU's data caches, from L1 outwards
  std::string openmp_warning;      ///< if an OpenMP runtime may have cost the program CPUs
  bool openmp_undone = false;      ///< the usable CPUs are more than those of the caller's mask
  bool distances_assumed = false;  ///< the firmware gave none for some pair of nodes
};
const MachineFacts& facts_of(const Topology& topology);
}  // namespace detail

/// The smallest part of the machine that two CPUs share. Nearer compares less.
enum class Distance : std::uint8_t {
  same_cpu,
  same_core,   ///< SMT siblings
  same_cache,  ///< one L3 group
  same_node,
  same_socket,
  other_socket,
  unknown,  ///< one of the two is not placed
};

/// A short name, such as "same L3".
std::string_view to_string(Distance distance);

/// The CPUs and memory nodes of this machine or of a described one.
class Topology {
 public:
  /// A hardware thread. `core`, `cache` and `socket` count from 0 over the whole machine.
  struct Cpu {
    int id = -1;           ///< its OS index
    int core = -1;         ///< its physical core
    int cache = -1;        ///< its L3 group; a node without L3 caches is one group
    int node = -1;         ///< the node that it is part of; -1 if that node is hidden
    int memory_node = -1;  ///< `node` if that has usable memory, else the nearest that has
    int socket = -1;       ///< its package
    int sibling = 0;       ///< 0 for the first usable thread of its core
    int slowness = 0;      ///< 0 on the fastest kind of core, and within 10% of it
  };

  /// A NUMA node. It can lack CPUs or memory.
  struct Node {
    int id = -1;                     ///< its OS index
    std::uint64_t memory_bytes = 0;  ///< 0 if there is none, or the size is unknown
    bool has_memory = false;         ///< false also if a cpuset or an inherited policy forbids it
    bool has_cpus = false;           ///< whether it has usable ones
    std::string kind;                ///< such as "HBM"; empty for ordinary memory
  };

  /// This machine, within the calling thread's CPU mask and memory policy and its cgroup. Starts
  /// no thread. `HWLOC_XMLFILE` or `HWLOC_SYNTHETIC` replace it; a bad one throws `Error`.
  static Topology local();

  /// A described machine: the path of an hwloc XML file (at most 64 MiB), XML text, or a synthetic
  /// description such as "package:2 numa:1 l3:2 core:4 pu:2" (at most 16,384 CPUs). Throws `Error`
  /// if it is none of these. XML is tried in a short-lived child process first.
  static Topology from(std::string_view description);

  /// The usable CPUs, neighbours together. Never empty.
  const std::vector<Cpu>& cpus() const { return cpus_; }
  /// All nodes, by ascending index. At least one has memory.
  const std::vector<Node>& nodes() const { return nodes_; }
  /// The usable CPU with this OS index, or null.
  const Cpu* cpu(int id) const;
  /// The node with this OS index, or null.
  const Node* node(int id) const;
  /// The firmware's relative latency between two nodes, where 10 is local; else an estimate.
  int node_distance(int from, int to) const;

  /// How many CPUs' worth of time the cgroup allows; 0 if there is no limit.
  double cpu_quota() const { return cpu_quota_; }
  /// The size of the largest cache; 0 if unknown.
  std::uint64_t cache_bytes() const { return cache_bytes_; }
  /// The processor's name; empty if unknown.
  const std::string& model() const { return model_; }
  /// Whether this is the machine that the program runs on. Nothing can be bound to any other.
  bool is_local() const { return local_; }
  /// What the description lacked, and what was assumed instead.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  friend struct detail::TopologyReader;
  friend class detail::Hwloc;
  friend const detail::MachineFacts& detail::facts_of(const Topology& topology);
  Topology() = default;

  std::vector<Cpu> cpus_;
  std::vector<Node> nodes_;
  std::vector<int> node_distances_;  // a row for each of nodes_
  std::vector<std::string> warnings_;
  std::string model_;
  detail::MachineFacts facts_;
  double cpu_quota_ = 0;
  std::uint64_t cache_bytes_ = 0;
  bool local_ = false;
  std::shared_ptr<const detail::Hwloc> hwloc_;
};

namespace detail {

Distance distance_between(const Topology::Cpu& a, const Topology::Cpu& b);

/// Reads "0,2,4-7", keeping the order. `flag` names the culprit in an error.
std::vector<int> parse_index_list(std::string_view flag, std::string_view text);
/// The reverse, with runs folded into ranges.
std::string format_index_list(const std::vector<int>& indices);

/// The tightest CPU quota on the calling process's cgroup (version 1 or 2) or its ancestors, in
/// CPUs; 0 if there is none. `root` is put before every path.
double cgroup_cpu_quota(const std::string& root = "");
/// How many more bytes the same cgroups let it use, counting their file cache as free; the largest
/// number if there is no limit.
std::uint64_t cgroup_memory_room(const std::string& root = "");

/// Such as "interleaved over nodes 0-1"; empty for no policy.
std::string describe(const MemoryPolicy& policy);

}  // namespace detail
}  // namespace millrace
