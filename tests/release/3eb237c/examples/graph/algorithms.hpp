// The algorithms. Each is one loop in which messages go along edges to their vertices' workers.
#pragma once

#include "shard.hpp"

namespace graph {

/// For each of the shard's vertices, the least value that reaches it, or else `none`. Values start
/// at `seeds`, and going along an edge makes `extend(value, weight)` of them, which is no less.
template <class Value>
std::vector<Value> spread_least(mr::Worker& worker, const Shard& shard,
                                std::vector<Labelled<Value>> seeds, Value none,
                                Value (*extend)(Value, double)) {
  using Offer = Labelled<Value>;
  std::vector<Value> least(shard.size(), none);
  std::vector<bool> untold(shard.size());  // Whether its neighbours have yet to hear of `least`.
  // For each round, the vertices that it has improved. Waiting for its end tells only the best.
  mr::Notifications<mr::Round<>, std::vector<std::size_t>> improved;

  const auto relax = [&](auto& offers, auto& output) {
    for (auto& batch : offers) {
      auto& numbers = improved.request(output.retain(batch));
      for (const Offer& offer : batch) {
        if (const std::size_t number = shard.number_of(offer.vertex); offer.value < least[number]) {
          least[number] = offer.value;
          if (!untold[number]) {
            untold[number] = true;
            numbers.push_back(number);
          }
        }
      }
    }
    improved.for_each_complete(offers, [&](auto& round, const auto& numbers) {
      auto session = output.at(round);
      for (const std::size_t number : numbers) {
        untold[number] = false;
        for (const auto& [target, weight] : shard.links(number)) {
          session.give(Offer{target, extend(least[number], weight)});
        }
      }
    });
  };
  auto flow = worker.dataflow("spread", [&](mr::Scope<>& scope) {
    scope.from_range(std::move(seeds)).iterate([&](const auto& offers) {
      return offers.exchange_by([](const Offer& offer) { return offer.vertex; })
          .template unary<Offer>("Relax", relax);
    });
  });
  flow.wait();
  return least;
}

/// For each of the shard's vertices, a value that it shares with exactly those of its component.
///
/// The least identifier would do, but along a chain in rising order it would improve every vertex
/// in every round. Multiplying by an odd number shuffles the identifiers, and keeps them apart.
inline std::vector<std::uint64_t> components(mr::Worker& worker, const Shard& shard) {
  std::vector<Labelled<std::uint64_t>> seeds;
  for (const Vertex vertex : shard.vertices()) {
    const std::uint64_t mixed = vertex * 0x9E3779B97F4A7C15;
    seeds.push_back({vertex, (mixed ^ mixed >> 32) * 0xD6E8FEB86659FD93});
  }
  return spread_least<std::uint64_t>(worker, shard, std::move(seeds), UINT64_MAX,
                                     [](std::uint64_t label, double) { return label; });
}

/// The ranks of the shard's vertices. The rank of a vertex without out-edges goes to all vertices.
inline std::vector<double> pagerank(mr::Worker& worker, const Shard& shard,
                                    std::uint32_t iterations) {
  constexpr double kDamping = 0.85;
  // Sums in fixed point do not depend on their order, so any number of workers gives the same
  // ranks.
  __extension__ using Fixed = unsigned __int128;
  constexpr double kOne = 0x1p80;
  struct Share {
    Fixed amount;
    Vertex vertex;
    bool for_all;  // In round 0 such amounts are numbers of vertices.
  };
  struct Totals {
    void clear() { of_vertex.clear(), for_all = 0; }
    std::vector<Fixed> of_vertex;
    Fixed for_all = 0;
  };
  std::vector<double> ranks(shard.size());
  double vertices = 0;
  mr::Notifications<mr::Round<>, Totals> rounds;

  const auto finish_round = [&](auto& output, auto& round, const Totals& totals) {
    const std::uint32_t iteration = round.time().inner;
    vertices = iteration == 0 ? static_cast<double>(totals.for_all) : vertices;
    for (std::size_t number = 0; number < shard.size(); ++number) {
      const double received = (static_cast<double>(totals.for_all) / vertices +
                               static_cast<double>(totals.of_vertex[number])) /
                              kOne;
      ranks[number] =
          iteration == 0 ? 1 / vertices : (1 - kDamping) / vertices + kDamping * received;
    }
    if (iteration < iterations) {
      auto session = output.at(round);
      Fixed dangling = 0;
      for (std::size_t number = 0; number < shard.size(); ++number) {
        const auto links = shard.links(number);
        const auto parts = static_cast<double>(std::max<std::size_t>(links.size(), 1));
        const auto amount = static_cast<Fixed>(ranks[number] / parts * kOne);
        dangling += links.empty() ? amount : 0;
        for (const Shard::Link& link : links) {
          session.give(Share{amount, link.vertex, false});
        }
      }
      session.give(Share{dangling, 0, true});  // Even if it is zero, it starts everyone's round.
    }
  };
  const auto add_up = [&](auto& shares, auto& output) {
    for (auto& batch : shares) {
      Totals& totals = rounds.request(output.retain(batch));
      totals.of_vertex.resize(shard.size());
      for (const Share& share : batch) {
        (share.for_all ? totals.for_all : totals.of_vertex[shard.number_of(share.vertex)]) +=
            share.amount;
      }
    }
    rounds.for_each_complete(
        shares, [&](auto& round, const Totals& totals) { finish_round(output, round, totals); });
  };
  const auto to_owners = [peers = worker.peers()](const Share& share, auto to) {
    if (!share.for_all) {
      return to(mr::hash(share.vertex) % peers);
    }
    for (std::size_t peer = 0; peer < peers; ++peer) {
      to(peer);
    }
  };
  auto flow = worker.dataflow("pagerank", [&](mr::Scope<>& scope) {
    scope.from_range(std::array{Share{shard.size(), 0, true}}).iterate([&](const auto& shares) {
      return shares.route(to_owners).template unary<Share>("Rank", add_up);
    });
  });
  flow.wait();
  return ranks;
}

}  // namespace graph
