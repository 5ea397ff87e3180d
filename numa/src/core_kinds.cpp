#include "core_kinds.hpp"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <string>

namespace millrace::detail {
namespace {

constexpr double kind_tolerance = 0.1;

struct CoreKind {
  bool ranked = false;
  std::map<std::string, std::string> facts;

  double number(const char* name) const {
    return facts.contains(name) ? std::strtod(facts.at(name).c_str(), nullptr) : 0;
  }
};

CoreKind read_kind(hwloc_topology_t tree, unsigned index) {
  CoreKind kind;
  int rank = -1;
  unsigned count = 0;
  hwloc_info_s* infos = nullptr;
  if (hwloc_cpukinds_get_info(tree, index, nullptr, &rank, &count, &infos, 0) != 0) return kind;
  kind.ranked = rank >= 0;
  for (unsigned i = 0; i < count; ++i) kind.facts.emplace(infos[i].name, infos[i].value);
  return kind;
}

// Kinds with no figure in common are taken to differ, as hwloc says.
bool about_as_fast(const CoreKind& a, const CoreKind& b) {
  const bool top_known = a.number("FrequencyMaxMHz") > 0 && b.number("FrequencyMaxMHz") > 0;
  bool compared = false;
  for (const char* name : {"LinuxCapacity", top_known ? "FrequencyMaxMHz" : "FrequencyBaseMHz"}) {
    const double low = std::min(a.number(name), b.number(name));
    if (low <= 0) continue;
    if (low < (1 - kind_tolerance) * std::max(a.number(name), b.number(name))) return false;
    compared = true;
  }
  return compared;
}

}  // namespace

CoreKinds::CoreKinds(hwloc_topology_t tree)
    : tree_(tree), slowness_(std::max(hwloc_cpukinds_get_nr(tree, 0), 0)) {
  CoreKind fastest_of_tier;
  int tier = -1;
  for (auto index = static_cast<unsigned>(slowness_.size()); index-- > 0;) {  // strongest first
    const CoreKind kind = read_kind(tree, index);
    if (kind.facts.contains("CoreType")) {
      slowness_[index] = kind.facts.at("CoreType") == "IntelAtom" ? 1 : 0;
    } else if (kind.ranked) {
      if (!about_as_fast(kind, fastest_of_tier)) {
        fastest_of_tier = kind;
        ++tier;
      }
      slowness_[index] = tier;
    }
  }
}

int CoreKinds::slowness_of(hwloc_obj_t pu) const {
  const int kind = hwloc_cpukinds_get_by_cpuset(tree_, pu->cpuset, 0);
  return kind < 0 ? 0 : slowness_[kind];
}

}  // namespace millrace::detail
