// The tracker's graph: building it, ordering it, and walking it backwards.
#include <millrace/progress/tracker.hpp>

#include <algorithm>
#include <set>

namespace millrace::detail {

Location Tracker::add_location(const TimeDomain& domain, std::uint32_t depth) {
  nodes_.push_back({&domain, depth});
  return static_cast<Location>(nodes_.size() - 1);
}

void Tracker::add_edge(Location from, Location to, const TimeMap* map) {
  nodes_[from].after.push_back({to, map});
  nodes_[to].before.push_back({from, map});
}

void Tracker::watch(Location location, std::uint32_t watcher) {
  nodes_[location].watchers.push_back(watcher);
}

// Kosaraju's algorithm, without recursion: a chain may be as long as memory allows.
std::vector<std::vector<Location>> Tracker::components(
    FunctionRef<bool(Location, const Link&)> keep) const {
  std::vector<Location> finished;
  std::vector<bool> seen(nodes_.size());
  std::vector<std::pair<Location, std::size_t>> path;
  for (auto root = static_cast<Location>(nodes_.size()); root-- > 0;) {
    if (!seen[root]) {
      seen[root] = true;
      path.emplace_back(root, 0);
    }
    while (!path.empty()) {
      auto& [at, next] = path.back();
      if (next == nodes_[at].after.size()) {
        finished.push_back(at);
        path.pop_back();
      } else if (const Link& link = nodes_[at].after[next++]; keep(at, link) && !seen[link.other]) {
        seen[link.other] = true;
        path.emplace_back(link.other, 0);
      }
    }
  }
  std::vector<std::vector<Location>> found;
  for (auto root = finished.rbegin(); root != finished.rend(); ++root) {
    if (!seen[*root]) {
      continue;
    }
    seen[*root] = false;
    auto& members = found.emplace_back(1, *root);
    for (std::size_t i = 0; i < members.size(); ++i) {
      for (const Link& link : nodes_[members[i]].before) {
        if (seen[link.other] && keep(link.other, {members[i], link.map})) {
          seen[link.other] = false;
          members.push_back(link.other);
        }
      }
    }
    std::sort(members.begin(), members.end());
  }
  return found;
}

std::vector<Location> Tracker::seal() {
  std::size_t largest = 1;
  std::set<std::uint32_t> loop_depths;
  for (const auto& members : components([](Location, const Link&) { return true; })) {
    for (const Location member : members) {
      nodes_[member].component = static_cast<std::uint32_t>(component_ends_.size());
      nodes_[member].plain = members.size() == 1 && nodes_[member].domain->scalar &&
                             std::ranges::none_of(nodes_[member].before, [](const Link& link) {
                               return link.map != nullptr;
                             });
      order_.push_back(member);
      if (members.size() > 1) {
        loop_depths.insert(nodes_[member].depth);
      }
    }
    component_ends_.push_back(static_cast<std::uint32_t>(order_.size()));
    largest = std::max(largest, members.size());
  }
  previous_.resize(largest);
  stale_.resize((component_ends_.size() + 63) / 64);

  // A cycle must advance the time of the outermost scope that it passes through: what it adds in
  // an inner scope is lost when it leaves.
  for (const std::uint32_t depth : loop_depths) {
    const auto stands_still = [&](Location from, const Link& link) {
      const bool advances = link.map != nullptr && link.map->advances();
      return std::min(nodes_[from].depth, nodes_[link.other].depth) >= depth &&
             !(advances && nodes_[from].depth == depth);
    };
    const auto at_depth = [&](Location member) { return nodes_[member].depth == depth; };
    for (auto& members : components(stands_still)) {
      if (members.size() > 1 && std::any_of(members.begin(), members.end(), at_depth)) {
        return std::move(members);
      }
    }
  }
  return {};
}

std::vector<Tracker::Pointstamp> Tracker::causes(std::span<const Location> targets) const {
  std::vector<Pointstamp> open;
  std::set<std::pair<Location, std::size_t>> seen;  // By position in the frontier.
  const auto visit = [&](Location location, const Word* time) {
    if (seen.emplace(location, time - frontier(location).words().data()).second) {
      open.push_back({location, {time, time + domain(location).words}});
    }
  };
  for (const Location target : targets) {
    frontier(target).for_each(domain(target), [&](const Word* time) { visit(target, time); });
  }
  std::vector<Pointstamp> found;
  std::array<Word, kMaxTimeWords> mapped{};
  while (!open.empty()) {
    const Pointstamp point = std::move(open.back());
    open.pop_back();
    const Node& node = nodes_[point.location];
    const auto is_this = [&](const Word* time) {
      return node.domain->compare(time, point.time.data()) == 0;
    };
    node.counts.for_each(*node.domain, [&](const Word* time, std::int64_t count) {
      if (count > 0 && is_this(time)) {
        found.push_back(point);
      }
      return true;
    });
    for (const Link& link : node.before) {
      frontier(link.other).for_each(domain(link.other), [&](const Word* time) {
        if (link.map == nullptr ? is_this(time)
                                : link.map->bound(time, mapped.data()) && is_this(mapped.data())) {
          visit(link.other, time);
        }
      });
    }
  }
  std::stable_sort(found.begin(), found.end(), [](const Pointstamp& a, const Pointstamp& b) {
    return a.location < b.location;
  });
  return found;
}

}  // namespace millrace::detail
