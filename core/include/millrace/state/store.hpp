// Records that an operator keeps. They lie as they do in a batch, so keeping one allocates only
// when a column grows, and it is read back as a view.
#pragma once

#include <millrace/containers/batch.hpp>
#include <millrace/state/changed_entries.hpp>
#include <millrace/support/flat_array.hpp>

namespace millrace {
namespace detail {

/// Stands for no record and no key. Both are numbered with 32 bits.
inline constexpr std::uint32_t kNoIndex = ~std::uint32_t{0};

/// Throws an `Error` that names `limit`, such as "2^30 keys".
[[noreturn]] void fail_state_too_large(std::string_view limit);

/// Makes room for `bytes` more in a column that lies in `memory`.
void grow_column(FlatArray<std::byte>& memory, Cursor& column, std::size_t bytes);

template <class T>
class RecordList {
 public:
  template <class V>
  void add(V&& record) {
    if (records_.size() == kNoIndex) [[unlikely]] {
      fail_state_too_large("2^32 - 1 records");
    }
    records_.emplace_back(std::forward<V>(record));
  }
  void add_all(const Batch<T>& batch) {
    if constexpr (Flat<T>) {
      if (records_.size() + batch.size() > kNoIndex) [[unlikely]] {
        fail_state_too_large("2^32 - 1 records");
      }
      std::memcpy(static_cast<void*>(records_.extend(batch.size())), batch.buffer().data(),
                  batch.size() * sizeof(T));
    } else {
      for (std::size_t i = 0; i < batch.size(); ++i) {
        add(batch.take(i));
      }
    }
  }
  View<T> operator[](std::size_t index) const { return records_[index]; }
  [[nodiscard]] Records<T> all() const { return {records_.data(), records_.size()}; }
  [[nodiscard]] std::size_t size() const { return records_.size(); }
  [[nodiscard]] std::size_t bytes() const { return records_.capacity() * sizeof(T); }
  [[nodiscard]] std::size_t used_bytes() const { return records_.size() * sizeof(T); }
  void clear() {
    records_.clear();
    saved = {};
  }

  decltype(auto) take(std::size_t index) {
    if constexpr (Boxed<T>) {
      return std::move(records_[index]);
    } else {
      return (*this)[index];
    }
  }

  SavedStart saved;

 private:
  Array<T> records_;
};

template <Columnar T>
class RecordList<T> {
 public:
  RecordList() = default;
  RecordList(RecordList&& other) noexcept { *this = std::move(other); }
  RecordList& operator=(RecordList&& other) noexcept {
    memory_.swap(other.memory_);
    cursors_.swap(other.cursors_);
    columns_.swap(other.columns_);
    std::swap(size_, other.size_);
    std::swap(saved, other.saved);
    return *this;
  }

  void add(const auto& record) {
    std::array<std::size_t, kColumns> need{};
    Codec<T>::measure(record, need.data());
    for (std::size_t i = 0; i < kColumns; ++i) {
      if (need[i] >= static_cast<std::size_t>(cursors_[i].end - cursors_[i].at)) [[unlikely]] {
        grow_column(memory_[i], cursors_[i], need[i]);
        columns_[i] = cursors_[i].begin;
      }
    }
    Codec<T>::write(record, cursors_.data());
    ++size_;
  }
  View<T> operator[](std::size_t index) const { return Codec<T>::read(columns_.data(), index); }
  void add_all(const Batch<T>& batch) {
    for (const auto& record : batch) {
      add(record);
    }
  }
  [[nodiscard]] Records<T> all() const { return {columns_.data(), 0, size_}; }
  View<T> take(std::size_t index) const { return (*this)[index]; }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t bytes() const {
    std::size_t sum = 0;
    for (const FlatArray<std::byte>& column : memory_) {
      sum += column.capacity();
    }
    return sum;
  }
  [[nodiscard]] std::size_t used_bytes() const {
    std::size_t sum = 0;
    for (const Cursor& cursor : cursors_) {
      sum += static_cast<std::size_t>(cursor.at - cursor.begin);
    }
    return sum;
  }
  void clear() {
    for (Cursor& cursor : cursors_) {
      cursor.at = cursor.begin;
    }
    size_ = 0;
    saved = {};
  }

  SavedStart saved;

 private:
  static constexpr std::size_t kColumns = Codec<T>::kColumns;

  std::array<FlatArray<std::byte>, kColumns> memory_;
  std::array<Cursor, kColumns> cursors_{};
  std::array<Column, kColumns> columns_{};
  std::size_t size_ = 0;
};

/// Asks for the start of a record that will soon be read.
template <class T>
[[gnu::always_inline]] inline void prefetch_record(const std::span<const T>& records,
                                                   std::size_t index) {
  __builtin_prefetch(records.data() + index);
}
template <class T>
[[gnu::always_inline]] inline void prefetch_record(const ListView<T>& records, std::size_t index) {
  __builtin_prefetch(records.place_of(index));
}

}  // namespace detail

namespace kit {

/// A list of up to 2^32 - 1 records that only grows, until `clear` empties it and keeps its memory.
template <Record T>
class Store {
 public:
  /// Appends a record, or a copy of what a view shows. It must not be one of this store's.
  template <class V>
  void add(V&& record) {
    list_.add(std::forward<V>(record));
  }
  /// Appends one record of a batch. An object is moved if no one else has the batch.
  void add(const Batch<T>& batch, std::size_t index) {
    if constexpr (detail::Boxed<T>) {
      list_.add(batch.take(index));
    } else {
      list_.add(batch[index]);
    }
  }

  /// A view of one record, valid until the next `add`. `index` is not checked.
  View<T> operator[](std::size_t index) const { return list_[index]; }
  /// A record that is read here for the last time, in the cheapest form that can be stored again.
  decltype(auto) take(std::size_t index) { return list_.take(index); }

  /// The number of records.
  [[nodiscard]] std::size_t size() const { return list_.size(); }
  /// Its memory, without what records that are stored as objects own.
  [[nodiscard]] std::size_t bytes() const { return list_.bytes(); }
  void clear() { list_.clear(); }
  /// @private For the runtime.
  detail::RecordList<T>& list() { return list_; }

 private:
  detail::RecordList<T> list_;
};

}  // namespace kit
}  // namespace millrace
