// Which workers are near each other. A cluster is up to 16 of one node, and an L3 group is split
// only if it is larger than that. What a cluster's workers share, no other worker writes often.
#pragma once

#include <millrace/numa/placement.hpp>

#include <span>

namespace millrace::detail {

class Clusters {
 public:
  /// `seats` is empty, or has one for each worker.
  Clusters(std::size_t workers, std::span<const Seat> seats);

  [[nodiscard]] std::size_t size() const { return starts_.size() - 1; }
  [[nodiscard]] std::span<const std::uint16_t> members(std::size_t cluster) const {
    return std::span(by_cluster).subspan(starts_[cluster], starts_[cluster + 1] - starts_[cluster]);
  }

  std::vector<std::uint16_t> by_cluster;  // All workers.
  std::vector<std::uint16_t> cluster_of;  // By worker,
  std::vector<std::uint8_t> place_of;     // and its place among that cluster's members.

 private:
  std::vector<std::size_t> starts_{0};
};

}  // namespace millrace::detail
