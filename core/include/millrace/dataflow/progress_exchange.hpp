// How the copies of a dataflow trade progress.
//
// Each compacts its changes to the counts of pointstamps, and publishes them once a step, as a
// whole. Any sum of such batches that keeps each worker's order is safe to compute frontiers from.
//
// A small group broadcasts them. A large one has a `Tally`, which sums them and says only which
// counts are above zero; a worker then hears of its own changes as of everyone else's. It
// tells times apart by their bytes, so a dataflow with a time of the user's own type broadcasts
// too.
#pragma once

#include <millrace/dataflow/edge.hpp>
#include <millrace/fabric/tally.hpp>
#include <millrace/progress/change_batch.hpp>
#include <millrace/progress/withheld.hpp>

namespace millrace::detail {

class ProgressExchange final : private Tally::Listener {
 public:
  ProgressExchange(Dataflow& flow, Tracker& tracker, Fabric& fabric)
      : flow_(flow), tracker_(tracker), fabric_(fabric), tally_(fabric.shortcuts().tally) {}

  void add_location(Location location, const TimeDomain& domain);
  /// Every worker assumes that each of them holds one at the minimum time; nobody announces it.
  void add_initial_capability(Location location) { initial_.push_back(location); }
  void join_peers();
  void close(bool finished);

  void update(Location location, const Word* time, std::int32_t delta) {
    if (tracker_.is_scalar(location)) [[likely]] {
      changes_.update_scalar(location, *time, delta);
    } else {
      changes_.update_general(location, time, delta);
    }
  }
  /// Has the next harvest count what is then still queued there.
  void count_later(Edge& edge) { uncounted_.push_back(&edge); }
  [[nodiscard]] bool untouched() const { return changes_.untouched(); }
  [[nodiscard]] bool has_news() const {
    return !changes_.untouched() || !uncounted_.empty() || owes_changes_;
  }
  /// Returns whether it has changed this worker's own counts.
  bool publish();
  /// Tells even the workers that are behind.
  void publish_rest();
  /// How often its changes were published.
  [[nodiscard]] std::uint64_t harvests() const { return harvests_; }

  /// A large group's tracker hears only what moves frontiers. This brings it the rest, once.
  void refresh_counts();
  /// The same, and this worker's changes are then all announced.
  void track_exactly();

 private:
  void assume_initial(std::int64_t delta);
  void index_edges();
  [[nodiscard]] bool is_approach(Location location) const;
  std::span<const Word> harvest();
  void add_to_tally(std::span<const Word> changes);
  void send_to_each(std::span<const Word> changes, std::uint64_t behind);
  void counts_changed(std::span<const Word> changes) override;
  void counts_reset() override;
  void awaits_others(bool awaits) override;
  void set_differs() override;

  Dataflow& flow_;
  Tracker& tracker_;
  Fabric& fabric_;
  Tally* tally_;
  ChangeBatch changes_;
  Vec<Edge*> uncounted_;
  std::uint64_t harvests_ = 0;
  bool owes_changes_ = false;
  bool exact_ = false;
  std::unique_ptr<Withheld> withheld_;  // Once it has had many open times.
  Vec<const Edge*> edge_at_;            // By location, with that or a tally.
  Vec<Tally::Change> for_tally_;
  Vec<ChangeBatch> unsent_;  // By worker, once one has been behind.
  Vec<Location> initial_;
};

}  // namespace millrace::detail
