#include <millrace/dataflow/worker_core.hpp>

#include <algorithm>

namespace millrace::detail {

void ProgressExchange::add_location(Location location, const TimeDomain& domain) {
  changes_.add_location(location, domain);
  tally_ = domain.one_encoding ? tally_ : nullptr;
}

void ProgressExchange::assume_initial(std::int64_t delta) {
  std::array<Word, kMaxTimeWords> minimum{};
  for (const Location location : initial_) {
    tracker_.domain(location).write_minimum(minimum.data());
    tracker_.update(location, minimum.data(), delta);
  }
}

void ProgressExchange::index_edges() {
  edge_at_.resize(tracker_.size());
  for (const auto& edge : flow_.edges()) {
    edge_at_[edge->location()] = edge_at_[edge->approach()] = edge.get();
  }
}

bool ProgressExchange::is_approach(Location location) const {
  return edge_at_[location] != nullptr && edge_at_[location]->location() != location;
}

void ProgressExchange::join_peers() {
  if (tally_ == nullptr) {
    assume_initial(static_cast<std::int64_t>(fabric_.peers()));
    initial_ = Vec<Location>();
    return flow_.handshake.greet_all();
  }
  index_edges();
  Vec<Word> minimums;
  for (const Location location : initial_) {
    const std::size_t at = minimums.size();
    minimums.resize(at + tracker_.domain(location).words);
    tracker_.domain(location).write_minimum(&minimums[at]);
  }
  const Word* time = minimums.data();
  for (const Location location : initial_) {
    const auto words = static_cast<std::uint8_t>(tracker_.domain(location).words);
    for_tally_.push_back({location, 1, std::exchange(time, time + words), words, Tally::kOwned});
  }
  tally_->open(flow_.wire.channel(), flow_.handshake.fingerprint(), for_tally_, *this);
}

void ProgressExchange::counts_changed(std::span<const Word> changes) {
  if (flow_.running()) {
    tracker_.apply(changes);
    flow_.request_run();
  }
}

void ProgressExchange::counts_reset() {
  if (flow_.running()) {
    tracker_.clear_counts();
    flow_.handshake.await_others(false);
    flow_.request_run();
  }
}

// A worker that has yet to build it has its initial capabilities all the same.
void ProgressExchange::awaits_others(bool awaits) {
  if (flow_.running()) {
    assume_initial(awaits ? 1 : -1);
    flow_.handshake.await_others(awaits);
    flow_.request_run();
  }
}

void ProgressExchange::set_differs() { flow_.handshake.on_other_fingerprint(); }

void ProgressExchange::refresh_counts() {
  if (tally_ != nullptr && flow_.running()) {
    tally_->refresh();
  }
}

void ProgressExchange::track_exactly() {
  if (!std::exchange(exact_, true)) {
    refresh_counts();
  }
}

[[gnu::noinline]] void ProgressExchange::add_to_tally(std::span<const Word> changes) {
  if (tracker_.stale()) {
    flow_.watchers.propagate();  // What is covered is judged by all that the tally has said.
  }
  for_tally_.clear();
  while (!changes.empty()) {
    const auto [location, delta, time] = WireChange::at(changes);
    const auto words = static_cast<std::uint8_t>(tracker_.domain(location).words);
    changes = changes.subspan(1 + words);

    const Edge* edge = edge_at_[location];
    std::uint8_t flags = is_approach(location) ? 0 : Tally::kOwned;
    if (exact_ ||
        (edge != nullptr ? edge->watched && edge->bulky : flow_.watchers.is_crowding(location))) {
      flags |= Tally::kEager;
    } else if (delta < 0 &&
               tracker_.covered(location, edge != nullptr ? edge->location() : location, time)) {
      flags |= Tally::kCovered;
    }
    for_tally_.push_back({location, delta, time, words, flags});
  }
  tally_->add(flow_.wire.channel(), flow_.handshake.fingerprint(), for_tally_);
}

// Changes for a worker that is behind go on compacting, so it costs no memory and delays no other.
[[gnu::noinline]] void ProgressExchange::send_to_each(std::span<const Word> changes,
                                                      std::uint64_t behind) {
  if (unsent_.empty()) {
    unsent_.resize(fabric_.peers());
    for (ChangeBatch& batch : unsent_) {
      for (Location location = 0; location < tracker_.size(); ++location) {
        batch.add_location(location, tracker_.domain(location));
      }
    }
  }
  owes_changes_ = false;
  for (std::size_t peer = 0; peer < unsent_.size(); ++peer) {
    if (peer == fabric_.index()) {
      continue;
    }
    unsent_[peer].add(changes);
    if ((behind >> peer & 1) != 0) {
      owes_changes_ |= !unsent_[peer].untouched();
    } else if (const std::span<const Word> own = unsent_[peer].harvest(); !own.empty()) {
      Header head = flow_.wire.header(Signal::progress, flow_.handshake.fingerprint());
      head.source = static_cast<std::uint32_t>(fabric_.index());
      fabric_.shortcuts().broadcast_to(peer, head, std::as_bytes(own));
    }
  }
  if (owes_changes_) {
    flow_.worker().control.activate_when_clear(flow_.activator());
  }
}

inline std::span<const Word> ProgressExchange::harvest() {
  constexpr std::size_t kLargeHarvestWords = 64;
  constexpr std::uint64_t kHarvestsPerLook = 16;
  for (Edge* edge : uncounted_) {
    edge->count_queued();
  }
  uncounted_.clear();
  const std::span<const Word> changes = changes_.harvest();
  if ((++harvests_ % kHarvestsPerLook == 2 || changes.size() >= kLargeHarvestWords) && !withheld_ &&
      Withheld::is_worthwhile(changes, tracker_, 2 * flow_.tuning().many_times, fabric_.peers()))
      [[unlikely]] {
    withheld_ = std::make_unique<Withheld>();
    index_edges();
  }
  if (!withheld_) [[likely]] {
    return changes;
  }
  return withheld_->filter(changes, tracker_, [this](Location at) { return !is_approach(at); });
}

bool ProgressExchange::publish() {
  const std::uint64_t behind = tally_ == nullptr ? fabric_.workers_behind() : 0;
  if (behind == Shortcuts::kAnyone) [[unlikely]] {
    flow_.worker().control.activate_when_clear(flow_.activator());
    return false;
  }
  const std::span<const Word> changes = harvest();
  if (tally_ != nullptr) {
    if (!changes.empty()) {
      add_to_tally(changes);
    }
    return false;
  }
  if (behind != 0 || owes_changes_) [[unlikely]] {
    send_to_each(changes, behind);
  } else if (!changes.empty()) {
    flow_.wire.broadcast(Signal::progress, std::as_bytes(changes));
  }
  tracker_.apply(changes);
  return !changes.empty();
}

void ProgressExchange::publish_rest() {
  if (owes_changes_) {
    send_to_each({}, 0);
  }
}

void ProgressExchange::close(bool finished) {
  if (Tally* tally = fabric_.shortcuts().tally) {
    tally->close(flow_.wire.channel(), !finished);
  }
  release_all(uncounted_, initial_, withheld_, edge_at_, for_tally_, unsent_, changes_);
}

}  // namespace millrace::detail
