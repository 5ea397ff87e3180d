// Finds the records of a list by key, for joins. It holds no keys, so a lookup reads a slot and
// then the record that it wants anyway. It holds no pointers either, so it can travel in a batch.
//
// A slot has the number of a key's latest record, under part of its hash. `earlier` leads from
// there to the others.
#pragma once

#include <millrace/state/table.hpp>

namespace millrace::detail {

/// Writes the positions of those of `count` that are not `kNoIndex`, and returns their number.
std::size_t list_found(const std::uint32_t* found, std::size_t count, std::uint8_t* positions);

struct IndexView {
  /// Writes the latest match of each of `count` probes from `first` on, or `kNoIndex`. Returns
  /// whether all have one.
  template <class Probes, class ProbeKey, class Records, class RecordKey>
  [[gnu::noinline]] bool find_run(const Probes probes, std::size_t first, std::size_t count,
                                  ProbeKey& probe_key, const Records records, RecordKey& record_key,
                                  std::uint32_t* __restrict found) const {
    if (records.size() == 0) {
      std::fill_n(found, count, kNoIndex);
      return false;
    }
    const IndexView own = *this;
    const std::uint32_t shift = own.shift();
    const auto hash_at = [&](std::size_t i) __attribute__((always_inline)) {
      return spread(millrace::hash(probe_key(probes[first + i])));
    };
    const auto same = [&](std::size_t i, std::uint32_t index) __attribute__((always_inline)) {
      return millrace::equal(record_key(records[index]), probe_key(probes[first + i]));
    };
    // Each probe is checked against the record in its slot, or else against the first record.
    Hits hits(count);
    if (own.unique && own.slots.size() <= kCachedSlots) {
#pragma GCC unroll 4
      for (std::size_t i = 0; i < count; ++i) {
        const std::uint32_t number = own.slots[hash_at(i) >> shift] & own.mask;
        const std::uint32_t index = number - (number != 0 ? 1 : 0);
        hits[i] = same(i, index);
        found[i] = index;
      }
    } else {
      std::array<std::uint64_t, kLookupRun> hashes;
      for (std::size_t i = 0; i < count; ++i) {
        __builtin_prefetch(own.slots.data() + ((hashes[i] = hash_at(i)) >> shift));
      }
      for (std::size_t i = 0; i < count; ++i) {
        found[i] = likely_entry(own.slots.data(), own.slots.size() - 1, own.mask,
                                hashes[i] >> shift, hashes[i]);
        prefetch_record(records, found[i]);
      }
      for (std::size_t i = 0; i < count; ++i) {
        // The first record may not be the latest of its key.
        hits[i] = same(i, found[i]) & ((found[i] != 0) | own.unique);
      }
    }
    bool all = true;
    for (const std::size_t i : hits.misses()) {
      const std::size_t at =
          own.search(hash_at(i), [&](std::uint32_t index) { return same(i, index); });
      found[i] = (own.slots[at] & own.mask) - 1;
      all &= found[i] != kNoIndex;
    }
    return all;
  }

  /// The slot of the record that `accepts`, or else a free one.
  template <class Accepts>
  [[gnu::always_inline]] std::size_t search(std::uint64_t hash, Accepts&& accepts) const {
    std::size_t at = hash >> shift();
    for (; slots[at] != 0; at = (at + 1) & (slots.size() - 1)) {
      if (const std::uint32_t index = candidate(slots[at], hash); index < mask && accepts(index)) {
        break;
      }
    }
    return at;
  }
  [[nodiscard]] std::uint32_t next(std::uint32_t index) const {
    return unique ? kNoIndex : earlier[index];
  }
  [[nodiscard]] std::uint32_t shift() const { return 64 - std::countr_zero(slots.size()); }
  /// It is below `mask` if the slot has a record with that hash.
  [[nodiscard]] std::uint32_t candidate(std::uint32_t slot, std::uint64_t hash) const {
    return (slot ^ (static_cast<std::uint32_t>(hash) & ~mask)) - 1;
  }

  std::span<const std::uint32_t> slots;
  std::span<const std::uint32_t> earlier;  // Empty while it is `unique`.
  std::uint32_t mask = 0;                  // The bits of a slot that hold a number, plus one.
  bool unique = true;                      // No two records have one key.
};

class KeyIndex {
 public:
  /// Adds the records that it does not have yet.
  template <class Records, class KeyOf>
  [[gnu::noinline]] void extend(const Records records, KeyOf& key_of) {
    const auto hash_at = [&](std::uint32_t index) {
      return spread(millrace::hash(key_of(records[index])));
    };
    while (size_ < records.size()) {
      const auto first = static_cast<std::uint32_t>(size_);
      const std::size_t count = std::min(records.size() - first, kLookupRun);
      if (keys_ + count > most_keys_ || records.size() > mask_) {
        rebuild(records.size(), hash_at);
      }
      const IndexView own = view();
      std::array<std::uint64_t, kLookupRun> hashes;
      for (std::uint32_t i = 0; i < count; ++i) {
        hashes[i] = hash_at(first + i);
        __builtin_prefetch(own.slots.data() + (hashes[i] >> own.shift()), 1);
      }
      for (std::uint32_t i = 0; i < count; ++i) {
        const auto same = [&](std::uint32_t other) {
          return millrace::equal(key_of(records[other]), key_of(records[first + i]));
        };
        append(slots_[own.search(hashes[i], same)], hashes[i]);
      }
    }
  }

  [[nodiscard]] IndexView view() const {
    return {
        {slots_.data(), slots_.size()}, {earlier_.data(), earlier_.size()}, mask_, keys_ == size_};
  }
  [[nodiscard]] std::size_t bytes() const { return 4 * (slots_.capacity() + earlier_.capacity()); }
  void clear();

 private:
  /// Makes room for another run of keys, and for the numbers of that many records.
  void rebuild(std::size_t records, TableSlots::HashAt hash_at);
  void link(std::uint32_t latest);

  void append(std::uint32_t& slot, std::uint64_t hash) {
    if (slot != 0 || keys_ != size_) {
      link((slot & mask_) - 1);
    }
    keys_ += slot == 0 ? 1 : 0;
    slot = (static_cast<std::uint32_t>(hash) & ~mask_) | static_cast<std::uint32_t>(++size_);
  }

  FlatArray<std::uint32_t> slots_;
  FlatArray<std::uint32_t> earlier_;
  std::size_t size_ = 0;
  std::size_t keys_ = 0;
  std::size_t most_keys_ = 0;
  std::uint32_t mask_ = 0;
};

}  // namespace millrace::detail
