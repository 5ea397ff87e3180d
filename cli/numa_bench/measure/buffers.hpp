// Memory on chosen nodes, and the two ways to measure it: streaming through it, and chasing
// pointers in it.
#pragma once

#include <span>

#include "numa_bench/measure/bench.hpp"

namespace millrace::cli::numa_bench {

/// Memory that is bound to a node, or interleaved over several, in huge pages where the kernel
/// gives them. It starts as doubles of ordinary size, since tiny ones slow some processors.
class NodeMemory {
 public:
  NodeMemory(const Topology& topology, const std::vector<int>& nodes, std::size_t bytes);

  std::span<std::byte> bytes() const { return bytes_; }
  const std::vector<int>& meant_for() const { return meant_for_; }
  /// The nodes that the kernel says hold it.
  const std::vector<int>& found_on() const { return found_on_; }
  /// How much of it the kernel says is in huge pages; negative if it does not say.
  double huge_page_percent() const { return huge_page_percent_; }

 private:
  std::shared_ptr<void> mapping_;
  std::span<std::byte> bytes_;
  std::vector<int> meant_for_;
  std::vector<int> found_on_;
  double huge_page_percent_ = -1;
};

/// Goes round some memory with one operation, a piece at a time.
class Sweep {
 public:
  /// Takes the `part`th of `parts` shares of `all`, and begins at `start`, from 0 to 1. Throws
  /// `Error` if a share is too small.
  Sweep(const Operation& operation, std::span<std::byte> all, std::size_t part, std::size_t parts,
        double start = 0);

  /// Does about `bytes` of each array, and returns the bytes that count.
  std::size_t advance(std::size_t bytes = std::size_t{64} << 10);

 private:
  const Operation* operation_;
  std::span<std::byte> first_array_;
  std::size_t offset_;
};

/// Where the next sweeps should begin. A short one covers only part of its memory, so each call
/// gives a place far from the last few, where the caches are cold.
double next_cold_start();

/// Samples the nanoseconds for each link of a chain, and moves `link` on.
Samples sample_chase(const void*& link, double sample_s);

/// CPUs that work on one buffer.
struct Party {
  const NodeMemory* memory;
  std::vector<int> cpus;
};

/// A row with no labels and no figure, which says where these threads and their pages were.
Row placed_row(const std::vector<Party>& parties, bool pinned);

/// All parties at once, each CPU on its own share of its party's buffer. The row has no labels.
Row measure_bandwidth(const Topology& topology, const std::vector<Party>& parties,
                      const Operation& operation, double sample_s);

}  // namespace millrace::cli::numa_bench
