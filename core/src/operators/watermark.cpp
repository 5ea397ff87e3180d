#include <millrace/operators/watermark.hpp>

namespace millrace::detail {
namespace {

std::uint64_t half_of(Ticks ticks, int shift) { return static_cast<std::uint64_t>(ticks >> shift); }

Ticks from_halves(std::uint64_t low, std::uint64_t high) {
  return Ticks{static_cast<std::int64_t>(high)} << 64 | low;
}

}  // namespace

EventClock::Words EventClock::words() const {
  return {half_of(greatest, 0), half_of(greatest, 64), half_of(least_jump, 0),
          half_of(least_jump, 64), jumps};
}

EventClock EventClock::from(const Words& words) {
  return {from_halves(words[0], words[1]), from_halves(words[2], words[3]),
          static_cast<std::uint32_t>(words[4])};
}

void OneClock::save(Saving& saving) const {
  for (const std::uint64_t word : clock.words()) {
    saving.note.add(word);
  }
}

void OneClock::restore(Notes& notes) {
  if (notes.same_workers() && !notes.by_worker[notes.index].empty()) {
    EventClock::Words words{};
    for (std::uint64_t& word : words) {
      word = notes.by_worker[notes.index].number();
    }
    clock = EventClock::from(words);
  }
}

void note_watermark(Saving& saving, Ticks mark) {
  saving.note.add(half_of(mark, 0));
  saving.note.add(half_of(mark, 64));
}

Ticks restored_watermark(Notes& notes, Ticks first) {
  std::optional<Ticks> least;
  for (std::size_t worker = 0; worker < notes.by_worker.size(); ++worker) {
    if (ByteReader& note = notes.by_worker[worker];
        !note.empty() && (worker == notes.index || !notes.same_workers())) {
      const std::uint64_t low = note.number();
      const Ticks mark = from_halves(low, note.number());
      least = std::min(least.value_or(mark), mark);
    }
  }
  return least.value_or(first);
}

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
