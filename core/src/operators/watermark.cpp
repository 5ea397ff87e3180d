#include <millrace/operators/watermark.hpp>

namespace millrace::detail {

void check_watermark(Ticks lateness, std::optional<Clock::duration> idle, Ticks most_jump) {
  if (most_jump <= 0) {
    fail("a watermark's most_jump must be more than zero; for no cap, omit it");
  }
  if (lateness < 0) {
    fail("a watermark's lateness must not be negative");
  }
  if (idle && (*idle <= Clock::duration::zero() || *idle > std::chrono::years(1))) {
    fail("a watermark's idle time must be more than zero and at most a year; for never, omit it");
  }
}

}  // namespace millrace::detail
