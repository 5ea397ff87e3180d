// How the copies of a dataflow trade progress.
//
// Each compacts its changes to the counts of pointstamps, and publishes them once a step, as a
// whole. Any sum of such batches that keeps each worker's order is safe to compute frontiers from.
//
// A small group broadcasts them. A large one has a `Tally`, which sums them and says only which
// counts are above zero; a worker then hears of its own changes as of everyone else's. It
// tells times apart by their bytes, so a dataflow with a time of the user's own type broadcasts
// too.
#include <millrace/dataflow/worker.hpp>

#include <algorithm>

namespace millrace::detail {

void Dataflow::assume_initial(std::int64_t delta) {
  std::array<Word, kMaxTimeWords> minimum{};
  for (const Location location : initial_) {
    tracker_.domain(location).write_minimum(minimum.data());
    tracker_.update(location, minimum.data(), delta);
  }
}

void Dataflow::index_edges() {
  edge_at_.resize(tracker_.size());
  for (const auto& edge : edges_) {
    edge_at_[edge->location()] = edge_at_[edge->approach()] = edge.get();
  }
}

bool Dataflow::is_approach(Location location) const {
  return edge_at_[location] != nullptr && edge_at_[location]->location() != location;
}

void Dataflow::join_peers() {
  if (tally_ == nullptr) {
    assume_initial(static_cast<std::int64_t>(fabric_->peers()));
    initial_ = Vec<Location>();
    unbuilt_peers_ = fabric_->peers() - 1;
    return broadcast(Signal::hello, {});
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
  tally_->open(channel_, fingerprint_, for_tally_, *this);
}

void Dataflow::counts_changed(std::span<const Word> changes) {
  if (running()) {
    tracker_.apply(changes);
    request_run();
  }
}

void Dataflow::counts_reset() {
  if (running()) {
    tracker_.clear_counts();
    unbuilt_peers_ = 0;
    request_run();
  }
}

// A worker that has yet to build it has its initial capabilities all the same.
void Dataflow::awaits_others(bool awaits) {
  if (running()) {
    assume_initial(awaits ? 1 : -1);
    unbuilt_peers_ = awaits ? 1 : 0;
    request_run();
  }
}

void Dataflow::set_differs() {
  if (running() && !std::exchange(described_, true)) {
    const std::string own = graph.description();
    broadcast(Signal::graph, std::as_bytes(std::span(own)));
  }
}

void Dataflow::refresh_counts() {
  if (tally_ != nullptr && running()) {
    tally_->refresh();
  }
}

void Dataflow::track_exactly() {
  if (!std::exchange(exact_, true)) {
    refresh_counts();
  }
}

void Dataflow::add_to_tally(std::span<const Word> changes) {
  propagate();  // What is covered is judged by all that the tally has said.
  for_tally_.clear();
  while (!changes.empty()) {
    const auto [location, delta, time] = WireChange::at(changes);
    const auto words = static_cast<std::uint8_t>(tracker_.domain(location).words);
    changes = changes.subspan(1 + words);

    const Edge* edge = edge_at_[location];
    std::uint8_t flags = is_approach(location) ? 0 : Tally::kOwned;
    if (exact_ || (edge != nullptr ? edge->watched && edge->bulky : is_crowding(location))) {
      flags |= Tally::kEager;
    } else if (delta < 0 &&
               tracker_.covered(location, edge != nullptr ? edge->location() : location, time)) {
      flags |= Tally::kCovered;
    }
    for_tally_.push_back({location, delta, time, words, flags});
  }
  tally_->add(channel_, fingerprint_, for_tally_);
}

// Changes for a worker that is behind go on compacting, so it costs no memory and delays no other.
void Dataflow::send_to_each(std::span<const Word> changes, std::uint64_t behind) {
  if (unsent_.empty()) {
    unsent_.resize(fabric_->peers());
    for (ChangeBatch& batch : unsent_) {
      for (Location location = 0; location < tracker_.size(); ++location) {
        batch.add_location(location, tracker_.domain(location));
      }
    }
  }
  owes_changes_ = false;
  for (std::size_t peer = 0; peer < unsent_.size(); ++peer) {
    if (peer == fabric_->index()) {
      continue;
    }
    unsent_[peer].add(changes);
    if ((behind >> peer & 1) != 0) {
      owes_changes_ |= !unsent_[peer].untouched();
    } else if (const std::span<const Word> own = unsent_[peer].harvest(); !own.empty()) {
      Header head = header(Signal::progress, fingerprint_);
      head.source = static_cast<std::uint32_t>(fabric_->index());
      fabric_->shortcuts().broadcast_to(peer, head, std::as_bytes(own));
    }
  }
  if (owes_changes_) {
    worker_->activate_when_clear(activator_);
  }
}

inline std::span<const Word> Dataflow::harvest() {
  constexpr std::size_t kLargeHarvestWords = 64;
  constexpr std::uint64_t kHarvestsPerLook = 16;
  for (Edge* edge : uncounted_) {
    edge->count_queued();
  }
  uncounted_.clear();
  const std::span<const Word> changes = changes_.harvest();
  if ((++harvests_ % kHarvestsPerLook == 2 || changes.size() >= kLargeHarvestWords) && !withheld_ &&
      Withheld::is_worthwhile(changes, tracker_, 2 * tuning().many_times, fabric_->peers()))
      [[unlikely]] {
    withheld_ = std::make_unique<Withheld>();
    index_edges();
  }
  if (!withheld_) [[likely]] {
    return changes;
  }
  return withheld_->filter(changes, tracker_, [this](Location at) { return !is_approach(at); });
}

void Dataflow::publish() {
  const std::uint64_t behind = tally_ == nullptr ? fabric_->workers_behind() : 0;
  if (behind == Shortcuts::kAnyone) [[unlikely]] {
    return worker_->activate_when_clear(activator_);
  }
  const std::span<const Word> changes = harvest();
  if (tally_ != nullptr) {
    if (!changes.empty()) {
      add_to_tally(changes);
    }
    return;
  }
  if (behind != 0 || owes_changes_) [[unlikely]] {
    send_to_each(changes, behind);
  } else if (!changes.empty()) {
    broadcast(Signal::progress, std::as_bytes(changes));
  }
  tracker_.apply(changes);
  counts_moved_ = !changes.empty();
}

}  // namespace millrace::detail
