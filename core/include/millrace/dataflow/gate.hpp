// When records that would make small batches wait for company.
//
// An exchange splits each batch among the workers. If they passed the pieces straight on to the
// next exchange, or round a loop, every hop would split them again, down to single records. So a
// worker keeps its pieces while the tracker shows batches in flight that may bring more for the
// same time.
//
// Those arrive without anybody's help, unless their worker is stuck in user code. That is what the
// deadline is for. After a wait that brought nothing, the gate stays open for more and more turns,
// so a stuck worker costs the others only a few deadlines in all.
#pragma once

#include <millrace/fabric/fabric.hpp>
#include <millrace/progress/tracker.hpp>

namespace millrace::detail {

class Dataflow;
class Edge;

class Gate {
 public:
  /// Has it wait for the batches at `edge` whose time, after `map`, is not later.
  void watch(Edge& edge, const TimeMap* map = nullptr);
  [[nodiscard]] bool watches() const { return !watched_.empty(); }

  /// Whether batches are in flight that may lead to `time`.
  [[nodiscard]] bool expects(const Dataflow& flow, const Word* time);
  /// Whether to wait now, given that more is `expected`. If so, the dataflow runs by the deadline.
  /// `records` is how many wait.
  bool holds(Dataflow& flow, bool expected, std::size_t records);
  /// What waited has left by itself.
  void restart() { deadline_ = {}; }

 private:
  struct Watched {
    Location location;
    const TimeMap* map;
  };

  SmallVec<Watched> watched_;
  std::uint32_t last_busy_ = 0;  // The likeliest to be so again.
  std::uint32_t open_turns_ = 0;
  std::uint32_t next_open_turns_ = 0;
  std::size_t records_at_half_time_ = 0;
  Clock::time_point deadline_;
};

}  // namespace millrace::detail
