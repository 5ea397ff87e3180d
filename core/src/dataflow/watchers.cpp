#include <millrace/dataflow/dataflow.hpp>

#include <algorithm>

namespace millrace::detail {

std::shared_ptr<ProbeState> ProbeState::make(const TimeDomain& domain) {
  auto probe = std::make_shared<ProbeState>(ProbeState{&domain});
  std::array<Word, kMaxTimeWords> minimum{};
  domain.write_minimum(minimum.data());
  probe->frontier.insert(domain, minimum.data());
  return probe;
}

Location Watchers::add_crowding(Edge& back_edge) {
  const Location location = flow_.add_location(kDomain<Epoch>, 0, back_edge.consumer().node);
  flow_.tracker().watch(location, kCrowdingBit | static_cast<std::uint32_t>(crowdings_.size()));
  crowdings_.push_back({location, &back_edge});
  flow_.hide_locations(location);
  return location;
}

void Watchers::add_probe(const std::shared_ptr<ProbeState>& probe, Location location) {
  // A probe that is used for one dataflow after another must not collect the finished ones.
  const auto finished = [](const ProbeState::Tap& tap) {
    return tap.dataflow->state() == FlowState::finished;
  };
  const auto spent = std::ranges::find_if(probe->taps, finished);
  ProbeState::Tap& tap = spent != probe->taps.end() ? *spent : probe->taps.emplace_back();
  tap = {flow_.shared_from_this(), location};
  std::array<Word, kMaxTimeWords> minimum{};
  probe->domain->write_minimum(minimum.data());
  tap.frontier.insert(*probe->domain, minimum.data());
  probe->frontier = tap.frontier;
  const auto watcher = kProbeBit | static_cast<std::uint32_t>(probes_.size());
  probes_.push_back({probe, static_cast<std::size_t>(&tap - probe->taps.data()),
                     flow_.tracker().watch(location, watcher)});
}

void Watchers::start() {
  for (std::uint32_t i = 0; i < probes_.size(); ++i) {
    frontier_moved(kProbeBit | i);
  }
}

void Watchers::release() { release_all(probes_, crowdings_, watching_all_); }

void Watchers::propagate() {
  flow_.tracker().propagate([this](std::uint32_t watcher) { frontier_moved(watcher); });
  for (const Activator& target : watching_all_) {
    target.activate();
  }
}

void Watchers::tell_of_run(const Operator& ran) const {
  if (!ran.inputs.empty() && !flow_.is_hidden(ran.inputs[0]->location())) {
    std::ranges::for_each(watching_all_, &Activator::activate);
  }
}

void Watchers::frontier_moved(std::uint32_t watcher) {
  while ((watcher & kProbeBit) != 0) {
    if (watcher == Tracker::kNoWatcher) {
      return;
    }
    const ProbeWatcher& own = probes_[watcher & ~kProbeBit];
    probe_moved(own);
    watcher = own.next;
  }
  if ((watcher & kCrowdingBit) != 0) [[unlikely]] {
    return crowding_moved(crowdings_[watcher & ~kCrowdingBit]);
  }
  const Edge& edge = *flow_.edges()[watcher];
  if (edge.wake == Wake::always || edge.frontier().empty() ||
      (edge.wake == Wake::while_holding && edge.consumer().holds_capability())) {
    edge.consumer().activator.activate();
  }
}

void Watchers::crowding_moved(const Crowding& crowding) {
  for (Operator* entry : crowding.back_edge->throttled) {
    if (flow_.tracker().frontier(crowding.location).empty()) {
      entry->regain_credit();
    } else {
      entry->lose_credit();
    }
  }
}

bool Watchers::is_crowding(Location location) const {
  return std::ranges::binary_search(crowdings_, location, {}, &Crowding::location);
}

inline void Watchers::probe_moved(const ProbeWatcher& watcher) {
  ProbeState& probe = *watcher.probe;
  ProbeState::Tap& moved = probe.taps[watcher.tap];
  const TimeAntichain& now = flow_.tracker().frontier(moved.location);
  if (probe.domain->scalar) [[likely]] {
    moved.frontier.set(now.earliest());
    Earliest all;
    for (const ProbeState::Tap& tap : probe.taps) {
      all.meet(tap.frontier.earliest());
    }
    probe.frontier.set(all);
  } else {
    moved.frontier = now;
    probe.frontier.clear();
    for (const ProbeState::Tap& tap : probe.taps) {
      tap.frontier.for_each(*probe.domain,
                            [&](const Word* time) { probe.frontier.insert(*probe.domain, time); });
    }
  }
  if (flow_.observed()) [[unlikely]] {
    ShortText text;
    write_frontier(*probe.domain, now, text);
    flow_.emit({.kind = Event::Kind::probe_moved, .text = text.view()});
  }
}

}  // namespace millrace::detail
