// Reachability: from counts of pointstamps to the frontier at every location of a dataflow.
//
// A location is a port, and a pointstamp is a location and a time. Its count is the number of
// capabilities or batches there, on all workers together. The frontier of a location is the set of
// earliest times that any positive count can still bring to it. With a capability for time 3 at A
// and a batch of time 1 at B, in A -> B -> C, the frontiers are 3, 1 and 1.
//
// One graph covers all nested scopes; entering and leaving are edges that map times. A frontier is
// never adjusted, only computed afresh from the positive counts at its location and the frontiers
// before it, in topological order. So a negative count cannot cancel anything upstream.
//
// In a loop that order does not exist, and the frontiers are a least fixed point, found by starting
// from nothing. That takes time in proportion to the loop, so a long one first tries to follow only
// what changed. Every cycle advances time, so no frontier can be its own reason, and whatever fixed
// point that reaches is the least. If it goes round and round instead, as when the last record has
// left, the loop starts from nothing after all.
#pragma once

#include <millrace/progress/time_sets.hpp>
#include <millrace/support/function_ref.hpp>

#include <memory>

namespace millrace::detail {

using Location = std::uint32_t;

class Tracker {
 public:
  static constexpr std::uint32_t kNoWatcher = ~std::uint32_t{0};

  struct Pointstamp {
    Location location;
    std::vector<Word> time;
  };

  /// `depth` counts the scopes around it that have a time of their own.
  Location add_location(const TimeDomain& domain, std::uint32_t depth);
  /// A null `map` keeps times as they are.
  void add_edge(Location from, Location to, std::unique_ptr<TimeMap> map = nullptr);
  /// Has `propagate` report changes of this frontier with `watcher`. Returns the one it replaces.
  std::uint32_t watch(Location location, std::uint32_t watcher) {
    return std::exchange(nodes_[location].watcher, watcher);
  }

  /// Ends the building. Returns the locations of a cycle that never advances time, if there is one.
  std::vector<Location> seal();

  void update(Location location, const Word* time, std::int64_t delta);
  /// Applies a whole batch that a `ChangeBatch` gave, on this worker or another.
  void apply(std::span<const Word> changes);
  /// Sets all counts to zero.
  void clear_counts();
  /// Brings the frontiers up to date. `changed` gets the watchers of those that moved.
  void propagate(FunctionRef<void(std::uint32_t)> changed);
  [[nodiscard]] bool stale() const { return first_stale_word_ != kNoWord; }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] const TimeDomain& domain(Location location) const {
    return *nodes_[location].domain;
  }
  [[nodiscard]] bool is_scalar(Location location) const {
    return all_scalar_ || domain(location).scalar;
  }
  /// Once sealed, it stays where it is.
  [[nodiscard]] const TimeAntichain& frontier(Location location) const {
    return nodes_[location].frontier;
  }
  [[nodiscard]] const TimeCounts& counts(Location location) const {
    return nodes_[location].counts;
  }
  /// Whether every count is zero.
  [[nodiscard]] bool empty() const { return entries_ == 0; }
  /// Whether each of the two can reach the other.
  [[nodiscard]] bool in_one_loop(Location a, Location b) const {
    return nodes_[a].component == nodes_[b].component;
  }

  /// Whether a pointstamp at `own`, which is `location` or leads only there, is behind others, so
  /// that the frontiers would stay as they are without it. It may miss a case.
  [[nodiscard]] bool covered(Location own, Location location, const Word* time) const;
  /// Whether a positive count at `location`, after `map` if there is one, is at or before `time`.
  [[nodiscard]] bool leads_to(Location location, const TimeMap* map, const Word* time) const;

  /// For each location, whether a path leads there from `from`. Only once it is sealed.
  [[nodiscard]] std::vector<bool> reached_from(Location from) const;

  /// The pointstamps that keep the frontiers of `targets` where they are.
  [[nodiscard]] std::vector<Pointstamp> causes(std::span<const Location> targets) const;

 private:
  static constexpr std::size_t kNoWord = ~std::size_t{0};

  struct Link {
    Location other;
    std::uint32_t map;  // One more than its place in `maps_`, or zero.
  };

  /// A cache line. The last node only marks where the links end.
  struct Node {
    const TimeDomain* domain;
    TimeCounts counts;
    TimeAntichain frontier;
    std::uint32_t before = 0;     // Where its links start in `before_`,
    std::uint32_t after = 0;      // and in `after_`.
    std::uint32_t component = 0;  // Where its component starts in `order_`.
    std::uint32_t watcher = kNoWatcher;
  };

  enum class Shape : std::uint8_t { plain, scalar_loop, long_loop, general };

  /// The first of a component also describes it. A plain one is scalar, and has no loop and no map.
  struct Member {
    Location location;
    std::uint32_t count = 1;
    Shape shape = Shape::plain;
  };

  /// For partial orders: the earliest of a location's positive counts.
  struct Own {
    TimeAntichain times;
    bool stale = false;
  };

  struct Path {
    Location from;
    Link to;
  };

  using Changed = FunctionRef<void(std::uint32_t)>;

  [[nodiscard]] std::span<const Link> before(const Node& node) const {
    return {before_.data() + node.before, before_.data() + (&node)[1].before};
  }
  [[nodiscard]] std::span<const Link> after(const Node& node) const {
    return {after_.data() + node.after, after_.data() + (&node)[1].after};
  }
  [[nodiscard]] const TimeMap* map_of(const Link& link) const {
    return link.map == 0 ? nullptr : maps_[link.map - 1].get();
  }

  void index_links();
  /// The strongly connected components among the kept edges, in topological order.
  [[nodiscard]] Vec<Member> components(FunctionRef<bool(Location, const Link&)> keep) const;
  [[nodiscard]] Shape shape_of(std::span<const Member> members) const;
  [[nodiscard]] std::vector<Location> still_cycle(std::uint32_t depth) const;

  void mark_stale(const Node& node);
  void mark_member(const Node& node);
  void update_scalar(Node& node, Word time, std::int64_t delta);
  void update_general(Location location, const Word* time, std::int64_t delta);
  void announce(const Node& node, Changed changed);
  [[nodiscard]] Earliest across(const Link& link, Earliest from) const;
  void recompute_scalar_loop(std::span<const Member> members, Changed changed);
  void seed(Location location);
  bool carry(const Node& from, const Link& link, Node& to) const;
  void solve_loop(std::span<const Member> members);
  void recompute(std::span<const Member> members, Changed changed);
  [[nodiscard]] bool stands_still(const Node& node) const;
  bool follow_changes(std::span<const Member> members);
  void recompute_long_loop(std::span<const Member> members, Changed changed);
  void recompute_component(const Member& first, Changed changed);

  Vec<Node> nodes_;
  std::size_t size_ = 0;
  bool all_scalar_ = true;
  Vec<Link> before_;
  Vec<Link> after_;
  Vec<Member> order_;
  Vec<std::uint64_t> stale_;  // A bit for each place in `order_`.
  std::size_t first_stale_word_ = kNoWord;
  std::size_t last_stale_word_ = 0;
  std::size_t entries_ = 0;  // Counts that are not zero.
  Vec<std::unique_ptr<TimeMap>> maps_;
  Vec<Own> own_;  // By location, if any has a partial order.

  // If there is a long loop.
  Vec<std::uint32_t> places_;         // In `order_`, by location.
  Vec<std::uint64_t> stale_members_;  // A bit for each place. Only a long loop's are read.
  Vec<Location> advancing_;           // Those in long loops that have an edge which advances time.

  // Scratch for one component.
  Vec<std::uint32_t> moved_;  // Members, whose frontiers from before are in `previous_`.
  SmallVec<Word> latest_;
  Vec<Earliest> earlier_;
  Vec<SmallVec<Word>> previous_;
  Vec<std::uint8_t> grew_;  // By location, if there is a loop.

  // Until it is sealed.
  Vec<Path> paths_;
  Vec<std::uint32_t> depths_;
};

}  // namespace millrace::detail
