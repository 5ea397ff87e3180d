// Which cores are slower than others, by enough to matter to a plan.
#pragma once

#include <hwloc.h>

#include <vector>

namespace millrace::detail {

/// hwloc makes a kind of each top frequency, and firmware often lets one core on each die run a
/// little faster. Taking those first would scatter a compact plan over the machine, so kinds within
/// 10% of each other count as one.
class CoreKinds {
 public:
  explicit CoreKinds(hwloc_topology_t tree);

  /// 0 for the fastest, 1 for the next, and so on.
  int slowness_of(hwloc_obj_t pu) const;

 private:
  hwloc_topology_t tree_;
  std::vector<int> slowness_;  // by hwloc's kind
};

}  // namespace millrace::detail
