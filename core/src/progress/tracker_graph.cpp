// The tracker's graph: building it, ordering it, and walking it backwards.
#include <millrace/error.hpp>
#include <millrace/progress/tracker.hpp>

#include <algorithm>
#include <set>

namespace millrace::detail {

Location Tracker::add_location(const TimeDomain& domain, std::uint32_t depth) {
  if (size_ >> 30 != 0) {
    fail("a dataflow can have at most 2^30 ports");
  }
  nodes_.emplace_back().domain = &domain;
  all_scalar_ = all_scalar_ && domain.scalar;
  depths_.push_back(depth);
  if (!domain.total) {
    own_.resize(nodes_.size());
  }
  return static_cast<Location>(size_++);
}

void Tracker::add_edge(Location from, Location to, std::unique_ptr<TimeMap> map) {
  std::uint32_t number = 0;
  if (map) {
    maps_.push_back(std::move(map));
    number = static_cast<std::uint32_t>(maps_.size());
  }
  paths_.push_back({from, {to, number}});
}

std::vector<bool> Tracker::reached_from(Location from) const {
  std::vector<bool> reached(size_);
  for (std::vector<Location> open{from}; !open.empty();) {
    const Location next = open.back();
    open.pop_back();
    if (!reached[next]) {
      reached[next] = true;
      std::ranges::transform(after(nodes_[next]), std::back_inserter(open), &Link::other);
    }
  }
  return reached;
}

void Tracker::index_links() {
  nodes_.emplace_back();
  for (const Path& path : paths_) {
    ++nodes_[path.from].after;
    ++nodes_[path.to.other].before;
  }
  for (std::size_t i = 1; i < nodes_.size(); ++i) {
    nodes_[i].after += nodes_[i - 1].after;
    nodes_[i].before += nodes_[i - 1].before;
  }
  before_.resize(paths_.size());
  after_.resize(paths_.size());
  for (auto path = paths_.rbegin(); path != paths_.rend(); ++path) {
    after_[--nodes_[path->from].after] = path->to;
    before_[--nodes_[path->to.other].before] = {path->from, path->to.map};
  }
}

// Kosaraju's algorithm, without recursion: a chain may be as long as memory allows.
Vec<Tracker::Member> Tracker::components(FunctionRef<bool(Location, const Link&)> keep) const {
  Vec<Location> finished;
  finished.reserve(size_);
  Vec<std::uint8_t> seen(size_);
  Vec<std::pair<Location, std::uint32_t>> path;
  for (auto root = static_cast<Location>(size_); root-- > 0;) {
    if (std::exchange(seen[root], 1) == 0) {
      path.emplace_back(root, 0);
    }
    while (!path.empty()) {
      auto& [at, next] = path.back();
      if (const auto links = after(nodes_[at]); next == links.size()) {
        finished.push_back(at);
        path.pop_back();
      } else if (const Link& link = links[next++]; seen[link.other] == 0 && keep(at, link)) {
        seen[link.other] = 1;
        path.emplace_back(link.other, 0);
      }
    }
  }
  Vec<Member> found;
  found.reserve(size_);
  for (auto root = finished.rbegin(); root != finished.rend(); ++root) {
    if (std::exchange(seen[*root], 0) == 0) {
      continue;
    }
    const std::size_t first = found.size();
    found.push_back({*root});
    for (std::size_t i = first; i < found.size(); ++i) {
      const Location member = found[i].location;
      for (const Link& link : before(nodes_[member])) {
        if (seen[link.other] != 0 && keep(link.other, {member, link.map})) {
          seen[link.other] = 0;
          found.push_back({link.other});
        }
      }
    }
    const auto members = std::span(found).subspan(first);
    if (members.size() > 1) {
      std::ranges::sort(members, {}, &Member::location);
    }
    members[0].count = static_cast<std::uint32_t>(members.size());
  }
  return found;
}

Tracker::Shape Tracker::shape_of(std::span<const Member> members) const {
  constexpr std::size_t kShortLoop = 12;
  if (members.size() > kShortLoop) {
    return Shape::long_loop;
  }
  bool mapped = false;
  for (const Member& member : members) {
    const Node& node = nodes_[member.location];
    if (!node.domain->scalar) {
      return Shape::general;
    }
    for (const Link& link : before(node)) {
      if (!nodes_[link.other].domain->scalar) {
        return Shape::general;
      }
      mapped |= link.map != 0;
    }
  }
  return members.size() > 1 ? Shape::scalar_loop : mapped ? Shape::general : Shape::plain;
}

// A cycle must advance the time of the outermost scope that it passes through: what it adds in an
// inner scope is lost when it leaves.
std::vector<Location> Tracker::still_cycle(std::uint32_t depth) const {
  const Vec<Member> order = components([&](Location from, const Link& link) {
    const bool advances = link.map != 0 && map_of(link)->advances();
    return std::min(depths_[from], depths_[link.other]) >= depth &&
           !(advances && depths_[from] == depth);
  });
  const auto at_depth = [&](const Member& member) { return depths_[member.location] == depth; };
  for (std::size_t first = 0; first < order.size(); first += order[first].count) {
    const std::span members(&order[first], order[first].count);
    if (members.size() > 1 && std::ranges::any_of(members, at_depth)) {
      std::vector<Location> cycle(members.size());
      std::ranges::transform(members, cycle.begin(), &Member::location);
      return cycle;
    }
  }
  return {};
}

std::vector<Location> Tracker::seal() {
  index_links();
  if (std::ranges::all_of(paths_, [](const Path& path) { return path.from < path.to.other; })) {
    order_.resize(size_);
    for (Location location = 0; location < size_; ++location) {
      order_[location].location = location;
    }
  } else {
    order_ = components([](Location, const Link&) { return true; });
  }
  std::size_t largest = 1;
  std::set<std::uint32_t> loop_depths;
  for (std::uint32_t first = 0; first < order_.size(); first += order_[first].count) {
    const std::span members(&order_[first], order_[first].count);
    members[0].shape = shape_of(members);
    largest = std::max(largest, members.size());
    for (const Member& member : members) {
      nodes_[member.location].component = first;
      if (members.size() > 1) {
        loop_depths.insert(depths_[member.location]);
      }
      const auto advances = [this](const Link& link) {
        return link.map != 0 && map_of(link)->advances();
      };
      if (members[0].shape == Shape::long_loop &&
          std::ranges::any_of(after(nodes_[member.location]), advances)) {
        advancing_.push_back(member.location);
      }
    }
  }
  earlier_.resize(largest);
  previous_.resize(largest);
  grew_.resize(largest > 1 ? size_ : 0);
  stale_.resize((size_ + 63) / 64);
  if (!advancing_.empty()) {
    stale_members_.resize(stale_.size());
    places_.resize(size_);
    for (std::uint32_t place = 0; place < size_; ++place) {
      places_[order_[place].location] = place;
    }
  }

  for (const std::uint32_t depth : loop_depths) {
    if (std::vector<Location> cycle = still_cycle(depth); !cycle.empty()) {
      return cycle;
    }
  }
  paths_ = Vec<Path>();
  depths_ = Vec<std::uint32_t>();
  return {};
}

bool Tracker::covered(Location own, Location location, const Word* time) const {
  const Node& node = nodes_[location];
  const TimeDomain& domain = *node.domain;
  bool earlier = false;
  node.frontier.for_each(domain, [&](const Word* other) {
    earlier |= domain.less_equal(other, time) && domain.compare(other, time) != 0;
  });
  for (const Link& link : before(node)) {
    if (const Node& from = nodes_[link.other];
        link.map == 0 && link.other != own && from.component != node.component) {
      from.frontier.for_each(domain,
                             [&](const Word* other) { earlier |= domain.less_equal(other, time); });
    }
  }
  return earlier;
}

bool Tracker::leads_to(Location location, const TimeMap* map, const Word* time) const {
  const Node& node = nodes_[location];
  const TimeDomain& domain = *node.domain;
  bool leads = false;
  const auto look = [&](const Word* own) {
    std::array<Word, kMaxTimeWords> mapped;
    leads = leads || (map == nullptr ? domain.less_equal(own, time)
                                     : map->apply(own, mapped.data()) &&
                                           domain.less_equal(mapped.data(), time));
  };
  if (domain.total) {
    node.counts.for_each(domain, [&](const Word* own, std::int64_t count) {
      return count <= 0 || (look(own), false);
    });
  } else {
    own_[location].times.for_each(domain, look);
  }
  return leads;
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
    for (const Link& link : before(node)) {
      const TimeMap* map = map_of(link);
      frontier(link.other).for_each(domain(link.other), [&](const Word* time) {
        if (map == nullptr ? is_this(time)
                           : map->bound(time, mapped.data()) && is_this(mapped.data())) {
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
