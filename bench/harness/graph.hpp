// The graph workloads' data and arithmetic. bench/peers/harness/src/graph.rs is the same in Rust.
// Both keep to the cache as a careful author would, so that what is left to time is the system.
#pragma once

#include <array>
#include <bit>

#include "data.hpp"

namespace bench {

/// The part of a graph of `nodes` and `edges` whose sources are `worker` modulo `workers`. Both
/// ends of an edge are the cube of a uniform number, so a few nodes have much of the degree.
/// A worker knows its nodes by their local number, `node / workers`.
class Graph {
 public:
  Graph(const Args& args, u64 worker, u64 workers);

  std::size_t nodes() const { return offsets_.size() - 1; }

  std::span<const u32> neighbours(std::size_t local) const {
    return {targets_.data() + offsets_[local], targets_.data() + offsets_[local + 1]};
  }

  /// Sums `(node + 1) * (value + 1)` over the local nodes, so that `~0` counts as nothing.
  u64 checksum(std::span<const u32> values) const;

 private:
  u64 worker_;
  u64 workers_;
  std::vector<u32> offsets_;
  std::vector<u32> targets_;
};

/// Gives a node's local number without a division.
class Localiser {
 public:
  explicit Localiser(u64 workers) : inverse_(((u64{1} << 63) - 1) / workers + 1) {}

  u32 operator()(u32 node) const {
    __extension__ using u128 = unsigned __int128;
    return static_cast<u32>(u128{inverse_} * (2 * u64{node}) >> 64);
  }

 private:
  u64 inverse_;
};

/// A breadth-first search over a worker's nodes. A level is a bitmap, so it is visited in order.
class Search {
 public:
  explicit Search(std::size_t nodes);
  void restart();

  /// The nodes that were reached at `depth`. Two neighbouring depths can be open at once.
  std::span<u64> level(u64 depth) { return levels_[depth % 2]; }
  static void mark(std::span<u64> level, u32 local) { level[local / 64] |= u64{1} << (local % 64); }

  /// Empties a complete level, and calls `visit(local)` for the nodes that are new in it.
  void finish(u64 depth, auto&& visit) {
    const std::span<u64> reached = level(depth);
    for (std::size_t word = 0; word < reached.size(); ++word) {
      u64 fresh = std::exchange(reached[word], 0) & ~seen_[word];
      for (seen_[word] |= fresh; fresh != 0; fresh &= fresh - 1) {
        const std::size_t local = word * 64 + std::countr_zero(fresh);
        depths_[local] = static_cast<u32>(depth);
        visit(local);
      }
    }
  }

  /// `~0` for a node that was not found.
  std::span<const u32> depths() const { return depths_; }

 private:
  std::array<std::vector<u64>, 2> levels_;
  std::vector<u64> seen_;
  std::vector<u32> depths_;
};

/// A worker's edges for PageRank, in tiles of 65,536 sources by 65,536 targets.
class Ranking {
 public:
  /// What a node has received before the first step: with its own 150, a rank of one.
  static constexpr u32 initial_rank = 850;

  /// With `every_node`, `targets` also has those that no edge of this worker leads to.
  Ranking(const Graph& graph, u64 nodes, bool every_node);

  /// The nodes that get shares, in order.
  std::span<const u32> targets() const { return targets_; }

  /// One step, in thousandths. Adds each local node's shares to `sent`, which has a place for each
  /// of `targets`, and zeroes `received`.
  void spread(std::span<u32> received, std::span<u32> sent) const;

 private:
  std::vector<u32> degrees_;  // At least one.
  std::vector<u32> targets_;
  std::size_t source_tiles_;
  std::vector<std::vector<u32>> tiles_;  // An edge is two places in its tile, the source first.
};

}  // namespace bench
