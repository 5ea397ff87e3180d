// The hash table of the keyed operators. It is searched by view, and copies a key only when that is
// new.
//
// A general map frees each long key when it is cleared, and clears and iterates in time
// proportional to its capacity. Here entries lie side by side in order of arrival, and outlive
// `clear` with whatever memory they own. A slot is 32 bits: an entry's number, under part of its
// hash. Probing is linear, and at most half of the slots are taken.
#pragma once

#include <millrace/containers/hash.hpp>
#include <millrace/operators/keyed/store.hpp>

namespace millrace::detail {

/// How a table holds its keys: each as an object, whose memory the entry's next key uses again.
template <class Key>
struct OwnedKeys {
  using Held = Key;

  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the key outlives the search.
  static const auto& probe(const auto& key) { return key; }
  static std::uint64_t hash(const auto& probe) { return millrace::hash(probe); }
  static bool matches(const Held& held, const auto& probe) { return millrace::equal(held, probe); }
  static void hold(Held& held, const auto& probe) { millrace::assign(held, probe); }
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the entry outlives its view.
  static const Key& view(const Held& held) { return held; }
  static void clear() {}
};

/// The same for a table that is only ever emptied as a whole: keys share their memory.
template <class Key>
struct PackedKeys : OwnedKeys<Key> {};

template <Columnar Key>
struct PackedKeys<Key> : OwnedKeys<Key> {
  using Held = std::uint32_t;

  bool matches(Held held, const auto& probe) const { return millrace::equal(keys[held], probe); }
  void hold(Held& held, const auto& probe) {
    held = static_cast<Held>(keys.size());
    keys.add(probe);
  }
  View<Key> view(Held held) const { return keys[held]; }
  void clear() { keys.clear(); }

  Store<Key> keys;
};

template <>
struct PackedKeys<std::string> {
  static_assert(std::endian::native == std::endian::little);
  static constexpr std::uint64_t kLong = std::uint64_t{kShortTextBytes} << 56;

  /// Up to 15 bytes and their number, or else an offset into `bytes` and `kLong` plus the size.
  struct Held {
    std::uint64_t low;
    std::uint64_t high;
  };
  /// A long text has its hash in `low`.
  struct Probe : Held {
    std::string_view text;
  };

  static Probe probe(std::string_view text) {
    if (text.size() >= kShortTextBytes) [[unlikely]] {
      return {{hash_bytes(text.data(), text.size()), kLong | text.size()}, text};
    }
    const auto [low, high] = load_short(text);
    return {{low, high | std::uint64_t{text.size()} << 56}, text};
  }
  static std::uint64_t hash(const Probe& probe) {
    __extension__ using Wide = unsigned __int128;
    const Wide product = Wide{probe.low ^ kGolden} * (probe.high ^ 0xC2B2AE3D27D4EB4F);
    return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
  }
  [[nodiscard]] bool matches(const Held& held, const Probe& probe) const {
    if (probe.high < kLong) [[likely]] {
      return ((held.low ^ probe.low) | (held.high ^ probe.high)) == 0;
    }
    return held.high == probe.high && view(held) == probe.text;
  }
  void hold(Held& held, const Probe& probe) {
    held = {probe.low, probe.high};
    if (probe.high >= kLong) {
      held.low = append(probe.text);
    }
  }
  [[nodiscard]] std::string_view view(const Held& held) const {
    if (held.high >= kLong) {
      return {&bytes[held.low], held.high - kLong};
    }
    return {reinterpret_cast<const char*>(&held), held.high >> 56};
  }
  void clear() { used = 0; }

  /// Returns the copy's offset.
  std::size_t append(std::string_view text);

  Vec<char> bytes;
  std::size_t used = 0;
};

template <class Key, class Value, class Keys = PackedKeys<Key>>
class Table {
 public:
  /// An entry. If it is `fresh`, its value is what some earlier key left there.
  struct Found {
    Value& value;
    std::uint32_t index;
    bool fresh;
  };

  /// Finds `key`, or adds it.
  [[gnu::always_inline]] Found add(const auto& key) {
    const auto& probe = keys_.probe(key);
    return add(probe, hash_of(probe));
  }

  /// The entry's index, or `kNoIndex`.
  std::uint32_t find(const auto& key) const {
    const auto& probe = keys_.probe(key);
    std::size_t at = 0;
    return search(probe, hash_of(probe), at);
  }

  /// Removes an entry. The others keep their indices.
  void erase(std::uint32_t index)
    requires std::same_as<Keys, OwnedKeys<Key>>
  {
    std::size_t hole = home_of(index);
    while ((slots_[hole] & mask_) != index + 1) {
      hole = (hole + 1) & mask_;
    }
    // Each later slot of the run moves back into the hole, unless that lies before its home.
    for (std::size_t at = (hole + 1) & mask_; slots_[at] != 0; at = (at + 1) & mask_) {
      if (((at - home_of((slots_[at] & mask_) - 1)) & mask_) >= ((at - hole) & mask_)) {
        slots_[std::exchange(hole, at)] = slots_[at];
      }
    }
    slots_[hole] = 0;
    erased_.push_back(index);
  }

  /// Takes time in proportion to the size, and leaves slots for as many keys again.
  void clear() {
    reset_slots(std::exchange(size_, 0));
    erased_.clear();
    keys_.clear();
  }

  /// Indices are below this.
  [[nodiscard]] std::size_t size() const { return size_; }
  decltype(auto) key(std::size_t index) const { return keys_.view(entries_[index].key); }
  Value& value(std::size_t index) { return entries_[index].value; }

 private:
  static constexpr std::size_t kLeastSlots = 16;
  static constexpr std::size_t kMostKeys = std::size_t{1} << 30;

  struct Entry {
    typename Keys::Held key{};
    Value value{};
  };

  // The product's top bits depend on all bits of the hash, and not only on those that all of a
  // worker's keys share.
  static std::uint64_t hash_of(const auto& probe) { return Keys::hash(probe) * 0xD6E8FEB86659FD93; }
  [[nodiscard]] std::size_t home_of(std::uint32_t index) const {
    return hash_of(keys_.probe(key(index))) >> shift_;
  }
  [[nodiscard]] std::uint32_t tag_of(std::uint64_t hash) const {
    return static_cast<std::uint32_t>(hash) & ~mask_;
  }

  /// If the key is not there, `at` is the slot for it.
  [[gnu::always_inline]] std::uint32_t search(const auto& probe, std::uint64_t hash,
                                              std::size_t& at) const {
    const std::uint32_t tag = tag_of(hash);
    for (at = hash >> shift_;; at = (at + 1) & mask_) {
      const std::uint32_t slot = slots_[at];
      if (slot == 0) {
        return kNoIndex;
      }
      const std::uint32_t index = (slot ^ tag) - 1;
      if (index < mask_ && keys_.matches(entries_[index].key, probe)) [[likely]] {
        return index;
      }
    }
  }

  [[gnu::always_inline]] Found add(const auto& probe, std::uint64_t hash) {
    std::size_t at = 0;
    if (const std::uint32_t index = search(probe, hash, at); index != kNoIndex) [[likely]] {
      return {entries_[index].value, index, false};
    }
    const std::uint32_t index = take_entry();
    keys_.hold(entries_[index].key, probe);
    slots_[at] = tag_of(hash) | (index + 1);
    if (2 * size_ > slots_.size()) [[unlikely]] {
      grow();
    }
    return {entries_[index].value, index, true};
  }

  std::uint32_t take_entry() {
    if (!erased_.empty()) {
      const std::uint32_t index = erased_.back();
      erased_.pop_back();
      return index;
    }
    if (size_ == entries_.size()) {
      entries_.emplace_back();
    }
    return static_cast<std::uint32_t>(size_++);
  }

  // No entry is erased at this point, or it would have been taken.
  [[gnu::noinline]] void grow() {
    if (size_ > kMostKeys) {
      fail_state_too_large("2^30 keys");
    }
    reset_slots(size_);
    for (std::uint32_t index = 0; index < size_; ++index) {
      const std::uint64_t hash = hash_of(keys_.probe(key(index)));
      std::size_t at = hash >> shift_;
      while (slots_[at] != 0) {
        at = (at + 1) & mask_;
      }
      slots_[at] = tag_of(hash) | (index + 1);
    }
  }

  void reset_slots(std::size_t keys) {
    const std::size_t count = std::bit_ceil(std::max(2 * keys, kLeastSlots));
    slots_.assign(count, 0);
    mask_ = static_cast<std::uint32_t>(count - 1);
    shift_ = static_cast<std::uint32_t>(64 - std::countr_zero(count));
  }

  Vec<std::uint32_t> slots_ = Vec<std::uint32_t>(kLeastSlots);
  Vec<Entry> entries_;  // Those from `size_` on wait to be used again.
  std::uint32_t mask_ = kLeastSlots - 1;
  std::uint32_t shift_ = 64 - std::countr_zero(kLeastSlots);
  std::size_t size_ = 0;
  Vec<std::uint32_t> erased_;
  [[no_unique_address]] Keys keys_;
};

}  // namespace millrace::detail
