// The tracker at run time: counts in, frontiers out.
#include <millrace/progress/tracker.hpp>

#include <algorithm>

namespace millrace::detail {

inline void Tracker::mark_stale(std::uint32_t component) {
  const std::size_t word = component / 64;
  stale_[word] |= std::uint64_t{1} << (component % 64);
  first_stale_word_ = std::min(first_stale_word_, word);
  last_stale_word_ = std::max(last_stale_word_, word);
}

void Tracker::update(Location location, const Word* time, std::int64_t delta) {
  Node& node = nodes_[location];
  const TimeDomain& domain = *node.domain;
  occupied_ -= node.counts.empty() ? 0 : 1;
  const std::int64_t before = node.counts.update(domain, time, delta);
  occupied_ += node.counts.empty() ? 0 : 1;
  const bool present = before + delta > 0;
  if ((before > 0) == present) {
    return;
  }
  if (!domain.total && !node.own_stale) {
    if (!(present ? node.own.insert(domain, time) : node.own.contains(domain, time))) {
      return;
    }
    node.own_stale = !present;
  }
  mark_stale(node.component);
}

// Starts `into` with the node's own earliest times.
inline void Tracker::seed(Node& node, TimeAntichain& into) {
  const TimeDomain& domain = *node.domain;
  into.clear();
  if (domain.total) {
    node.counts.for_each(domain, [&](const Word* time, std::int64_t count) {
      return count <= 0 || !into.insert(domain, time);
    });
    return;
  }
  if (std::exchange(node.own_stale, false)) {
    node.own.clear();
    node.counts.for_each(domain, [&](const Word* time, std::int64_t count) {
      if (count > 0) {
        node.own.insert(domain, time);
      }
      return true;
    });
  }
  into = node.own;
}

inline bool Tracker::carry(const Node& from, const TimeMap* map, const Node& to,
                           TimeAntichain& into) {
  bool grew = false;
  from.frontier.for_each(*from.domain, [&](const Word* time) {
    if (map == nullptr) {
      grew |= into.insert(*to.domain, time);
    } else if (std::array<Word, kMaxTimeWords> mapped; map->bound(time, mapped.data())) {
      grew |= into.insert(*to.domain, mapped.data());
    }
  });
  return grew;
}

void Tracker::solve_loop(std::span<const Location> members) {
  for (bool again = true; std::exchange(again, false);) {
    for (const Location member : members) {
      Node& node = nodes_[member];
      if (!std::exchange(node.grew, false)) {
        continue;
      }
      for (const Link& link : node.after) {
        Node& next = nodes_[link.other];
        if (next.component == node.component && carry(node, link.map, next, next.frontier)) {
          next.grew = true;
          again |= link.other < member;
        }
      }
    }
  }
}

inline void Tracker::announce(const Node& node, FunctionRef<void(std::uint32_t)> changed) {
  for (const Link& link : node.after) {
    if (nodes_[link.other].component != node.component) {
      mark_stale(nodes_[link.other].component);
    }
  }
  for (const std::uint32_t watcher : node.watchers) {
    changed(watcher);
  }
}

inline bool Tracker::recompute_plain(Node& node) {
  const Word* earliest = nullptr;
  node.counts.for_each(*node.domain, [&](const Word* time, std::int64_t count) {
    earliest = count > 0 ? time : nullptr;
    return count <= 0;
  });
  for (const Link& link : node.before) {
    const std::span<const Word> other = nodes_[link.other].frontier.words();
    if (!other.empty() && (earliest == nullptr || other[0] < *earliest)) {
      earliest = other.data();
    }
  }
  return node.frontier.set_scalar(earliest);
}

void Tracker::recompute(std::span<const Location> members,
                        FunctionRef<void(std::uint32_t)> changed) {
  const std::uint32_t component = nodes_[members[0]].component;
  for (std::size_t i = 0; i < members.size(); ++i) {
    Node& node = nodes_[members[i]];
    node.frontier.swap(previous_[i]);
    seed(node, node.frontier);
    for (const Link& link : node.before) {
      if (nodes_[link.other].component != component) {
        carry(nodes_[link.other], link.map, node, node.frontier);
      }
    }
    node.grew = !node.frontier.empty();
  }
  if (members.size() > 1) {
    solve_loop(members);
  }
  for (std::size_t i = 0; i < members.size(); ++i) {
    const Node& node = nodes_[members[i]];
    if (!node.frontier.same_as(*node.domain, previous_[i])) {
      announce(node, changed);
    }
  }
}

void Tracker::propagate(FunctionRef<void(std::uint32_t)> changed) {
  for (std::size_t word = first_stale_word_; word <= last_stale_word_; ++word) {
    while (stale_[word] != 0) {
      const std::size_t component =
          word * 64 + static_cast<std::size_t>(std::countr_zero(stale_[word]));
      stale_[word] &= stale_[word] - 1;
      const std::size_t first = component == 0 ? 0 : component_ends_[component - 1];
      const auto members = std::span(order_).subspan(first, component_ends_[component] - first);
      if (Node& node = nodes_[members[0]]; !node.plain) {
        recompute(members, changed);
      } else if (recompute_plain(node)) {
        announce(node, changed);
      }
    }
  }
  first_stale_word_ = kNoWord;
  last_stale_word_ = 0;
}

}  // namespace millrace::detail
