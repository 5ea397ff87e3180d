// Keeps a worker's many open times to itself.
//
// Of all that a worker holds at one location, only the earliest times can matter to a frontier. So
// it may count the others here, and publish one unit for each earliest time in their place. With
// capabilities for 3, 4 and 9 it publishes +1 for 3; when that is dropped, -1 for 3 and +1 for 4.
// Dropping 9 first would publish nothing.
#pragma once

#include <millrace/progress/tracker.hpp>

namespace millrace::detail {

class Withheld {
 public:
  /// Whether `changes`, or the counts that they add to, have `many` times at one location.
  [[nodiscard]] static bool is_worthwhile(std::span<const Word> changes, const Tracker& tracker,
                                          std::size_t many, std::size_t workers);

  /// What to publish in place of a harvest's `changes`, until the next call. Only at the locations
  /// that are `owned` does this worker take off just what it has added; the others' changes pass.
  std::span<const Word> filter(std::span<const Word> changes, const Tracker& tracker,
                               FunctionRef<bool(Location)> owned);

 private:
  struct Slot : Packed {
    TimeCounts counts;
    TimeAntichain earliest;  // Of `counts`, unless `stale`.
    TimeAntichain published;
    bool stale = false;
    bool listed = false;
  };

  void take(Location location, const TimeDomain& domain, const Word* time, std::int32_t delta);
  void settle(Location location, const TimeDomain& domain);
  void publish(Location location, const TimeDomain& domain, const Word* time, std::int64_t delta);

  Vec<std::unique_ptr<Slot>> slots_;  // By location.
  Vec<Location> touched_;
  Vec<Word> wire_;
};

}  // namespace millrace::detail
