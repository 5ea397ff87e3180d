#include "data.hpp"

#include <algorithm>
#include <bit>

namespace bench {
namespace {

u64 draw(u64 index) { return hash(hash(hash(index + 1))); }

}  // namespace

std::string generate_text(const Args& args, u64 worker) {
  const u64 words = args.number("records");
  const u64 keys = args.number("keys");
  const u64 levels = std::bit_width(keys);
  std::string text;
  for (u64 position = 0; position < words; ++position) {
    // Each power of two of ranks is equally likely.
    const u64 bits = draw(worker * words + position);
    const u64 level = (bits & 0xFFFF'FFFF) % levels;
    const u64 lowest = u64{1} << level;
    const u64 rank = (lowest + ((bits >> 32) & (lowest - 1))) % keys;
    const u64 shape = draw(rank << 8);
    const u64 extra = level > 8 && (shape >> 32) % 64 == 0 ? 12 : 0;
    for (u64 letter = 0; letter < 2 + level / 3 + shape % 5 + extra; ++letter) {
      text += static_cast<char>('a' + draw((rank << 8) + letter + 1) % 26);
    }
    text += (position + 1) % words_per_line == 0 ? '\n' : ' ';
  }
  return text;
}

std::string generate_all_text(const Args& args) {
  std::string text;
  for (u64 worker = 0; worker < args.number("workers"); ++worker) {
    text += generate_text(args, worker);
  }
  return text;
}

std::vector<std::string_view> split_lines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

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
  sources_.resize(owned.size());
  targets_.resize(owned.size());
  for (const auto& [source, target] : owned) {
    const u32 at = next[source]++;
    sources_[at] = source;
    targets_[at] = target;
  }
}

void Graph::spread_ranks(std::span<u32> received, std::span<u32> sent) const {
  for (std::size_t node = 0; node < received.size(); ++node) {
    const u32 degree = offsets_[node + 1] - offsets_[node];
    received[node] = (received[node] + 150) / 20 * 17 / std::max(degree, u32{1});
  }
  for (std::size_t edge = 0; edge < targets_.size(); ++edge) {
    sent[targets_[edge]] += received[sources_[edge]];
  }
  std::fill(received.begin(), received.end(), 0);
}

u64 Graph::checksum(std::span<const u32> values) const {
  u64 total = 0;
  for (u64 local = 0; local < values.size(); ++local) {
    total += (local * workers_ + worker_ + 1) * u32{values[local] + 1};
  }
  return total;
}

}  // namespace bench
