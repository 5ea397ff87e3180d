// Owners for hwloc's two kinds of handle.
#pragma once

#include <hwloc.h>

#include <memory>
#include <new>
#include <string>
#include <vector>

#include <millrace/numa/topology.hpp>

namespace millrace::detail {

/// A set of CPU or node indices.
class Bitmap {
 public:
  Bitmap() : bits_(hwloc_bitmap_alloc(), hwloc_bitmap_free) {
    if (!bits_) throw std::bad_alloc();
  }
  explicit Bitmap(const std::vector<int>& indices) : Bitmap() {
    for (const int index : indices) hwloc_bitmap_set(get(), index);
  }

  hwloc_bitmap_t get() const { return bits_.get(); }

  /// Ascending; empty for an infinite set.
  std::vector<int> indices() const {
    std::vector<int> result;
    const int last = hwloc_bitmap_last(get());
    for (int index = -1; index < last;) result.push_back(index = hwloc_bitmap_next(get(), index));
    return result;
  }

 private:
  std::unique_ptr<hwloc_bitmap_s, void (*)(hwloc_bitmap_t)> bits_;
};

/// A loaded topology. It includes forbidden CPUs and nodes: Linux forbids nodes without memory, and
/// their distances are needed to find memory for their CPUs.
class Hwloc {
 public:
  static std::shared_ptr<const Hwloc> of_this_machine();
  static std::shared_ptr<const Hwloc> of_description(const std::string& description);
  static hwloc_topology_t of(const Topology& topology) { return topology.hwloc_->get(); }

  Hwloc();
  hwloc_topology_t get() const { return topology_.get(); }

 private:
  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology_t)> topology_;
};

}  // namespace millrace::detail
