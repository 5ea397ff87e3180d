#include <millrace/operators/keyed.hpp>

#include <fmt/core.h>
#include <numeric>

namespace millrace::detail {

void fail_state_too_large(std::string_view limit) {
  fail(
      fmt::format("a keyed operator's state is past its limit of {} on one worker: use more "
                  "workers, or smaller epochs or windows",
                  limit));
}

void grow_column(Vec<std::byte>& memory, Cursor& column, std::size_t bytes) {
  // Zeros come first, for a column of offsets to start from. A short text is written as 16 bytes.
  constexpr std::size_t kMargins = kMostAlignment + kShortTextBytes;
  constexpr std::size_t kMostBytes = (std::size_t{1} << 32) - kMargins;
  const auto used = static_cast<std::size_t>(column.at - column.begin);
  if (used + bytes >= kMostBytes) {
    fail_state_too_large("4 GiB for one field");
  }
  memory.resize(std::bit_ceil(used + bytes + kMargins + 1));
  column.begin = memory.data() + kMostAlignment;
  column.at = column.begin + used;
  column.end = memory.data() + memory.size() - kShortTextBytes;
}

std::size_t PackedKeys<std::string>::append(std::string_view text) {
  const std::size_t size = text.size();
  if (used + size > bytes.size()) {
    bytes.resize(std::bit_ceil(used + size));
  }
  text.copy(&bytes[used], size);
  return std::exchange(used, used + size);
}

void check_top_k(std::size_t k) {
  if (k == 0 || k > std::size_t{1} << 20) {
    fail(fmt::format("top_k keeps from 1 to 1048576 records, not {}", k));
  }
}

WindowGrid::WindowGrid(Ticks window_size, Ticks window_slide)
    : size(window_size), slide(window_slide) {
  constexpr int kMostOverlap = 4096;
  if (size <= 0 || slide <= 0) {
    fail("a window's size and slide must be more than zero");
  }
  if (size > slide * kMostOverlap) {
    fail(
        fmt::format("windows of {} that slide by {} put a record in more than {} of them: make "
                    "the slide longer",
                    size, slide, kMostOverlap));
  }
  pane = std::gcd(static_cast<std::uint64_t>(size), static_cast<std::uint64_t>(slide));
}

void check_same_windows(const WindowGrid& left, const WindowGrid& right) {
  if (left != right) {
    fail(
        fmt::format("both sides of a join must have the same windows, but one has size {} and "
                    "slide {}, and the other {} and {}",
                    left.size, left.slide, right.size, right.slide));
  }
}

void check_session_gap(Ticks gap) {
  if (gap <= 0) {
    fail("a session's gap must be more than zero");
  }
}

void fail_past_last_time() {
  fail(
      "an event time or a window's end is past the greatest time of its type: filter such records "
      "out, or use a wider type of time");
}

void fail_event_too_early(Ticks event, Ticks sent) {
  fail(
      fmt::format("a record with event time {} was sent at the later time {}, so its window may "
                  "have closed: pass the stream through watermark, which sets late records aside",
                  event, sent));
}

void fail_timer_too_early(const std::string& wanted, const std::string& now) {
  fail(
      fmt::format("a timer cannot be set for time {} at time {}: a record may set one for its own "
                  "time or later, and a timer only for later",
                  wanted, now));
}

}  // namespace millrace::detail
