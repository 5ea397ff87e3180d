#include <millrace/dataflow/dataflow.hpp>
#include <millrace/dataflow/gate.hpp>

namespace millrace::detail {

void Gate::watch(Edge& edge, const TimeMap* map) {
  edge.watched = true;
  watched_.push_back({edge.location(), map});
  if (edge.remote()) {
    watched_.push_back({edge.approach(), map});
  }
}

bool Gate::expects(const Dataflow& flow, const Word* time) {
  for (std::size_t i = 0; i < watched_.size(); ++i) {
    if (const Watched& own = watched_[last_busy_];
        flow.tracker().leads_to(own.location, own.map, time)) {
      return true;
    }
    last_busy_ = last_busy_ + 1 == watched_.size() ? 0 : last_busy_ + 1;
  }
  return false;
}

bool Gate::holds(Dataflow& flow, bool expected, std::size_t records) {
  constexpr std::uint32_t kMostOpenTurns = 1 << 28;
  if (!expected) {
    deadline_ = {};
    open_turns_ = next_open_turns_ = 0;
    return false;
  }
  if (open_turns_ != 0) {
    --open_turns_;
    return false;
  }
  const Clock::time_point now = flow.fabric().now();
  const Clock::duration patience = flow.tuning().patience;
  if (deadline_ == Clock::time_point()) {
    deadline_ = now + patience;
  }
  if (now < deadline_) {
    records_at_half_time_ = deadline_ - now > patience / 2 ? records : records_at_half_time_;
    flow.hold_back_until(deadline_);
    return true;
  }
  const bool fruitless = records <= records_at_half_time_;
  next_open_turns_ = fruitless ? std::clamp(8 * next_open_turns_, 2U, kMostOpenTurns) : 0;
  open_turns_ = next_open_turns_;
  deadline_ = {};
  return false;
}

}  // namespace millrace::detail
