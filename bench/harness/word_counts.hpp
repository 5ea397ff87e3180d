// The table that the C++ word counts share. bench/peers/harness/src/word_counts.rs is its twin.
//
// A word is packed into 16 bytes and its slot is prefetched; the counting follows a group at a
// time. A general map would spend more time on cache misses than any system here spends on all the
// rest.
#pragma once

#include <bit>
#include <millrace/io/words.hpp>

#include "data.hpp"

namespace bench {

class WordCounts {
 public:
  /// Up to 15 bytes, with their number in the last. A long word is its hash and `long_mark`.
  struct Key {
    u64 low;
    u64 high;
  };
  static constexpr u64 long_mark = u64{16} << 56;

  /// The word is counted by the next `settle` at the latest.
  void add(std::string_view word) {
    if (word.size() > 15) [[unlikely]]
      return add_long(word);
    const auto [low, high] = millrace::detail::load_short(word);
    add(Key{low, high | u64{word.size()} << 56});
  }

  void add(Key key) {
    const u64 place = place_of(key);
    __builtin_prefetch(&slots_[place >> shift_]);
    waiting_[waiting_size_] = {key, place};
    if (++waiting_size_ == waiting_.size()) settle();
  }

  [[gnu::noinline]] void settle() {
    make_room();
    Slot* const slots = slots_.data();
    const u64 mask = slots_.size() - 1;
    const u32 shift = shift_;
    for (const auto& [key, place] : std::span(waiting_).first(std::exchange(waiting_size_, 0))) {
      u64 at = place >> shift;
      while (((slots[at].key.low ^ key.low) | (slots[at].key.high ^ key.high)) != 0) [[unlikely]] {
        if (slots[at].count == 0) {
          slots[at].key = key;
          ++size_;
          break;
        }
        at = (at + 1) & mask;
      }
      ++slots[at].count;
    }
  }

  /// A count that is split between workers changes it.
  u64 checksum() const {
    u64 total = 0;
    for (const Slot& slot : slots_) {
      if (slot.count != 0) total += hash(hash(text_of(slot.key)) ^ slot.count);
    }
    return total;
  }

 private:
  struct Slot {
    Key key;
    u64 count;
  };
  struct Waiting {
    Key key;
    u64 place;
  };

  static u64 place_of(Key key) {
    const u64 high = std::min(key.high, long_mark);
    return (key.low ^ std::rotl(high * 0xC2B2'AE3D'27D4'EB4F, 32)) * 0xD6E8'FEB8'6659'FD93;
  }

  // A long word's key also has its place in `long_words_`.
  std::string_view text_of(const Key& key) const {
    if (key.high >= long_mark) return long_words_[key.high - long_mark];
    return {reinterpret_cast<const char*>(&key), key.high >> 56};
  }

  [[gnu::noinline]] void add_long(std::string_view word) {
    make_room();
    const Key key{hash(word), long_mark | long_words_.size()};
    u64 at = place_of(key) >> shift_;
    while (slots_[at].count != 0 &&
           (slots_[at].key.low != key.low || text_of(slots_[at].key) != word)) {
      at = (at + 1) & (slots_.size() - 1);
    }
    if (slots_[at].count++ == 0) {
      slots_[at].key = key;
      long_words_.emplace_back(word);
      ++size_;
    }
  }

  // At most half of the slots are taken.
  void make_room() {
    if (2 * (size_ + waiting_.size()) <= slots_.size()) return;
    --shift_;
    for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
      if (slot.count == 0) continue;
      u64 at = place_of(slot.key) >> shift_;
      while (slots_[at].count != 0) at = (at + 1) & (slots_.size() - 1);
      slots_[at] = slot;
    }
  }

  std::vector<Slot> slots_ = std::vector<Slot>(1024);
  u32 shift_ = 54;
  u32 waiting_size_ = 0;
  u64 size_ = 0;
  std::array<Waiting, 128> waiting_{};
  std::vector<std::string> long_words_;
};

}  // namespace bench
