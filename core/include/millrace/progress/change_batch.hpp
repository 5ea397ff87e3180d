// A worker's changes to pointstamp counts, always compacted, until its dataflow harvests them.
#pragma once

#include <millrace/progress/tracker.hpp>

namespace millrace::detail {

class ChangeBatch {
 public:
  /// Call it for each location of the tracker, in order.
  void add_location(const TimeDomain& domain) { slots_.push_back({&domain}); }

  void update(Location location, const Word* time, std::int64_t delta) {
    Slot& slot = slots_[location];
    if (!std::exchange(slot.listed, true)) {
      touched_.push_back(location);
    }
    slot.counts.update(*slot.domain, time, delta);
  }

  [[nodiscard]] bool untouched() const { return touched_.empty(); }

  /// Empties the batch, and returns its wire form, which is valid until the next call: for each
  /// change a word with the location and a 32-bit delta, and then the time.
  std::span<const Word> harvest();

  /// Applies a whole harvested batch, of this worker or another.
  static void apply(std::span<const Word> changes, Tracker& tracker);

 private:
  struct Slot {
    const TimeDomain* domain;
    TimeCounts counts;
    bool listed = false;
  };

  std::vector<Slot> slots_;
  Vec<Location> touched_;
  Vec<Word> wire_;
};

}  // namespace millrace::detail
