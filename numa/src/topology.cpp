#include <millrace/numa/topology.hpp>

#include <algorithm>
#include <array>
#include <climits>
#include <map>
#include <tuple>
#include <utility>

#include <millrace/error.hpp>

#include "core_kinds.hpp"
#include "hwloc_handle.hpp"
#include "memory_policy.hpp"
#include "openmp.hpp"

namespace millrace {
namespace detail {

/// Flattens hwloc's tree, in which any level can be missing, into a Topology.
struct TopologyReader {
  static Topology read(std::shared_ptr<const Hwloc> hwloc, bool maybe_local) {
    TopologyReader reader(hwloc->get());
    reader.result.local_ = maybe_local && hwloc_topology_is_thissystem(hwloc->get()) != 0;
    reader.result.hwloc_ = std::move(hwloc);
    if (reader.result.local_) reader.inherit_limits();
    reader.read_nodes();
    reader.read_distances();
    reader.read_cpus();
    return std::move(reader.result);
  }

 private:
  explicit TopologyReader(hwloc_topology_t topology) : tree(topology) {
    hwloc_bitmap_copy(usable_cpus.get(), hwloc_topology_get_allowed_cpuset(tree));
    hwloc_bitmap_copy(usable_nodes.get(), hwloc_topology_get_allowed_nodeset(tree));
  }

  std::vector<hwloc_obj_t> all(hwloc_obj_type_t type) const {
    std::vector<hwloc_obj_t> objects;
    for (hwloc_obj_t at = nullptr; (at = hwloc_get_next_obj_by_type(tree, type, at)) != nullptr;) {
      objects.push_back(at);
    }
    return objects;
  }

  // hwloc honours cgroup cpusets, but not `taskset` or `numactl --membind`.
  void inherit_limits() {
    MachineFacts& facts = result.facts_;
    if (const Bitmap mask; hwloc_get_cpubind(tree, mask.get(), HWLOC_CPUBIND_THREAD) == 0) {
      const InheritedCpus inherited = undo_openmp_binding(tree, mask.indices());
      hwloc_bitmap_and(usable_cpus.get(), usable_cpus.get(), Bitmap(inherited.cpus).get());
      facts.openmp_undone = inherited.cpus != mask.indices();
      facts.openmp_warning = inherited.warning;
    }
    facts.memory_policy = inherited_memory_policy(usable_nodes.indices());
    if (facts.memory_policy.kind == MemoryPolicy::Kind::bind) {
      hwloc_bitmap_copy(usable_nodes.get(), Bitmap(facts.memory_policy.nodes).get());
    }
    result.cpu_quota_ = cgroup_cpu_quota();
  }

  void read_nodes() {
    node_objects = all(HWLOC_OBJ_NUMANODE);
    std::erase_if(node_objects, [](hwloc_obj_t node) { return node->os_index > INT_MAX; });
    if (node_objects.empty()) fail("the topology has no NUMA node");
    if (node_objects.size() > 1024) fail("the topology has more than 1,024 NUMA nodes");
    std::ranges::sort(node_objects, {}, &hwloc_obj::os_index);
    const auto allowed = [&](int id) { return hwloc_bitmap_isset(usable_nodes.get(), id) != 0; };
    for (hwloc_obj_t object : node_objects) {
      Topology::Node node{static_cast<int>(object->os_index), object->attr->numanode.local_memory};
      node.has_memory = node.memory_bytes > 0 && allowed(node.id);
      if (object->subtype != nullptr) node.kind = object->subtype;
      if (node.kind == "DRAM") node.kind.clear();
      result.nodes_.push_back(std::move(node));
    }
    if (std::ranges::any_of(result.nodes_, &Topology::Node::has_memory)) return;
    result.warnings_.emplace_back(
        "the topology shows no memory; assuming that every node has some");
    for (Topology::Node& node : result.nodes_) node.has_memory = true;
  }

  // How many of the machine's CPUs lie under the smallest object that holds both.
  int span(hwloc_obj_t object, hwloc_obj_t other) const {
    if (hwloc_bitmap_iszero(other->cpuset) != 0) return INT_MAX;
    while (object->parent != nullptr &&
           hwloc_bitmap_isincluded(other->cpuset, object->cpuset) == 0) {
      object = object->parent;
    }
    return hwloc_bitmap_weight(object->cpuset);
  }

  void read_distances() {
    hwloc_distances_s* matrix = nullptr;
    unsigned count = 1;
    if (hwloc_distances_get_by_type(tree, HWLOC_OBJ_NUMANODE, &count, &matrix,
                                    HWLOC_DISTANCES_KIND_MEANS_LATENCY, 0) != 0 ||
        count == 0) {
      matrix = nullptr;
    }
    for (hwloc_obj_t from : node_objects) {
      for (hwloc_obj_t to : node_objects) {
        hwloc_uint64_t there = from == to ? 10 : 20;
        hwloc_uint64_t back = 0;
        if (matrix == nullptr ||
            hwloc_distances_obj_pair_values(matrix, from, to, &there, &back) != 0) {
          result.facts_.distances_assumed |= from != to;
        }
        result.node_distances_.push_back(static_cast<int>(std::min<hwloc_uint64_t>(there, 65535)));
      }
    }
    if (matrix != nullptr) hwloc_distances_release(tree, matrix);
  }

  // Several nodes can claim a CPU (HBM or CXL beside DRAM). It is part of the ordinary, small one.
  Topology::Node* home_of(hwloc_obj_t pu) {
    Topology::Node* home = nullptr;
    std::pair<bool, int> best;
    for (std::size_t i = 0; i < node_objects.size(); ++i) {
      if (hwloc_bitmap_isset(node_objects[i]->cpuset, pu->os_index) == 0) continue;
      const std::pair key(!result.nodes_[i].kind.empty(),
                          hwloc_bitmap_weight(node_objects[i]->cpuset));
      if (home == nullptr || key < best) std::tie(home, best) = std::pair(&result.nodes_[i], key);
    }
    return home;
  }

  int memory_for(hwloc_obj_t pu, const Topology::Node* home) const {
    if (home != nullptr && home->has_memory) return home->id;
    std::tuple<int, int, int> best(INT_MAX, INT_MAX, INT_MAX);
    for (std::size_t i = 0; i < node_objects.size(); ++i) {
      const int id = result.nodes_[i].id;
      if (!result.nodes_[i].has_memory) continue;
      const int latency = home != nullptr ? result.node_distance(home->id, id) : 0;
      best = std::min(best, {latency, span(pu, node_objects[i]), id});
    }
    return std::get<2>(best);
  }

  void read_cache_levels(hwloc_obj_t pu) {
    for (hwloc_obj_t at = pu; at != nullptr; at = at->parent) {
      if (hwloc_obj_type_is_dcache(at->type) == 0) continue;
      std::vector<std::uint64_t>& levels = result.facts_.cache_level_bytes;
      levels.resize(std::clamp<std::size_t>(at->attr->cache.depth, 1, 5));
      levels.back() = at->attr->cache.size;
    }
  }

  static hwloc_obj_t outermost_cache(hwloc_obj_t pu) {
    hwloc_obj_t cache = nullptr;
    for (hwloc_obj_t at = pu; at != nullptr; at = at->parent) {
      if (hwloc_obj_type_is_dcache(at->type) != 0 && at->attr->cache.depth <= 3) cache = at;
    }
    return cache;
  }

  void read_cpus() {
    std::map<hwloc_obj_t, int> cores;
    std::map<hwloc_obj_t, int> sockets;
    std::map<std::tuple<hwloc_obj_t, int, int>, int> caches;
    std::map<int, int> threads_in_core;
    const auto number = [](auto& seen, const auto& key) {
      return seen.try_emplace(key, static_cast<int>(seen.size())).first->second;
    };
    const CoreKinds kinds(tree);
    bool any_cache = false;
    for (hwloc_obj_t pu : all(HWLOC_OBJ_PU)) {
      if (pu->os_index > INT_MAX) continue;
      hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(tree, HWLOC_OBJ_CORE, pu);
      hwloc_obj_t package = hwloc_get_ancestor_obj_by_type(tree, HWLOC_OBJ_PACKAGE, pu);
      hwloc_obj_t cache = outermost_cache(pu);
      Topology::Node* home = home_of(pu);
      Topology::Cpu cpu{static_cast<int>(pu->os_index)};
      cpu.node = home != nullptr ? home->id : -1;
      cpu.core = number(cores, core != nullptr ? core : pu);
      cpu.socket = number(sockets, package);
      // An L3 that spans nodes (sub-NUMA clustering) counts as a group in each. Without an L3 the
      // node is one group.
      const bool l3 = cache != nullptr && cache->type == HWLOC_OBJ_L3CACHE;
      cpu.cache = number(caches, std::tuple(l3 ? cache : nullptr, cpu.node, cpu.socket));
      if (hwloc_bitmap_isset(usable_cpus.get(), pu->os_index) == 0) continue;
      cpu.memory_node = memory_for(pu, home);
      cpu.sibling = threads_in_core[cpu.core]++;
      cpu.slowness = kinds.slowness_of(pu);
      if (result.cpus_.empty()) read_cache_levels(pu);
      result.cpus_.push_back(cpu);
      if (home != nullptr) home->has_cpus = true;
      if (cache != nullptr) {
        any_cache = true;
        result.cache_bytes_ = std::max<std::uint64_t>(result.cache_bytes_, cache->attr->cache.size);
      }
      if (package != nullptr && result.model_.empty()) {
        const char* model = hwloc_obj_get_info_by_name(package, "CPUModel");
        if (model != nullptr) result.model_ = model;
        result.model_.erase(result.model_.find_last_not_of(' ') + 1);
      }
    }
    if (result.cpus_.empty()) fail("the topology has no CPU that may be used");
    if (sockets.size() == 1 && sockets.begin()->first == nullptr) {
      result.warnings_.emplace_back("the topology shows no packages; assuming one flat socket");
    }
    if (!any_cache) {
      result.warnings_.emplace_back("the topology shows no caches; assuming that nodes are flat");
    }
  }

  hwloc_topology_t tree;
  Bitmap usable_cpus;
  Bitmap usable_nodes;
  std::vector<hwloc_obj_t> node_objects;  // in the order of result.nodes_
  Topology result;
};

const MachineFacts& facts_of(const Topology& topology) { return topology.facts_; }

Distance distance_between(const Topology::Cpu& a, const Topology::Cpu& b) {
  if (a.id < 0 || b.id < 0) return Distance::unknown;
  if (a.id == b.id) return Distance::same_cpu;
  if (a.core == b.core) return Distance::same_core;
  if (a.cache == b.cache) return Distance::same_cache;
  if (a.socket != b.socket) return Distance::other_socket;
  return a.node == b.node ? Distance::same_node : Distance::same_socket;
}

}  // namespace detail

std::string_view to_string(Distance distance) {
  constexpr std::array<std::string_view, 7> names{
      "same CPU", "same core", "same L3", "same node", "same socket", "other socket", "unknown"};
  return names.at(static_cast<std::size_t>(distance));
}

Topology Topology::local() {
  return detail::TopologyReader::read(detail::Hwloc::of_this_machine(), true);
}

Topology Topology::from(std::string_view description) {
  return detail::TopologyReader::read(detail::Hwloc::of_description(std::string(description)),
                                      false);
}

const Topology::Cpu* Topology::cpu(int id) const {
  const auto found = std::ranges::find(cpus_, id, &Cpu::id);
  return found == cpus_.end() ? nullptr : &*found;
}

const Topology::Node* Topology::node(int id) const {
  const auto found = std::ranges::lower_bound(nodes_, id, {}, &Node::id);
  return found == nodes_.end() || found->id != id ? nullptr : &*found;
}

int Topology::node_distance(int from, int to) const {
  const auto position = [&](int id) {
    const Node* found = node(id);
    if (found == nullptr) detail::fail("there is no node " + std::to_string(id));
    return static_cast<std::size_t>(found - nodes_.data());
  };
  return node_distances_[position(from) * nodes_.size() + position(to)];
}

}  // namespace millrace
