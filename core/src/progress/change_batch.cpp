#include <millrace/progress/change_batch.hpp>

#include <algorithm>

namespace millrace::detail {

std::span<const Word> ChangeBatch::harvest() {
  wire_.clear();
  for (const Location location : touched_) {
    Slot& slot = slots_[location];
    slot.counts.for_each(*slot.domain, [&](const Word* time, std::int64_t delta) {
      while (delta != 0) {
        const auto part = std::clamp<std::int64_t>(delta, INT32_MIN, INT32_MAX);
        delta -= part;
        wire_.push_back(static_cast<Word>(part) << 32 | location);
        for (std::size_t i = 0; i < slot.domain->words; ++i) {
          wire_.push_back(time[i]);
        }
      }
      return true;
    });
    slot.counts.clear();
    slot.listed = false;
  }
  touched_.clear();
  return wire_;
}

void ChangeBatch::apply(std::span<const Word> changes, Tracker& tracker) {
  for (std::size_t at = 0; at < changes.size();) {
    const auto location = static_cast<Location>(changes[at]);
    tracker.update(location, &changes[at + 1], static_cast<std::int64_t>(changes[at]) >> 32);
    at += 1 + tracker.domain(location).words;
  }
}

}  // namespace millrace::detail
