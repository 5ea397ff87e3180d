// The tracker at run time: counts in, frontiers out.
#include <millrace/progress/tracker.hpp>

#include <algorithm>

namespace millrace::detail {

[[gnu::noinline]] void Tracker::mark_member(const Node& node) {
  const std::uint32_t place = places_[&node - nodes_.data()];
  stale_members_[place / 64] |= std::uint64_t{1} << (place % 64);
}

[[gnu::always_inline]] inline void Tracker::mark_stale(const Node& node) {
  if (!places_.empty()) [[unlikely]] {
    mark_member(node);
  }
  const std::uint32_t component = node.component;
  const std::size_t word = component / 64;
  stale_[word] |= std::uint64_t{1} << (component % 64);
  first_stale_word_ = std::min(first_stale_word_, word);
  last_stale_word_ = std::max(last_stale_word_, word);
}

[[gnu::always_inline]] inline void Tracker::update_scalar(Node& node, Word time,
                                                          std::int64_t delta) {
  const std::int64_t before = node.counts.update_scalar(time, delta);
  const std::int64_t after = before + delta;
  if (before > 0 && after > 0) {
    return;
  }
  entries_ += std::size_t{before == 0} - std::size_t{after == 0};
  // A later time matters only once the frontier moves for another reason.
  const Earliest now = node.frontier.earliest();
  if (after > 0 ? time < now.time || !now.exists : before > 0 && time <= now.time) {
    mark_stale(node);
  }
}

[[gnu::noinline]] void Tracker::update_general(Location location, const Word* time,
                                               std::int64_t delta) {
  Node& node = nodes_[location];
  const TimeDomain& domain = *node.domain;
  const std::int64_t before = node.counts.update(domain, time, delta);
  entries_ += std::size_t{before == 0} - std::size_t{before + delta == 0};
  const bool present = before + delta > 0;
  if ((before > 0) == present) {
    return;
  }
  if (!domain.total && !own_[location].stale) {
    Own& own = own_[location];
    if (!(present ? own.times.insert(domain, time) : own.times.contains(domain, time))) {
      return;
    }
    own.stale = !present;
  }
  mark_stale(node);
}

void Tracker::update(Location location, const Word* time, std::int64_t delta) {
  if (Node& node = nodes_[location]; node.domain->scalar) {
    update_scalar(node, *time, delta);
  } else {
    update_general(location, time, delta);
  }
}

void Tracker::apply(std::span<const Word> changes) {
  const Word* const end = changes.data() + changes.size();
  Node* const nodes = nodes_.data();
  const bool all_scalar = all_scalar_;
  for (const Word* change = changes.data(); change < end;) {
    std::int64_t head = 0;
    std::memcpy(&head, change, sizeof(head));  // It may have been written as two halves.
    const auto location = static_cast<Location>(head);
    const std::int64_t delta = head >> 32;
    if (Node& node = nodes[location]; all_scalar || node.domain->scalar) [[likely]] {
      update_scalar(node, change[1], delta);
      change += 2;
    } else {
      update_general(location, change + 1, delta);
      change += 1 + node.domain->words;
    }
  }
}

void Tracker::clear_counts() {
  for (Location location = 0; location < size_; ++location) {
    if (Node& node = nodes_[location]; !node.counts.empty()) {
      node.counts.clear();
      if (!node.domain->total) {
        own_[location].stale = true;
      }
      mark_stale(node);
    }
  }
  entries_ = 0;
}

[[gnu::always_inline]] inline void Tracker::announce(const Node& node, Changed changed) {
  for (const Link& link : after(node)) {
    if (const Node& next = nodes_[link.other]; next.component != node.component) {
      mark_stale(next);
    }
  }
  if (node.watcher != kNoWatcher) {
    changed(node.watcher);
  }
}

inline Earliest Tracker::across(const Link& link, Earliest from) const {
  if (link.map == 0 || !from.exists) {
    return from;
  }
  Word mapped = 0;
  return maps_[link.map - 1]->bound(&from.time, &mapped) ? Earliest{mapped, true} : Earliest();
}

void Tracker::recompute_scalar_loop(std::span<const Member> members, Changed changed) {
  Node* const nodes = nodes_.data();
  const std::uint32_t component = nodes[members[0].location].component;
  Earliest* earlier = earlier_.data();
  for (const Member& member : members) {
    Node& node = nodes[member.location];
    Earliest own = node.counts.earliest();
    for (const Link& link : before(node)) {
      if (const Node& from = nodes[link.other]; from.component != component) {
        own.meet(across(link, from.frontier.earliest()));
      }
    }
    *earlier++ = node.frontier.earliest();
    node.frontier.set(own);
    grew_[member.location] = own.exists ? 1 : 0;
  }
  std::uint8_t* const grew = grew_.data();
  for (bool again = true; std::exchange(again, false);) {
    for (const Member& member : members) {
      if (std::exchange(grew[member.location], 0) == 0) {
        continue;
      }
      const Node& node = nodes[member.location];
      for (const Link& link : after(node)) {
        if (Node& next = nodes[link.other]; next.component == component) {
          Earliest both = next.frontier.earliest();
          both.meet(across(link, node.frontier.earliest()));
          if (next.frontier.set(both)) {
            grew[link.other] = 1;
            again |= link.other < member.location;
          }
        }
      }
    }
  }
  earlier = earlier_.data();
  for (const Member& member : members) {
    if (const Node& node = nodes[member.location]; node.frontier.earliest() != *earlier++) {
      announce(node, changed);
    }
  }
}

// Starts the node's frontier with its own earliest times.
inline void Tracker::seed(Location location) {
  Node& node = nodes_[location];
  const TimeDomain& domain = *node.domain;
  if (domain.total) {
    node.frontier.clear();
    node.counts.for_each(domain, [&](const Word* time, std::int64_t count) {
      return count <= 0 || !node.frontier.insert(domain, time);
    });
    return;
  }
  Own& own = own_[location];
  if (std::exchange(own.stale, false)) {
    own.times.clear();
    node.counts.add_earliest(domain, own.times);
  }
  node.frontier = own.times;
}

inline bool Tracker::carry(const Node& from, const Link& link, Node& to) const {
  const TimeMap* map = map_of(link);
  bool grew = false;
  from.frontier.for_each(*from.domain, [&](const Word* time) {
    if (map == nullptr) {
      grew |= to.frontier.insert(*to.domain, time);
    } else if (std::array<Word, kMaxTimeWords> mapped; map->bound(time, mapped.data())) {
      grew |= to.frontier.insert(*to.domain, mapped.data());
    }
  });
  return grew;
}

void Tracker::solve_loop(std::span<const Member> members) {
  for (const Member& member : members) {
    grew_[member.location] = nodes_[member.location].frontier.empty() ? 0 : 1;
  }
  for (bool again = true; std::exchange(again, false);) {
    for (const Member& member : members) {
      if (std::exchange(grew_[member.location], 0) == 0) {
        continue;
      }
      const Node& node = nodes_[member.location];
      for (const Link& link : after(node)) {
        if (Node& next = nodes_[link.other];
            next.component == node.component && carry(node, link, next)) {
          grew_[link.other] = 1;
          again |= link.other < member.location;
        }
      }
    }
  }
}

void Tracker::recompute(std::span<const Member> members, Changed changed) {
  for (std::size_t i = 0; i < members.size(); ++i) {
    Node& node = nodes_[members[i].location];
    previous_[i].assign(node.frontier.words());
    seed(members[i].location);
    for (const Link& link : before(node)) {
      if (nodes_[link.other].component != node.component) {
        carry(nodes_[link.other], link, node);
      }
    }
  }
  if (members.size() > 1) {
    solve_loop(members);
  }
  for (std::size_t i = 0; i < members.size(); ++i) {
    if (const Node& node = nodes_[members[i].location];
        !node.frontier.same_as(*node.domain, previous_[i])) {
      announce(node, changed);
    }
  }
}

// A counter that is about to overflow may not advance, and could then be its own reason.
bool Tracker::stands_still(const Node& node) const {
  bool still = false;
  for (const Link& link : after(node)) {
    if (const TimeMap* map = map_of(link); map != nullptr && map->advances()) {
      node.frontier.for_each(*node.domain, [&](const Word* time) {
        std::array<Word, kMaxTimeWords> mapped;
        still |= map->bound(time, mapped.data()) && node.domain->compare(time, mapped.data()) == 0;
      });
    }
  }
  return still;
}

// Returns whether it has reached the fixed point. Either way it leaves no member marked.
bool Tracker::follow_changes(std::span<const Member> members) {
  const std::uint32_t first = nodes_[members[0].location].component;
  const std::size_t end = first + members.size();
  std::size_t budget = 2 * members.size();
  bool settled = true;
  for (bool again = true; std::exchange(again, false);) {
    for (std::size_t place = first; place < end; ++place) {
      const std::uint64_t marks = stale_members_[place / 64] >> (place % 64);
      place += marks == 0 ? 63 - place % 64 : static_cast<std::size_t>(std::countr_zero(marks));
      if (marks == 0 || place >= end) {
        continue;
      }
      stale_members_[place / 64] &= ~(std::uint64_t{1} << (place % 64));
      const Location location = members[place - first].location;
      Node& node = nodes_[location];
      settled = settled && budget-- != 0;
      if (!settled) {
        continue;
      }
      latest_.assign(node.frontier.words());
      seed(location);
      for (const Link& link : before(node)) {
        carry(nodes_[link.other], link, node);
      }
      if (node.frontier.same_as(*node.domain, latest_)) {
        continue;
      }
      if (std::exchange(grew_[location], 1) == 0) {
        moved_.push_back(static_cast<std::uint32_t>(place - first));
        previous_[place - first] = latest_;
      }
      for (const Link& link : after(node)) {
        if (const Node& next = nodes_[link.other]; next.component == first) {
          mark_member(next);
          again |= link.other <= location;
        }
      }
    }
  }
  return settled;
}

void Tracker::recompute_long_loop(std::span<const Member> members, Changed changed) {
  const auto still = [this](Location location) { return stands_still(nodes_[location]); };
  const bool settled = follow_changes(members) && std::ranges::none_of(advancing_, still);
  for (const std::uint32_t member : moved_) {
    Node& node = nodes_[members[member].location];
    grew_[members[member].location] = 0;
    if (!settled) {
      node.frontier.assign(previous_[member]);
    } else if (!node.frontier.same_as(*node.domain, previous_[member])) {
      announce(node, changed);
    }
  }
  moved_.clear();
  if (!settled) {
    recompute(members, changed);
  }
}

[[gnu::noinline]] void Tracker::recompute_component(const Member& first, Changed changed) {
  if (first.shape == Shape::scalar_loop) {
    recompute_scalar_loop({&first, first.count}, changed);
  } else if (first.shape == Shape::long_loop) {
    recompute_long_loop({&first, first.count}, changed);
  } else {
    recompute({&first, first.count}, changed);
  }
}

// A component marks only later ones, mostly in its own word, which stays in a register meanwhile.
void Tracker::propagate(Changed changed) {
  Node* const nodes = nodes_.data();
  const Link* const before = before_.data();
  const Link* const after = after_.data();
  const bool has_long_loop = !places_.empty();
  for (std::size_t word = first_stale_word_; word <= last_stale_word_; ++word) {
    const Member* const members = order_.data() + word * 64;
    for (std::uint64_t marks = std::exchange(stale_[word], 0); marks != 0;) {
      const Member& first = members[std::countr_zero(marks)];
      marks &= marks - 1;
      if (first.shape != Shape::plain) [[unlikely]] {
        recompute_component(first, changed);
        marks |= std::exchange(stale_[word], 0);
        continue;
      }
      Node& node = nodes[first.location];
      const Node& beyond = (&node)[1];
      Earliest now = node.counts.earliest();
      for (std::uint32_t link = node.before; link != beyond.before; ++link) {
        now.meet(nodes[before[link].other].frontier.earliest());
      }
      if (!node.frontier.set(now)) {
        continue;
      }
      for (std::uint32_t link = node.after; link != beyond.after; ++link) {
        const Node& next = nodes[after[link].other];
        if (next.component / 64 == word && !has_long_loop) [[likely]] {
          marks |= std::uint64_t{1} << (next.component % 64);
        } else if (next.component != node.component) {
          mark_stale(next);
          marks |= std::exchange(stale_[word], 0);
        }
      }
      if (node.watcher != kNoWatcher) {
        changed(node.watcher);
      }
    }
  }
  first_stale_word_ = kNoWord;
  last_stale_word_ = 0;
}

}  // namespace millrace::detail
