// The shape of a simulated group that counts its progress in a `Tally`: workers sit in clusters,
// and clusters on hosts. Each host has a root, and the roots trade their sums as MPI ranks do.
#pragma once

#include <millrace/fabric/tally.hpp>

#include "simulator/world.hpp"

namespace millrace::detail {

class SimulatedHost final : public Tally::Uplink {
 public:
  SimulatedHost(World& world, std::deque<SimulatedHost>& all, std::uint64_t delay_ns);

  void add_cluster(std::span<const std::uint16_t> members);
  [[nodiscard]] Tally::Memory memory(std::size_t first_log_lines) const;
  [[nodiscard]] std::size_t clusters() const { return clusters_.size(); }

  /// Imports the sums that have arrived, unless another worker is at it.
  void import_arrived(Tally& tally);
  /// When there is next something to import.
  [[nodiscard]] Clock::time_point next_arrival() const;
  /// Wakes each of its workers a while after `when`.
  void wake_all(Clock::time_point when);

 private:
  struct Sum {
    Clock::time_point arrival;
    std::vector<Tally::Word> words;
  };
  struct alignas(kCacheLineBytes) ClusterMemory {
    std::array<std::byte, Tally::kClusterBytes> bytes{};
  };
  struct Unmap {
    void operator()(std::byte* pages) const;
  };

  void export_sum(std::span<const Tally::Word> sum) override;

  World& world_;
  std::deque<SimulatedHost>& all_;
  std::size_t number_;
  std::uint64_t delay_ns_;
  std::unique_ptr<std::byte, Unmap> root_;
  std::deque<ClusterMemory> cluster_memory_;
  std::vector<std::byte*> clusters_;
  std::vector<std::uint16_t> workers_;
  std::map<std::size_t, std::deque<Sum>> inbound_;  // By host.
  bool importing_ = false;
};

struct SimulatedHosts {
  struct Seat {
    SimulatedHost* host;
    std::size_t cluster;  // Among its host's.
  };

  SimulatedHosts(World& world, std::uint64_t delay_ns);

  std::deque<SimulatedHost> hosts;
  std::vector<Seat> seats;
  std::vector<std::uint16_t> cluster_of;
  std::vector<std::uint16_t> by_cluster;
};

}  // namespace millrace::detail
