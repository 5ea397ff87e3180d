// The counts at the root of a tally: a hash table in shared memory, under the root's lock.
//
// It lies at the same address in every process, and all zeros is an empty table. A library's table
// would need an allocator for shared memory, and could not keep names of any length in one piece.
#pragma once

#include <millrace/fabric/tally.hpp>
#include <millrace/support/function_ref.hpp>

#include <algorithm>

namespace millrace::detail {

/// A count's name. In memory it is `owner`, `head` and then the key.
struct CountName {
  using Word = Tally::Word;

  Word owner;  // The set, above its fingerprint.
  Word head;   // The number of key words, above the place.
  const Word* key;

  static CountName at(const Word* words) { return {words[0], words[1], words + 2}; }
  [[nodiscard]] std::size_t key_words() const { return head >> 32; }
  [[nodiscard]] std::uint32_t place() const { return static_cast<std::uint32_t>(head); }
  [[nodiscard]] bool is_at(const Word* words) const {
    return words[1] == head && words[0] == owner && std::equal(key, key + key_words(), words + 2);
  }
  void write(Word* words) const {
    words[0] = owner;
    words[1] = head;
    std::copy_n(key, key_words(), words + 2);
  }
};

class Totals {
 public:
  using Word = Tally::Word;

  /// Its name follows it.
  struct Entry {
    Entry* next;  // In its bucket, or among the free ones.
    Entry* next_changed;
    std::int64_t count;
    bool announced;  // As being above zero.
    bool eager;
    bool changed;

    [[nodiscard]] Word* words() { return reinterpret_cast<Word*>(this + 1); }
    [[nodiscard]] CountName name() { return CountName::at(words()); }
    [[nodiscard]] bool due() const { return announced ? count <= 0 : eager && count > 0; }
  };

  /// Gives it its memory, unless it has some.
  void prepare(std::span<std::byte> memory);

  /// Finds the count, or adds it as zero. Throws if there is no room.
  Entry& at(const CountName& name);
  void set(Entry& entry, std::int64_t count, bool eager);

  /// Whether an announcement is needed.
  [[nodiscard]] bool due() const { return due_ != 0 || changed_ > kMostChanged; }
  [[nodiscard]] std::size_t size() const { return size_; }
  /// Visits the entries whose `announced` it changes to fit their count, and drops those of zero.
  void announce(FunctionRef<void(Entry&)> visit);
  void for_each(FunctionRef<void(Entry&)> visit);

 private:
  // Counts that came and went are dropped only by an announcement.
  static constexpr std::size_t kMostChanged = 1 << 14;

  [[nodiscard]] Entry*& bucket_of(const CountName& name) const;
  void grow();

  Entry** buckets_;
  std::size_t bucket_count_;
  std::size_t size_;
  std::size_t due_;
  std::size_t changed_;
  Entry* first_changed_;
  Entry* last_changed_;
  std::byte* unused_;
  std::byte* end_;
  std::array<Entry*, Tally::kMostKeyWords + 1> free_;  // By the number of key words.
};

}  // namespace millrace::detail
