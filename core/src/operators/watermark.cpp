#include <millrace/operators/watermark.hpp>

namespace millrace::detail {

void check_watermark(Ticks lateness, std::optional<Clock::duration> idle) {
  if (lateness < 0) {
    fail("a watermark's lateness must not be negative");
  }
  if (idle && (*idle <= Clock::duration::zero() || *idle > std::chrono::years(1))) {
    fail("a watermark's idle time must be more than zero and at most a year; for never, omit it");
  }
}

bool IdleWatch::should_follow(bool had_records, bool behind, const Activator& activator) {
  const Clock::time_point now = Clock::now();
  if (had_records) {
    last_record_ = now;
  }
  if (!behind) {
    return false;
  }
  if (now - last_record_ >= limit_) {
    return true;
  }
  if (alarm_ <= now) {
    alarm_ = last_record_ + limit_;
    activator.activate_at(alarm_);
  }
  return false;
}

}  // namespace millrace::detail
