#include "fabric/clusters.hpp"

#include <millrace/fabric/shortcuts.hpp>

#include <algorithm>
#include <numeric>

namespace millrace::detail {

Clusters::Clusters(std::size_t workers, std::span<const Seat> seats)
    : by_cluster(workers), cluster_of(workers), place_of(workers) {
  const auto where = [&](std::size_t worker) {
    return seats.empty() ? std::pair(0, 0) : std::pair(seats[worker].cpu_node, seats[worker].cache);
  };
  std::iota(by_cluster.begin(), by_cluster.end(), 0);
  std::ranges::stable_sort(by_cluster, {}, where);
  for (std::size_t first = 0, end = 0; first != workers; first = end) {
    while (end != workers && where(by_cluster[end]) == where(by_cluster[first])) {
      ++end;
    }
    const bool joins = first != 0 && end - starts_[size() - 1] <= kMostInCluster &&
                       where(by_cluster[first - 1]).first == where(by_cluster[first]).first;
    if (joins) {
      starts_.back() = end;
      continue;
    }
    const std::size_t parts = (end - first + kMostInCluster - 1) / kMostInCluster;
    for (std::size_t part = 1; part <= parts; ++part) {
      starts_.push_back(first + (end - first) * part / parts);
    }
  }
  for (std::size_t cluster = 0; cluster < size(); ++cluster) {
    for (std::uint8_t place = 0; const std::uint16_t worker : members(cluster)) {
      cluster_of[worker] = static_cast<std::uint16_t>(cluster);
      place_of[worker] = place++;
    }
  }
}

}  // namespace millrace::detail
