// Reachability: from counts of pointstamps to the frontier at every location of a dataflow.
//
// One graph covers all nested scopes; entering and leaving are edges that map times. A frontier is
// never adjusted, only computed afresh from the positive counts at its location and the frontiers
// before it, in topological order, and for a loop as a least fixed point. So a negative count
// cannot cancel anything upstream, and no retraction can chase an insertion round a cycle.
#pragma once

#include <millrace/containers/function_ref.hpp>
#include <millrace/progress/time_sets.hpp>

#include <memory>

namespace millrace::detail {

using Location = std::uint32_t;

class Tracker {
 public:
  struct Pointstamp {
    Location location;
    std::vector<Word> time;
  };

  /// `depth` counts the scopes around it that have a time of their own.
  Location add_location(const TimeDomain& domain, std::uint32_t depth);
  /// A null `map` keeps times as they are. It must outlive the tracker.
  void add_edge(Location from, Location to, const TimeMap* map = nullptr);
  /// Has `propagate` report changes of this frontier, with `watcher`.
  void watch(Location location, std::uint32_t watcher);

  /// Ends the building. Returns the locations of a cycle that never advances time, if there is one.
  std::vector<Location> seal();

  void update(Location location, const Word* time, std::int64_t delta);
  /// Brings the frontiers up to date. `changed` gets the watchers of those that moved.
  void propagate(FunctionRef<void(std::uint32_t)> changed);
  [[nodiscard]] bool stale() const { return first_stale_word_ != kNoWord; }

  [[nodiscard]] std::size_t size() const { return nodes_.size(); }
  [[nodiscard]] const TimeDomain& domain(Location location) const {
    return *nodes_[location].domain;
  }
  [[nodiscard]] const TimeAntichain& frontier(Location location) const {
    return nodes_[location].frontier;
  }
  [[nodiscard]] const TimeCounts& counts(Location location) const {
    return nodes_[location].counts;
  }
  /// Whether every count is zero.
  [[nodiscard]] bool empty() const { return occupied_ == 0; }
  /// Whether each of the two can reach the other.
  [[nodiscard]] bool in_one_loop(Location a, Location b) const {
    return nodes_[a].component == nodes_[b].component;
  }

  /// The pointstamps that keep the frontiers of `targets` where they are.
  [[nodiscard]] std::vector<Pointstamp> causes(std::span<const Location> targets) const;

 private:
  static constexpr std::size_t kNoWord = ~std::size_t{0};

  struct Link {
    Location other;
    const TimeMap* map;
  };

  struct Node {
    const TimeDomain* domain;
    std::uint32_t depth;
    std::uint32_t component = 0;  // Its rank in topological order.
    bool plain = false;           // Scalar, in no loop, and with no map on its way in.
    bool own_stale = false;
    bool grew = false;
    TimeCounts counts;
    TimeAntichain own;  // The earliest positive counts, kept only for partial orders.
    TimeAntichain frontier;
    Vec<Link> before;
    Vec<Link> after;
    Vec<std::uint32_t> watchers;
  };

  /// Strongly connected components among the kept edges, in topological order.
  std::vector<std::vector<Location>> components(
      FunctionRef<bool(Location, const Link&)> keep) const;
  void mark_stale(std::uint32_t component);
  void seed(Node& node, TimeAntichain& into);
  bool carry(const Node& from, const TimeMap* map, const Node& to, TimeAntichain& into);
  bool recompute_plain(Node& node);
  void recompute(std::span<const Location> members, FunctionRef<void(std::uint32_t)> changed);
  void solve_loop(std::span<const Location> members);
  void announce(const Node& node, FunctionRef<void(std::uint32_t)> changed);

  std::vector<Node> nodes_;
  std::vector<Location> order_;                // By component.
  std::vector<std::uint32_t> component_ends_;  // In `order_`.
  std::vector<std::uint64_t> stale_;           // A bit for each component.
  std::size_t first_stale_word_ = kNoWord;
  std::size_t last_stale_word_ = 0;
  std::size_t occupied_ = 0;
  std::vector<TimeAntichain> previous_;  // Scratch, as long as the largest component.
};

}  // namespace millrace::detail
