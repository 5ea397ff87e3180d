#include <millrace/operators/keyed.hpp>

#include <fmt/core.h>
#include <numeric>

namespace millrace::detail {

void push_rank(Vec<std::uint32_t>& heap, Better better) {
  std::push_heap(heap.begin(), heap.end(), better);
}

void pop_rank(Vec<std::uint32_t>& heap, Better better) {
  std::pop_heap(heap.begin(), heap.end(), better);
}

void sort_ranks(Vec<std::uint32_t>& heap, Better better) {
  std::sort(heap.rbegin(), heap.rend(), better);
}

Ticks whole_ticks(Ticks count, std::intmax_t numerator, std::intmax_t denominator) {
  if (count * numerator % denominator != 0) {
    fail(fmt::format(
        "a window's size, slide, offset, gap or other length must be a whole number of its times' "
        "unit, and not {} of them",
        static_cast<double>(count) * static_cast<double>(numerator) /
            static_cast<double>(denominator)));
  }
  return count * numerator / denominator;
}

Name prefixed(const char* prefix, const Name& name, const char* suffix) {
  return {prefix + name.text + suffix, name.where};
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

std::string setting(std::string_view name, Ticks value) {
  return fmt::format("{} {}", name, value);
}

std::string WindowGrid::text() const {
  return fmt::format("size {}, slide {}, offset {}", size, slide, offset == 0 ? 0 : offset + slide);
}

WindowGrid WindowGrid::shifted(Ticks more) const {
  WindowGrid grid = *this;
  grid.offset = round_down(-(offset + more), slide) + offset + more;
  return grid;
}

void check_same_windows(const WindowGrid& left, const WindowGrid& right) {
  if (left.size == right.size && left.slide == right.slide && left != right) {
    fail("both sides of a join must have the same windows, but their offsets differ");
  }
  if (left != right) {
    fail(
        fmt::format("both sides of a join must have the same windows, but one has size {} and "
                    "slide {}, and the other {} and {}",
                    left.size, left.slide, right.size, right.slide));
  }
}

void check_interval(Ticks lower, Ticks upper) {
  if (lower > upper) {
    fail(fmt::format("an interval join from {} to {} matches nothing: the lower bound comes first",
                     lower, upper));
  }
}

void check_tolerance(Ticks tolerance) {
  if (tolerance < 0) {
    fail("an as-of join's tolerance must not be negative");
  }
}

void fail_unmatched_retraction() {
  fail(
      "a record was retracted more often than it was added: by the end of each time, no record's "
      "diffs may add up to less than zero");
}

void go_up_a_level(Vec<std::uint32_t>& places, std::size_t fan_out, std::size_t nodes) {
  for (std::uint32_t& place : places) {
    place = static_cast<std::uint32_t>(std::min(place / fan_out, nodes - 1));
  }
  std::ranges::sort(places);
  places.erase(std::unique(places.begin(), places.end()), places.end());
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
  if (event < 0 && sent == 0) {
    fail(fmt::format(
        "a record has the event time {}. One that is negative, or a date before 1970, needs a "
        "scope whose time is a signed integer, as in collect<std::int64_t>",
        event));
  }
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
