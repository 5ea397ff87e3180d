#include <millrace/progress/change_batch.hpp>

#include <algorithm>

namespace millrace::detail {

void ChangeBatch::add_location(Location location, const TimeDomain& domain) {
  if (!domain.scalar) {
    slots_.resize(location + 1);
    slots_[location].domain = &domain;
  }
}

void ChangeBatch::update_general(Location location, const Word* time, std::int32_t delta) {
  Slot& slot = slots_[location];
  if (!std::exchange(slot.listed, true)) {
    touched_.push_back(location);
  }
  slot.counts.update(*slot.domain, time, delta);
}

void ChangeBatch::add(std::span<const Word> changes) {
  while (!changes.empty()) {
    const auto [location, delta, time] = WireChange::at(changes);
    const TimeDomain* domain = location < slots_.size() ? slots_[location].domain : nullptr;
    if (domain == nullptr) {
      update_scalar(location, *time, delta);
    } else {
      update_general(location, time, delta);
    }
    changes = changes.subspan(domain == nullptr ? 2 : 1 + domain->words);
  }
}

void ChangeBatch::compact() {
  const auto changes = std::span(scalars_).first(size_);
  std::ranges::sort(changes, [](const Change& a, const Change& b) {
    return a.location != b.location ? a.location < b.location : a.time < b.time;
  });
  size_ = 0;
  for (const Change change : changes) {
    Change* last = size_ != 0 ? &changes[size_ - 1] : nullptr;
    if (last == nullptr || last->location != change.location || last->time != change.time ||
        !last->absorb(change.delta)) {
      changes[size_++] = change;
    } else if (last->delta == 0) {
      --size_;
    }
  }
}

void ChangeBatch::make_room() {
  compact();
  if (2 * size_ >= scalars_.size()) {
    scalars_.resize(std::max(2 * kLookBack, 2 * scalars_.size()));
  }
}

std::span<const Word> ChangeBatch::harvest_many() {
  compact();
  if (touched_.empty()) {
    return take_scalars();
  }
  const auto scalars = std::as_bytes(take_scalars());
  wire_.resize(scalars.size() / sizeof(Word));
  std::ranges::copy(scalars, reinterpret_cast<std::byte*>(wire_.data()));
  for (const Location location : touched_) {
    Slot& slot = slots_[location];
    slot.counts.for_each(*slot.domain, [&](const Word* time, std::int64_t delta) {
      while (delta != 0) {
        const auto part = std::clamp<std::int64_t>(delta, INT32_MIN, INT32_MAX);
        delta -= part;
        wire_.push_back(static_cast<Word>(part) << 32 | location);
        wire_.insert(wire_.end(), time, time + slot.domain->words);
      }
      return true;
    });
    slot.counts.clear();
    slot.listed = false;
  }
  touched_.clear();
  return wire_;
}

}  // namespace millrace::detail
