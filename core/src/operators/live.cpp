#include <millrace/operators/live.hpp>

#include <algorithm>

namespace millrace::detail {
namespace {

// A probe wakes no one, so a source at its cap looks at it this often.
constexpr Clock::duration kCapPoll = std::chrono::milliseconds(5);

}  // namespace

Ticker::Ticker(const LiveOptions& options, const Fabric& fabric)
    : options_(options), fabric_(&fabric), start_(fabric.now()), timer_(start_) {
  if (options.tick < std::chrono::microseconds(100) || options.tick > std::chrono::hours(24)) {
    fail("LiveOptions::tick must be from 100 microseconds to 24 hours");
  }
  if (options.max_open_epochs < 2) {
    fail("LiveOptions::max_open_epochs must be at least 2: one to fill while another completes");
  }
  open_.push(0);
}

bool Ticker::advance(Capability<Epoch>& capability, const Activator& own) {
  const Clock::time_point now = fabric_->now();
  const auto ticks = (now - start_) / options_.tick;
  first_ = first_.value_or(saved_->time);
  const Epoch epoch = *first_ + static_cast<Epoch>(ticks);
  while (options_.probe && !open_.empty() && options_.probe->complete(open_.front())) {
    open_.pop();
    --open_count_;
  }
  const bool due = epoch > capability.time();
  const bool capped = due && options_.probe && open_count_ >= options_.max_open_epochs;
  if (due && !capped) {
    capability.downgrade(saved_->time = epoch);
    if (options_.probe) {
      open_.push(epoch);
      ++open_count_;
    }
  }
  // Timers cannot be withdrawn, so only one is set at a time.
  if (timer_ <= now) {
    timer_ =
        capped ? now + std::min(kCapPoll, options_.tick) : start_ + (ticks + 1) * options_.tick;
    own.activate_at(timer_);
  }
  return !capped || (options_.stop && options_.stop->requested());
}

}  // namespace millrace::detail
