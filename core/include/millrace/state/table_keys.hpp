// The ways in which a table holds its keys. Each makes a probe of a key or its view, hashes that,
// matches it with what an entry holds, and shows the entry's key again.
#pragma once

#include <millrace/containers/hash.hpp>
#include <millrace/state/slots.hpp>

namespace millrace::detail {

/// How a table holds its keys: each as an object, whose memory the entry's next key uses again.
template <class Key>
struct OwnedKeys {
  using Held = Key;

  template <class K>
  static decltype(auto) probe(const K& key) {
    if constexpr (std::is_arithmetic_v<Key>) {
      return static_cast<Key>(key);
    } else {
      return key;
    }
  }
  static std::uint64_t hash(const auto& probe) { return millrace::hash(probe); }
  static bool matches(const Held& held, const auto& probe) { return millrace::equal(held, probe); }
  static void hold(Held& held, const auto& probe) { millrace::assign(held, probe); }
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the entry outlives its view.
  static const Key& view(const Held& held) { return held; }
  static void clear() {}
  static std::size_t bytes() { return 0; }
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
  [[nodiscard]] std::size_t bytes() const { return keys.bytes(); }

  RecordList<Key> keys;
};

/// The same for keys that come and go.
template <class Key>
struct SlotKeys : OwnedKeys<Key> {};

template <Columnar Key>
struct SlotKeys<Key> : OwnedKeys<Key> {
  using Held = std::uint32_t;

  bool matches(Held held, const auto& probe) const { return millrace::equal(keys[held], probe); }
  void hold(Held& held, const auto& probe) { held = keys.add(probe); }
  void release(Held held) { keys.remove(held); }
  View<Key> view(Held held) const { return keys[held]; }
  void clear() { keys.clear(); }
  [[nodiscard]] std::size_t bytes() const { return keys.bytes(); }

  Slots<Key> keys;
};

template <>
struct PackedKeys<std::string> {
  static_assert(std::endian::native == std::endian::little);
  static constexpr std::uint64_t kLong = std::uint64_t{kShortTextBytes} << 56;

  /// Up to 15 bytes and their number, or else an offset into `letters` and `kLong` plus the size.
  struct Held {
    std::uint64_t low;
    std::uint64_t high;
  };
  /// A long text has its hash in `low`.
  struct Probe : Held {
    const char* letters;  // Of a long text.
    [[nodiscard]] std::string_view long_text() const { return {letters, high - kLong}; }
  };

  static Probe probe(std::string_view text) {
    if (text.size() >= kShortTextBytes) [[unlikely]] {
      return {{hash_bytes(text.data(), text.size()), kLong | text.size()}, &text[0]};
    }
    const auto [low, high] = load_short(text);
    return {{low, high | std::uint64_t{text.size()} << 56}, nullptr};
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
    return held.high == probe.high && view(held) == probe.long_text();
  }
  void hold(Held& held, const Probe& probe) {
    held = {probe.low, probe.high};
    if (probe.high >= kLong) {
      held.low = append(probe.long_text());
    }
  }
  [[nodiscard]] std::string_view view(const Held& held) const {
    if (held.high >= kLong) {
      return {&letters[held.low], held.high - kLong};
    }
    return {reinterpret_cast<const char*>(&held), held.high >> 56};
  }
  void clear() { used = 0; }
  [[nodiscard]] std::size_t bytes() const { return letters.size(); }

  /// Returns the copy's offset.
  std::size_t append(std::string_view text);

  Vec<char> letters;
  std::size_t used = 0;
};

}  // namespace millrace::detail
