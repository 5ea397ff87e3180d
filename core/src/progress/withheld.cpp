#include <millrace/progress/change_batch.hpp>
#include <millrace/progress/withheld.hpp>

namespace millrace::detail {

bool Withheld::is_worthwhile(std::span<const Word> changes, const Tracker& tracker,
                             std::size_t many, std::size_t workers) {
  Location last = 0;
  for (std::size_t in_a_row = 0; workers > 1 && !changes.empty();) {
    const auto [location, delta, time] = WireChange::at(changes);
    const std::size_t words = 1 + tracker.domain(location).words;
    changes = changes.subspan(words);
    in_a_row = std::exchange(last, location) == location ? in_a_row + 1 : 1;
    // One peer counts a scalar time for less than withholding it costs, unless they come in floods.
    const bool dear = workers > 2 || !tracker.domain(location).scalar;
    if (dear ? in_a_row >= many || tracker.counts(location).has_words(many * words)
             : in_a_row >= 64 * many) {
      return true;
    }
  }
  return false;
}

std::span<const Word> Withheld::filter(std::span<const Word> changes, const Tracker& tracker,
                                       FunctionRef<bool(Location)> owned) {
  slots_.resize(tracker.size());
  wire_.clear();
  // A harvest may take a time off before it adds it, and `take` must not see that as a deficit.
  for (const bool adding : {true, false}) {
    for (auto rest = changes; !rest.empty();) {
      const auto [location, delta, time] = WireChange::at(rest);
      const TimeDomain& domain = tracker.domain(location);
      rest = rest.subspan(1 + domain.words);
      if ((delta > 0) == adding) {
        owned(location) ? take(location, domain, time, delta)
                        : publish(location, domain, time, delta);
      }
    }
  }
  for (const Location location : touched_) {
    settle(location, tracker.domain(location));
  }
  touched_.clear();
  return wire_;
}

void Withheld::take(Location location, const TimeDomain& domain, const Word* time,
                    std::int32_t delta) {
  if (!slots_[location]) {
    slots_[location] = std::make_unique<Slot>();
  }
  Slot& slot = *slots_[location];
  const std::int64_t before = slot.counts.update(domain, time, delta);
  const std::int64_t after = before + delta;
  if (after < 0) {  // Those were published before it began to withhold any.
    slot.counts.update(domain, time, -after);
    publish(location, domain, time, after);
  }
  if ((before > 0) == (after > 0)) {
    return;
  }
  if (after > 0 ? slot.earliest.insert(domain, time) : slot.earliest.contains(domain, time)) {
    slot.stale |= after <= 0;
    if (!std::exchange(slot.listed, true)) {
      touched_.push_back(location);
    }
  }
}

void Withheld::settle(Location location, const TimeDomain& domain) {
  Slot& slot = *slots_[location];
  slot.listed = false;
  if (std::exchange(slot.stale, false)) {
    slot.earliest.clear();
    slot.counts.add_earliest(domain, slot.earliest);
  }
  const auto publish_missing = [&](const TimeAntichain& times, const TimeAntichain& in, int delta) {
    times.for_each(domain, [&](const Word* time) {
      if (!in.contains(domain, time)) {
        publish(location, domain, time, delta);
      }
    });
  };
  publish_missing(slot.earliest, slot.published, 1);
  publish_missing(slot.published, slot.earliest, -1);
  slot.published = slot.earliest;
}

void Withheld::publish(Location location, const TimeDomain& domain, const Word* time,
                       std::int64_t delta) {
  wire_.push_back(static_cast<Word>(delta) << 32 | location);
  wire_.insert(wire_.end(), time, time + domain.words);
}

}  // namespace millrace::detail
