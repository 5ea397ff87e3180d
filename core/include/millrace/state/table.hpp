// The hash table of the keyed operators. It is searched by view, and copies a key only when that is
// new.
//
// A general map frees each long key when it is cleared, and clears and iterates in time
// proportional to its capacity. Here entries lie side by side in order of arrival, and outlive
// `clear` with whatever memory they own. A slot is 32 bits: an entry's number, under part of its
// hash. Probing is linear, and at most half of the slots are taken.
//
// A lookup is a chain of loads: the record, its slot, its entry. So the built-in operators look up
// a run of records one step at a time. The cache misses of a step overlap, and it has no branch.
#pragma once

#include <millrace/dataflow/named_state.hpp>
#include <millrace/state/changed_entries.hpp>
#include <millrace/state/table_keys.hpp>
#include <millrace/support/function_ref.hpp>
#include <millrace/support/reset.hpp>

namespace millrace {
namespace detail {

/// How many records are looked up together.
inline constexpr std::size_t kLookupRun = 128;
/// Marks the entry of a key that was new.
inline constexpr std::uint32_t kFreshEntry = std::uint32_t{1} << 31;
/// A table with more slots than this is unlikely to be in a core's own caches.
inline constexpr std::size_t kCachedSlots = std::size_t{1} << 15;

// The product's top bits depend on all bits of the hash, and not only on those that all of a
// worker's keys share.
inline std::uint64_t spread(std::uint64_t hash) {
  asm("" : "+r"(hash));  // Keeps loops scalar: AVX2 has no such product, and imitates it slowly.
  return hash * 0xD6E8FEB86659FD93;
}

/// Which lookups of a run have ended at their first guess.
class Hits {
 public:
  explicit Hits(std::size_t count) : count_(count) {
    std::memset(&hits_[(count - 1) / 8 * 8], 0, 8);  // They are read eight at a time.
  }
  bool& operator[](std::size_t position) { return hits_[position]; }
  /// The positions of the others.
  std::span<const std::uint8_t> misses();

 private:
  std::size_t count_;
  std::array<bool, kLookupRun> hits_;
  std::array<std::uint8_t, kLookupRun> misses_;
};

/// The entry in slot `at` or the next that has the tag of `hash`, or else the first entry. `mask`
/// has the bits of a slot that are no tag.
inline std::uint32_t likely_entry(const std::uint32_t* slots, std::size_t last_slot,
                                  std::uint32_t mask, std::size_t at, std::uint64_t hash) {
  const std::uint32_t tag = static_cast<std::uint32_t>(hash) & ~mask;
  const std::uint32_t index =
      std::min((slots[at] ^ tag) - 1, (slots[(at + 1) & last_slot] ^ tag) - 1);
  return index & -static_cast<std::uint32_t>(index < mask);
}

/// The part of a table that knows neither keys nor values.
class TableSlots {
 public:
  /// The hash of the key of an entry.
  using HashAt = FunctionRef<std::uint64_t(std::uint32_t)>;

  TableSlots();
  TableSlots(TableSlots&&) noexcept;
  TableSlots& operator=(TableSlots&&) noexcept;
  ~TableSlots();

  [[nodiscard]] std::uint32_t tag_of(std::uint64_t hash) const {
    return static_cast<std::uint32_t>(hash) & ~mask;
  }
  [[nodiscard]] bool crowded() const { return size > most; }
  [[nodiscard]] std::size_t bytes() const { return 4 * (slots.capacity() + erased.capacity()); }
  void grow(HashAt hash_at);
  void erase(std::uint32_t index, HashAt hash_at);
  void clear();

  Vec<std::uint32_t> slots;
  std::uint32_t mask = 0;
  std::uint32_t shift = 0;
  std::size_t size = 0;
  std::size_t most = 0;
  Vec<std::uint32_t> erased;

 private:
  void reset(std::size_t keys);
};

}  // namespace detail

namespace kit {

/// Whether a table can erase single keys. One that cannot packs its keys more tightly.
enum class Erase : std::uint8_t { never, allowed };

/// A hash table of up to 2^30 keys, which allocates only when it is larger than ever before. Its
/// entries are numbered in order of arrival. A key is given as itself or as its view.
template <Record Key, std::default_initializable Value, Erase Erasing = Erase::never,
          class Keys = std::conditional_t<Erasing == Erase::allowed, detail::OwnedKeys<Key>,
                                          detail::PackedKeys<Key>>>
  requires detail::Hashable<Key>
class Table {
 public:
  /// An entry, valid until the next key is added.
  struct Found {
    Value& value;  ///< If it is fresh, this is what some earlier key left, to be overwritten.
    std::uint32_t index;  ///< Its number.
    bool fresh;           ///< Whether the key is new.
  };

  /// Finds `key`, or adds it.
  template <class K = Key>
  [[gnu::always_inline]] Found add(const K& key) {
    const auto& probe = keys_.probe(key);
    const std::uint32_t entry = add_hashed(probe, hash_of(probe));
    const std::uint32_t index = entry & ~detail::kFreshEntry;
    changed_.touch(entry);
    return {entries_[index].value, index, entry != index};
  }

  /// @private For the runtime: calls `visit(record, value, fresh)` for each of `records` in order,
  /// with the entry of `key_of(record)`. Returns how many keys were new.
  template <class Records, class KeyOf, class Visit>
  [[gnu::always_inline]] std::size_t add_all(const Records& records, std::size_t first,
                                             std::size_t end, KeyOf& key_of, Visit&& visit) {
    const std::size_t before = size();
    if constexpr (std::is_arithmetic_v<Key> && sizeof(Value) <= 16) {
      first = changed_ ? first : add_while_cached(records, first, end, key_of, visit);
    }
    std::array<std::uint32_t, detail::kLookupRun> found;
    for (; first < end; first += found.size()) {
      const std::size_t count = std::min(end - first, found.size());
      add_run(records, first, count, key_of, found.data());
      if (changed_) [[unlikely]] {
        changed_.touch_all({found.data(), count});
      }
      Entry* const entries = entries_.data();
      for (std::size_t i = 0; i < count; ++i) {
        visit(records[first + i], entries[found[i] & ~detail::kFreshEntry].value,
              found[i] >= detail::kFreshEntry);
      }
    }
    return size() - before;
  }

  /// The value of `key`. A new key's is `Value{}`, or is emptied if it has `clear()`.
  template <class K = Key>
  Value& operator[](const K& key) {
    const Found found = add(key);
    if (found.fresh) {
      detail::reset(found.value);
    }
    return found.value;
  }

  /// The value of `key`, or null.
  template <class K = Key>
  [[nodiscard]] Value* find(const K& key) {
    const auto& probe = keys_.probe(key);
    std::size_t at = 0;
    const std::uint32_t index = search(probe, hash_of(probe), at);
    return index != detail::kNoIndex ? &value(index) : nullptr;
  }

  /// Removes an entry. The others keep their numbers, and a later key gets this one. Throws if
  /// there is none.
  void erase(std::uint32_t index)
    requires(Erasing == Erase::allowed)
  {
    slots_.erase(index, HashAt{this});
    changed_.erase(index);
    if constexpr (requires { keys_.release(entries_[index].key); }) {
      keys_.release(entries_[index].key);
    }
  }

  /// Calls `visit(index)` for each entry, in no order. It must not add or erase any.
  template <std::invocable<std::uint32_t> Visit>
  void for_each(Visit&& visit) const {
    for (const std::uint32_t slot : slots_.slots) {
      if (slot != 0) {
        visit((slot & slots_.mask) - 1);
      }
    }
  }

  /// Takes time in proportion to the size, and leaves room for as many keys again.
  void clear() {
    slots_.clear();
    keys_.clear();
    changed_.clear();
  }

  /// The number of keys. Unless some were erased, the entries' numbers are those below it.
  [[nodiscard]] std::size_t size() const { return slots_.size - slots_.erased.size(); }
  /// Its memory, without what erasable keys own. What values own is estimated from some of them,
  /// if they have `bytes()`.
  [[nodiscard]] std::size_t bytes() const {
    std::size_t owned = 0;
    if constexpr (detail::OwnsMemory<Value>) {
      for (std::size_t i = 0, step = entries_.size() / 256 + 1; i < entries_.size(); i += step) {
        owned += entries_[i].value.bytes() * std::min(step, entries_.size() - i);
      }
    }
    return slots_.bytes() + entries_.capacity() * sizeof(Entry) + keys_.bytes() + owned;
  }
  /// An entry's key or a view of it, valid until the next key is added.
  decltype(auto) key(std::size_t index) const { return keys_.view(entries_[index].key); }
  /// @private For the runtime: asks for all of a small table.
  [[gnu::always_inline]] void prefetch_start() const {
    __builtin_prefetch(slots_.slots.data(), 1);
    __builtin_prefetch(&slots_.slots.back(), 1);
    for (std::size_t at = 0; at < std::min<std::size_t>(entries_.size(), 16); at += 4) {
      __builtin_prefetch(&entries_[at], 1);
    }
  }
  /// @private For the runtime: the two steps of asking for what `add(key)` will read.
  [[gnu::always_inline]] void prefetch_slot(const auto& key) const {
    if (slots_.mask >= detail::kCachedSlots) {
      __builtin_prefetch(&slots_.slots[hash_of(keys_.probe(key)) >> slots_.shift]);
    }
  }
  /// @private
  [[gnu::always_inline]] void prefetch_entry(const auto& key) const {
    if (slots_.mask >= detail::kCachedSlots) {
      const std::uint32_t number =
          slots_.slots[hash_of(keys_.probe(key)) >> slots_.shift] & slots_.mask;
      __builtin_prefetch(entries_.data() + number - (number != 0 ? 1 : 0), 1);
    }
  }
  /// An entry's value.
  Value& value(std::size_t index) {
    changed_.touch(static_cast<std::uint32_t>(index));
    return entries_[index].value;
  }
  /// The same.
  const Value& value(std::size_t index) const { return entries_[index].value; }

  /// @private For the runtime: see `ChangedEntries::save`.
  void save(detail::Saving& saving, std::uint32_t series,
            FunctionRef<void(std::span<const std::uint32_t>)> write) {
    changed_.save(saving, series, {slots_.size, slots_.erased}, write);
  }
  /// @private For the runtime: see `ChangedEntries::load`.
  void load(const detail::Piece& piece, FunctionRef<void()> add) {
    changed_.load(piece, slots_.size, add);
  }

 private:
  struct Entry {
    typename Keys::Held key{};
    Value value{};
  };
  struct HashAt {
    const Table* table;
    std::uint64_t operator()(std::uint32_t index) const {
      return hash_of(table->keys_.probe(table->key(index)));
    }
  };

  static std::uint64_t hash_of(const auto& probe) { return detail::spread(Keys::hash(probe)); }

  [[gnu::always_inline]] std::uint32_t add_hashed(const auto& probe, std::uint64_t hash) {
    std::size_t at = 0;
    if (const std::uint32_t index = search(probe, hash, at); index != detail::kNoIndex) {
      return index;
    }
    const std::uint32_t index = take_entry();
    keys_.hold(entries_[index].key, probe);
    slots_.slots[at] = slots_.tag_of(hash) | (index + 1);
    if (slots_.crowded()) [[unlikely]] {
      slots_.grow(HashAt{this});
    }
    return index | detail::kFreshEntry;
  }

  /// For a table in the cache: a few records at a time, whose entries stay in registers. Returns
  /// the first that it has left.
  template <class Records, class KeyOf, class Visit>
  [[gnu::always_inline]] std::size_t add_while_cached(const Records records, std::size_t first,
                                                      std::size_t end, KeyOf& key_of,
                                                      Visit& visit) {
    constexpr std::size_t kGroup = 4;
    for (; first + kGroup <= end && size() != 0 && slots_.mask < detail::kCachedSlots;
         first += kGroup) {
      const std::uint32_t* const slots = slots_.slots.data();
      const std::uint32_t mask = slots_.mask;
      const std::uint32_t shift = slots_.shift;
      Entry* const entries = entries_.data();
      const auto guess = [&](std::size_t i, bool& all_right) __attribute__((always_inline)) {
        const Key key = keys_.probe(key_of(records[i]));
        const std::uint32_t number = slots[hash_of(key) >> shift] & mask;
        Entry* const entry = entries + (number - (number != 0 ? 1 : 0));
        all_right &= keys_.matches(entry->key, key);
        return entry;
      };
      for (;; first += kGroup) {
        if (first + kGroup > end) {
          return first;
        }
        bool all_right = true;
        std::array<Entry*, kGroup> guessed;
#pragma GCC unroll 4
        for (std::size_t i = 0; i < kGroup; ++i) {
          guessed[i] = guess(first + i, all_right);
        }
        if (!all_right) [[unlikely]] {
          break;
        }
#pragma GCC unroll 4
        for (std::size_t i = 0; i < kGroup; ++i) {
          visit(records[first + i], guessed[i]->value, false);
        }
      }
      for (std::size_t i = first; i < first + kGroup; ++i) {
        const std::uint32_t entry = add_alone(key_of(records[i]));
        visit(records[i], entries_[entry & ~detail::kFreshEntry].value,
              entry >= detail::kFreshEntry);
      }
    }
    return first;
  }

  template <class Records, class KeyOf>
  [[gnu::noinline]] void add_run(const Records records, std::size_t first, std::size_t count,
                                 KeyOf& key_of, std::uint32_t* __restrict found) {
    using Given = decltype(key_of(records[first]));
    // These are found once. Other keys may refer to a record's view, so they are asked for again.
    constexpr bool kKept =
        std::is_arithmetic_v<Key> || (std::same_as<std::decay_t<Given>, std::string_view> &&
                                      std::same_as<Keys, detail::PackedKeys<std::string>>);
    // One that owns memory would be made again too, which costs more than the steps save.
    constexpr bool kStepwise = std::is_reference_v<Given> || detail::Flat<Given>;
    if (!kStepwise || Erasing == Erase::allowed || count < 8 || size() == 0) {
      for (std::size_t i = 0; i < count; ++i) {
        found[i] = add_alone(key_of(records[first + i]));
      }
      return;
    }
    using Probe = std::decay_t<decltype(keys_.probe(key_of(records[first])))>;
    using Kept = std::conditional_t<kKept, Probe, char>;
    const std::uint32_t* const slots = slots_.slots.data();
    const std::uint32_t mask = slots_.mask;
    const std::uint32_t shift = slots_.shift;
    const Entry* const entries = entries_.data();
    detail::Hits hits(count);

    // Each key is checked against the entry in its slot, or else against the first entry.
    std::array<Kept, detail::kLookupRun> kept;
    const auto with_probe = [&](std::size_t i, auto&& use) __attribute__((always_inline)) {
      if constexpr (kKept) {
        return use(kept[i]);
      } else {
        return use(keys_.probe(key_of(records[first + i])));
      }
    };
    std::array<std::uint64_t, detail::kLookupRun> hashes;
    for (std::size_t i = 0; i < count; ++i) {
      if constexpr (kKept) {
        kept[i] = keys_.probe(key_of(records[first + i]));
      }
      hashes[i] = with_probe(i, [](const auto& probe) { return hash_of(probe); });
      __builtin_prefetch(slots + (hashes[i] >> shift));
    }
    for (std::size_t i = 0; i < count; ++i) {
      found[i] = detail::likely_entry(slots, mask, mask, hashes[i] >> shift, hashes[i]);
      __builtin_prefetch(entries + found[i], 1);
    }
    for (std::size_t i = 0; i < count; ++i) {
      hits[i] = with_probe(
          i, [&](const auto& probe) { return keys_.matches(entries[found[i]].key, probe); });
    }
    for (const std::size_t i : hits.misses()) {
      found[i] = with_probe(i, [&](const auto& probe) { return add_hashed(probe, hashes[i]); });
    }
  }

  [[gnu::noinline]] std::uint32_t add_alone(const auto& key) {
    const auto& probe = keys_.probe(key);
    return add_hashed(probe, hash_of(probe));
  }

  /// If the key is not there, `at` is the slot for it.
  [[gnu::always_inline]] std::uint32_t search(const auto& probe, std::uint64_t hash,
                                              std::size_t& at) const {
    const std::uint32_t tag = slots_.tag_of(hash);
    for (at = hash >> slots_.shift;; at = (at + 1) & slots_.mask) {
      const std::uint32_t slot = slots_.slots[at];
      if (slot == 0) {
        return detail::kNoIndex;
      }
      const std::uint32_t index = (slot ^ tag) - 1;
      if (index < slots_.mask && keys_.matches(entries_[index].key, probe)) [[likely]] {
        return index;
      }
    }
  }

  std::uint32_t take_entry() {
    if (Erasing == Erase::allowed && !slots_.erased.empty()) {
      const std::uint32_t index = slots_.erased.back();
      slots_.erased.pop_back();
      return index;
    }
    if (slots_.size == entries_.size()) {
      entries_.emplace_back();
    }
    return static_cast<std::uint32_t>(slots_.size++);
  }

  detail::TableSlots slots_;
  detail::Array<Entry> entries_;  // Those from the size on wait to be used again.
  [[no_unique_address]] Keys keys_;
  detail::ChangedEntries changed_;
};

}  // namespace kit

namespace detail {

/// A table whose keys come and go, and lie in columns. It gives them back as views.
template <class Key, class Value>
using SlotTable = kit::Table<Key, Value, kit::Erase::allowed, SlotKeys<Key>>;

}  // namespace detail
}  // namespace millrace
