// The tracker on random graphs, against a search from every pointstamp that remembers nothing.
#include <millrace/progress/change_batch.hpp>
#include <millrace/progress/frontier.hpp>

#include "support/catch.hpp"

#include <map>
#include <random>

namespace tracker_test {
namespace mr = millrace;
using namespace millrace::detail;

/// Locations are outer, with a scalar time, or inner, with a `Time`. The model gives the outer ones
/// an inner part of zero.
template <class Time>
class Trial {
  using Outer = decltype(Time::outer);
  using Frontiers = std::vector<mr::Antichain<Time>>;

 public:
  Trial(unsigned seed, Outer last) : random_(seed), last_(last) {
    // The large graphs need several words of marks.
    const bool long_loop = seed % 5 == 1;
    const Location size = seed % 20 == 0 ? 140 : long_loop ? 14 + below(70) : 2 + below(9);
    for (Location location = 0; location < size; ++location) {
      inner_.push_back(seed % 3 != 0 && (long_loop || below(2) == 0) ? 1 : 0);
      tracker_.add_location(domain(location), inner_[location]);
      changes_.add_location(location, domain(location));
      tracker_.watch(location, location);
    }
    links_.resize(size);
    frontiers_.resize(size);
    for (Location from = 0; long_loop && from < size; ++from) {
      link(from, (from + 1) % size);
    }
    for (Location count = long_loop ? below(6) : size + below(size); count != 0; --count) {
      const Location from = below(size);
      const Location to = below(3) == 0 ? from - 1 - below(4) : from + 1 + below(3);
      if (to < size) {
        link(from, to);
      }
    }
  }

  /// False if it has drawn a cycle that never advances time.
  bool seal() { return tracker_.seal().empty(); }

  void round() {
    for (unsigned batches = 1 + below(2); batches != 0; --batches) {
      for (unsigned count = 1 + below(below(8) == 0 ? 20 : 2); count != 0; --count) {
        change();
      }
      tracker_.apply(changes_.harvest());
    }
    std::vector<int> reported(links_.size());
    tracker_.propagate([&](std::uint32_t watcher) { ++reported[watcher]; });
    REQUIRE(tracker_.empty() == counts_.empty());

    const Frontiers before = std::exchange(frontiers_, search());
    for (Location location = 0; location < links_.size(); ++location) {
      if (tracked(location) != frontiers_[location]) {
        FAIL("wrong frontier at " << location);
      }
      if (reported[location] != (before[location] != frontiers_[location] ? 1 : 0)) {
        FAIL("wrong report for " << location);
      }
    }
  }

 private:
  struct Link {
    Location to;
    mr::Summary<Time> path;
  };

  unsigned below(std::size_t limit) { return static_cast<unsigned>(random_() % limit); }
  [[nodiscard]] const TimeDomain& domain(Location location) const {
    return inner_[location] != 0 ? kDomain<Time> : kDomain<Outer>;
  }

  void link(Location from, Location to) {
    mr::Summary<Time> path{};
    std::unique_ptr<TimeMap> map;
    if (inner_[from] < inner_[to]) {
      map = std::make_unique<Enter<Time>>();
    } else if (inner_[from] > inner_[to]) {
      map = std::make_unique<Leave<Time>>();
    } else if (to < from || below(4) == 0) {
      if (inner_[from] != 0 && below(4) != 0) {
        path.inner = 1;
      } else {
        path.outer = static_cast<mr::Summary<Outer>>(below(2) == 0 ? 1 : 2);
      }
      if (inner_[from] != 0) {
        map = std::make_unique<Advance<Time>>(path);
      } else {
        map = std::make_unique<Advance<Outer>>(path.outer);
      }
    }
    tracker_.add_edge(from, to, std::move(map));
    links_[from].push_back({to, path});
  }

  /// Adds or takes one at a time near the first, zero or the last, or clears a count.
  void change() {
    Location location = below(links_.size());
    const auto offset = static_cast<Outer>(below(3));
    const std::array<Outer, 3> outers{static_cast<Outer>(last_ - offset), offset,
                                      static_cast<Outer>(kFirst + offset)};
    Time time{outers[below(3)],
              static_cast<std::uint8_t>(inner_[location] != 0 ? below(5) - 2 : 0)};
    std::int32_t delta = below(5) == 0 ? -1 : 1;
    if (below(6) < counts_.size()) {
      const auto& [point, count] = *std::next(counts_.begin(), below(counts_.size()));
      std::tie(location, time) = point;
      delta = -count;
    }
    if (inner_[location] != 0) {
      changes_.update_general(location, encode(time).data(), delta);
    } else {
      changes_.update_scalar(location, encode(time.outer)[0], delta);
    }
    counts_[{location, time}] += delta;
    if (counts_[{location, time}] == 0) {
      counts_.erase({location, time});
    }
  }

  [[nodiscard]] Frontiers search() const {
    Frontiers found(links_.size());
    std::vector<std::pair<Location, Time>> open;
    for (const auto& [point, count] : counts_) {
      if (count > 0) {
        open.push_back(point);
      }
    }
    while (!open.empty()) {
      const auto [location, time] = open.back();
      open.pop_back();
      if (!found[location].insert(time)) {
        continue;
      }
      for (const Link& link : links_[location]) {
        if (std::optional<Time> next = least_result(link.path, time)) {
          next->inner = inner_[link.to] != 0 ? next->inner : 0;
          open.emplace_back(link.to, *next);
        }
      }
    }
    return found;
  }

  [[nodiscard]] mr::Antichain<Time> tracked(Location location) const {
    if (inner_[location] != 0) {
      return mr::Antichain<Time>(mr::Frontier<Time>(tracker_.frontier(location)));
    }
    const mr::Frontier<Outer> frontier(tracker_.frontier(location));
    mr::Antichain<Time> times;
    if (!frontier.empty()) {
      times.insert({frontier[0], 0});
    }
    for (const Outer time : {kFirst, Outer(1), last_}) {
      if (frontier.complete(time) != (times.empty() || time < times[0].outer) ||
          frontier.reached(time) != (times.empty() || time <= times[0].outer)) {
        FAIL("wrong answer from the frontier at " << location);
      }
    }
    return times;
  }

  static constexpr Outer kFirst = mr::TimestampTraits<Outer>::minimum();

  std::mt19937 random_;
  Outer last_;
  Tracker tracker_;
  ChangeBatch changes_;
  std::vector<std::uint32_t> inner_;
  std::vector<std::vector<Link>> links_;
  std::map<std::pair<Location, Time>, std::int32_t> counts_;
  Frontiers frontiers_;
};

template <class Time>
void check_random_graphs(decltype(Time::outer) last) {
  constexpr unsigned kSeeds = 100;
  unsigned sealed = 0;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    if (Trial<Time> trial(seed, last); trial.seal()) {
      ++sealed;
      for (int round = 0; round < 40; ++round) {
        CAPTURE(seed, round);
        trial.round();
      }
    }
  }
  CHECK(sealed > kSeeds / 2);
}

TEST_CASE("frontiers are what pointstamps can reach up to the last unsigned time") {
  check_random_graphs<mr::Product<std::uint64_t, std::uint8_t>>(UINT64_MAX);
}

TEST_CASE("frontiers are what pointstamps can reach with signed and lexicographic times") {
  check_random_graphs<mr::Lexicographic<std::int16_t, std::uint8_t>>(INT16_MAX);
}

TEST_CASE("frontiers are what pointstamps can reach up to the longest duration") {
  using std::chrono::nanoseconds;
  check_random_graphs<mr::Product<nanoseconds, std::uint8_t>>(nanoseconds::max());
}

}  // namespace tracker_test
