// The lower level of a tally: what one cluster's workers have added and the root has yet to get.
//
// It lies in shared memory, is used under its lock, and all zeros is an empty one. It is a short
// list and no hash table, so that the usual three counts share two cache lines with the lock.
#pragma once

#include "fabric/totals.hpp"

#include <cstring>

namespace millrace::detail {

class Tally::Cluster {
 public:
  /// Whether `add` may be given these.
  [[nodiscard]] bool has_room(std::span<const Change> changes) const {
    std::size_t words = used_;
    for (const Change& change : changes) {
      words += kHeadWords + change.key_words;
      if (words > words_.size() || change.delta > kMostDelta || change.delta < -kMostDelta) {
        return false;
      }
    }
    return !large_;
  }

  /// Adds a change. Returns whether the root must hear of it now.
  bool add(const CountName& name, const Change& change, bool covered) {
    Word* entry = words_.data();
    Word* const end = entry + used_;
    while (entry != end && !name.is_at(entry + 1)) {
      entry += size_of(entry);
    }
    if (entry == end) {
      entry[0] = 0;
      name.write(entry + 1);
      used_ = static_cast<std::uint16_t>(used_ + size_of(entry));
    }
    Sums sums = sums_of(entry);
    sums.pending += change.delta;
    if ((change.flags & kOwned) != 0) {
      sums.held = static_cast<std::uint16_t>(std::clamp(sums.held + change.delta, 0, UINT16_MAX));
    }
    const bool eager = (change.flags & kEager) != 0;
    sums.eager |= eager ? 1 : 0;
    large_ |= sums.pending > kMostDelta || sums.pending < -kMostDelta;
    entry[0] = std::bit_cast<Word>(sums);
    if (sums.pending == 0 && sums.held == 0) {
      used_ = static_cast<std::uint16_t>(used_ - size_of(entry));
      std::copy(entry + size_of(entry), std::max(end, entry + size_of(entry)), entry);
    }
    return eager || (change.delta < 0 && sums.pending < 0 && sums.held == 0 && !covered);
  }

  /// Calls `take(name, delta, eager)` for all that is pending. It may also `forget` what it holds.
  template <class Take>
  void drain(bool forget, Take&& take) {
    // The list stays whole if `take` throws.
    for (const Word* entry = words_.data(); entry != words_.data() + used_;
         entry += size_of(entry)) {
      if (const Sums sums = sums_of(entry); sums.pending != 0) {
        take(CountName::at(entry + 1), sums.pending, sums.eager != 0);
      }
    }
    std::size_t kept = 0;
    for (std::size_t at = 0, size = 0; at != used_; at += size) {
      Word* entry = &words_[at];
      size = size_of(entry);
      const Sums sums = sums_of(entry);
      if (sums.held != 0 && !forget) {
        entry[0] = std::bit_cast<Word>(Sums{.held = sums.held});
        std::memmove(&words_[kept], entry, size * sizeof(Word));
        kept += size;
      }
    }
    used_ = static_cast<std::uint16_t>(kept);
    large_ = false;
  }

  std::uint32_t lock;
  bool on_the_way;          // One of its workers is about to drain it, and so no other need go.
  std::uint64_t swept_for;  // Whoever has not read the log this far cannot call a change covered.

 private:
  /// An entry's first word. Its name follows.
  struct Sums {
    std::int32_t pending = 0;
    std::uint16_t held = 0;  // The cluster's workers own at least this many units.
    std::uint16_t eager = 0;
  };

  static constexpr std::size_t kHeadWords = 3;
  // A batch has too few changes to take a sum from here to an overflow.
  static constexpr std::int32_t kMostDelta = 1 << 22;

  static Sums sums_of(const Word* entry) { return std::bit_cast<Sums>(entry[0]); }
  static std::size_t size_of(const Word* entry) {
    return kHeadWords + CountName::at(entry + 1).key_words();
  }

  std::uint16_t used_;
  bool large_;
  std::array<Word, kClusterBytes / sizeof(Word) - 3> words_;
};

}  // namespace millrace::detail
