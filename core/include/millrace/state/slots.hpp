// Records that come and go one by one, and are read as views meanwhile.
#pragma once

#include <millrace/state/store.hpp>

namespace millrace::detail {

/// Each record has a number until it is removed, and a later one then gets that number.
///
/// Columns cannot close a gap, so once most of their records are gone, the rest are copied to a
/// second set of columns, and the two change places.
template <class T>
class Slots {
 public:
  /// It makes all views of its records invalid.
  template <class V>
  std::uint32_t add(V&& record) {
    if (records_.size() >= 2 * size() + free_.size() / 8 + 16) [[unlikely]] {
      compact();
    }
    const auto place = static_cast<std::uint32_t>(records_.size());
    records_.add(std::forward<V>(record));
    if (free_.empty()) {
      places_.emplace_back(place);
      return static_cast<std::uint32_t>(places_.size() - 1);
    }
    const std::uint32_t slot = free_.pop();
    places_[slot] = place;
    return slot;
  }
  void remove(std::uint32_t slot) {
    places_[slot] = kNoIndex;
    free_.emplace_back(slot);
  }
  void clear() {
    records_.clear();
    places_.clear();
    free_.clear();
  }

  View<T> operator[](std::uint32_t slot) const { return records_[places_[slot]]; }
  /// The two steps of asking for a record that will soon be read.
  [[gnu::always_inline]] void prefetch_place(std::uint32_t slot) const {
    __builtin_prefetch(&places_[slot], 1);
  }
  [[gnu::always_inline]] void prefetch(std::uint32_t slot) const {
    prefetch_record(records_.all(), places_[slot]);
  }
  [[nodiscard]] ChangedEntries::Extent extent() const {
    return {places_.size(), {free_.data(), free_.size()}};
  }
  [[nodiscard]] std::size_t size() const { return places_.size() - free_.size(); }
  [[nodiscard]] std::size_t bytes() const {
    return records_.bytes() + spare_.bytes() + 4 * (places_.capacity() + free_.capacity());
  }

 private:
  [[gnu::noinline]] void compact() {
    for (std::size_t slot = 0; slot < places_.size(); ++slot) {
      if (const std::uint32_t place = places_[slot]; place != kNoIndex) {
        places_[slot] = static_cast<std::uint32_t>(spare_.size());
        spare_.add(records_.take(place));
      }
    }
    std::swap(records_, spare_);
    spare_.clear();
  }

  RecordList<T> records_;
  RecordList<T> spare_;
  FlatArray<std::uint32_t> places_;
  FlatArray<std::uint32_t> free_;
};

/// The item of an array that has one for each slot, or for each entry of a table.
template <class Item>
Item& beside(FlatArray<Item>& items, std::uint32_t slot) {
  while (items.size() <= slot) {
    items.emplace_back();
  }
  return items[slot];
}

}  // namespace millrace::detail
