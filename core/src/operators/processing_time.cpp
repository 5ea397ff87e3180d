#include <millrace/operators/processing_time.hpp>

namespace millrace::detail {

WallTicker::WallTicker(std::chrono::milliseconds tick, const Fabric& fabric)
    : tick_(tick),
      fabric_(&fabric),
      wall_offset_(std::chrono::system_clock::now().time_since_epoch() -
                   fabric.now().time_since_epoch()) {
  if (tick < std::chrono::milliseconds(1) || tick > std::chrono::hours(24)) {
    fail("the tick of processing_time must be from 1 millisecond to 24 hours");
  }
}

std::chrono::milliseconds WallTicker::read(const Activator& own) {
  const Clock::time_point now = fabric_->now();
  const std::chrono::milliseconds time = (now.time_since_epoch() + wall_offset_) / tick_ * tick_;
  // Timers cannot be withdrawn, so only one is set at a time.
  if (timer_ <= now) {
    own.activate_at(timer_ = Clock::time_point(time + tick_ - wall_offset_));
  }
  return time;
}

}  // namespace millrace::detail
