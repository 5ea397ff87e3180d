// A worker's changes to pointstamp counts, compacted, until its dataflow harvests them.
#pragma once

#include <millrace/progress/tracker.hpp>
#include <millrace/simd/bytes.hpp>

namespace millrace::detail {

/// One change of a harvest.
struct WireChange {
  static WireChange at(std::span<const Word> changes) {
    const auto head =
        load<std::int64_t>(changes.data());  // It may have been written as two halves.
    return {static_cast<Location>(head), static_cast<std::int32_t>(head >> 32), &changes[1]};
  }

  Location location;
  std::int32_t delta;
  const Word* time;
};

class ChangeBatch {
 public:
  void add_location(Location location, const TimeDomain& domain);

  /// For a location with a scalar domain.
  void update_scalar(Location location, Word time, std::int32_t delta) {
    Change* const first = scalars_.data();
    Change* const oldest = first + (size_ > kLookBack ? size_ - kLookBack : 0);
    for (Change* change = first + size_; change != oldest;) {
      --change;
      if (change->time == time && change->location == location && change->absorb(delta)) {
        if (change->delta == 0) {
          *change = first[--size_];
        }
        return;
      }
    }
    if (size_ == scalars_.size()) [[unlikely]] {
      make_room();
    }
    scalars_[size_++] = {location, delta, time};
  }
  /// For any other.
  void update_general(Location location, const Word* time, std::int32_t delta);

  /// Adds what another batch's `harvest` gave.
  void add(std::span<const Word> changes);

  [[nodiscard]] bool untouched() const { return size_ == 0 && touched_.empty(); }

  /// Empties the batch, and returns its wire form, which is valid until the next call of any kind:
  /// for each change a word with the location and a 32-bit delta, and then the time.
  std::span<const Word> harvest() {
    if (size_ > kLookBack || !touched_.empty()) [[unlikely]] {
      return harvest_many();
    }
    return take_scalars();
  }

 private:
  // Changes that cancel mostly follow each other closely. The others meet when the list is sorted.
  static constexpr std::size_t kLookBack = 8;

  /// The wire form, so that the usual harvest copies nothing.
  struct Change {
    Location location;
    std::int32_t delta;
    Word time;

    bool absorb(std::int32_t more) {
      std::int32_t sum = 0;
      const bool fits = !__builtin_add_overflow(delta, more, &sum);
      delta = fits ? sum : delta;
      return fits;
    }
  };
  static_assert(sizeof(Change) == 2 * sizeof(Word) && std::endian::native == std::endian::little);

  struct Slot {
    const TimeDomain* domain = nullptr;
    TimeCounts counts;
    bool listed = false;
  };

  std::span<const Word> take_scalars() {
    return {reinterpret_cast<const Word*>(scalars_.data()), 2 * std::exchange(size_, 0)};
  }
  void compact();
  void make_room();
  std::span<const Word> harvest_many();

  Vec<Change> scalars_;
  std::size_t size_ = 0;  // How many of them are in use.
  Vec<Slot> slots_;       // By location, up to the last that is not scalar.
  Vec<Location> touched_;
  Vec<Word> wire_;
};

}  // namespace millrace::detail
