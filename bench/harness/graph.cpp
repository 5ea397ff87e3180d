#include "graph.hpp"

#include <algorithm>

namespace bench {

Graph::Graph(const Args& args, u64 worker, u64 workers) : worker_(worker), workers_(workers) {
  const u64 nodes = args.number("nodes");
  const u64 edges = args.number("edges");
  const auto endpoint = [&](u64 index) {
    const u64 u = draw(index) >> 32;
    return static_cast<u32>((((((u * u) >> 32) * u) >> 32) * nodes) >> 32);
  };
  std::vector<std::pair<u32, u32>> owned;
  for (u64 edge = 0; edge < edges; ++edge) {
    const u32 source = endpoint(2 * edge);
    if (source % workers == worker) owned.emplace_back(source / workers, endpoint(2 * edge + 1));
  }
  offsets_.resize((nodes + workers - 1 - worker) / workers + 1);
  for (const auto& edge : owned) ++offsets_[edge.first + 1];
  std::partial_sum(offsets_.begin(), offsets_.end(), offsets_.begin());
  std::vector<u32> next = offsets_;
  targets_.resize(owned.size());
  for (const auto& [source, target] : owned) targets_[next[source]++] = target;
}

u64 Graph::checksum(std::span<const u32> values) const {
  u64 total = 0;
  for (u64 local = 0; local < values.size(); ++local) {
    total += (local * workers_ + worker_ + 1) * u32{values[local] + 1};
  }
  return total;
}

Search::Search(std::size_t nodes) : seen_((nodes + 63) / 64), depths_(nodes) {
  levels_.fill(seen_);
}

void Search::restart() {
  std::ranges::fill(seen_, 0);
  std::ranges::fill(depths_, ~u32{0});
}

Ranking::Ranking(const Graph& graph, u64 nodes, bool every_node)
    : source_tiles_((graph.nodes() >> 16) + 1) {
  std::vector<u32> places(nodes, every_node);
  for (std::size_t local = 0; local < graph.nodes(); ++local) {
    degrees_.push_back(std::max(static_cast<u32>(graph.neighbours(local).size()), u32{1}));
    for (const u32 target : graph.neighbours(local)) places[target] = 1;
  }
  for (u32 node = 0; node < nodes; ++node) {
    if (std::exchange(places[node], targets_.size()) != 0) targets_.push_back(node);
  }
  tiles_.resize(source_tiles_ * ((targets_.size() >> 16) + 1));
  for (u32 local = 0; local < graph.nodes(); ++local) {
    for (const u32 target : graph.neighbours(local)) {
      const u32 place = places[target];
      tiles_[(place >> 16) * source_tiles_ + (local >> 16)].push_back(local << 16 | place % 65536);
    }
  }
}

void Ranking::spread(std::span<u32> received, std::span<u32> sent) const {
  for (std::size_t node = 0; node < received.size(); ++node) {
    // Exact for 32 bits, and unlike a division of integers it vectorises.
    const u32 rank = (received[node] + 150) / 20 * 17;
    received[node] = static_cast<u32>(static_cast<double>(rank) / degrees_[node]);
  }
  for (std::size_t tile = 0; tile < tiles_.size(); ++tile) {
    const u32* const from = received.data() + (tile % source_tiles_ << 16);
    u32* const to = sent.data() + (tile / source_tiles_ << 16);
    for (const u32 edge : tiles_[tile]) to[edge % 65536] += from[edge >> 16];
  }
  std::ranges::fill(received, 0);
}

}  // namespace bench
