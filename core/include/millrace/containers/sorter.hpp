// Sorting a run of records by destination: the kernel of an exchange among many workers.
//
// A buffer for each destination would take memory for every pair of workers. This keeps the batches
// that it is given, notes where each record goes, and then writes all to as many buffers as they
// fill, one destination after the other. It is a counting sort, so each destination's records keep
// their order.
#pragma once

#include <millrace/containers/merge.hpp>
#include <millrace/containers/partition.hpp>
#include <millrace/support/function_ref.hpp>
#include <millrace/support/small_vec.hpp>

namespace millrace::detail {

/// One worker's run of records in a batch that is sorted by worker.
struct Portion {
  std::uint32_t worker;
  std::uint16_t first;
  std::uint16_t count;
};

/// Gets a sorted batch, and whose its records are. It must not come back to the sorter.
using ShipSorted = FunctionRef<void(Sealed, std::span<const Portion>)>;

class Sorter final : private Partition::Sink {
 public:
  /// `order` lists all destinations as they are to lie, or is empty.
  Sorter(Route& route, std::size_t destinations, std::span<const std::uint16_t> order, Pool& pool);

  [[nodiscard]] bool empty() const { return records_ == 0; }
  /// Whether it has as much as it should take before it ships.
  [[nodiscard]] bool full() const { return bytes_ >= run_bytes || records_ >= kMostRecords; }

  /// Takes a batch, each of whose records goes to the remainder of its key.
  void add(const RawBatch& batch);
  /// Ships all that it has.
  void finish(ShipSorted ship);

  /// A run, with the one being sorted and those in flight, should fit a core's L2 cache.
  std::size_t run_bytes = 8 * kBufferBytes;

 private:
  static constexpr std::size_t kMostRecords = std::size_t{1} << 15;

  struct Staged {
    Sealed batch;
    bool exclusive;  // When it came. Whoever pushed it may not have let go of it yet.
  };
  struct Extent {
    std::uint32_t worker;
    std::uint32_t count;
  };

  /// Keeps the batch, and returns where the destinations of its records go.
  std::uint16_t* stage(const RawBatch& batch);
  /// Turns the counts into each destination's first place.
  void lay_out();
  void scatter();
  void gather();
  /// Ships the next records of the sorted run.
  void ship_full(std::size_t to, Sealed batch) override;

  Route& route_;
  Pool& pool_;
  Modulus modulus_;
  Partition gathered_;
  const ShipSorted* ship_ = nullptr;  // During `finish`.
  Vec<Staged> staged_;
  Vec<std::uint16_t> destinations_;  // For each record.
  Vec<std::uint32_t> places_;        // For each destination: its count, and then its next place.
  std::size_t records_ = 0;
  std::span<const std::uint16_t> order_;
  Vec<std::uint16_t> rank_;  // The reverse of `order_`.
  Vec<Extent> extents_;
  std::size_t shipped_extents_ = 0;
  Vec<Portion> portions_;
  std::size_t bytes_ = 0;
};

}  // namespace millrace::detail
