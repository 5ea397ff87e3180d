// Records that an operator keeps. They lie as they do in a batch, so keeping one allocates only
// when a column grows, and it is read back as a view.
#pragma once

#include <millrace/containers/batch.hpp>

namespace millrace::detail {

/// Stands for no record and no key. Both are numbered with 32 bits.
inline constexpr std::uint32_t kNoIndex = ~std::uint32_t{0};

/// Throws an `Error` that names `limit`, such as "2^30 keys".
[[noreturn]] void fail_state_too_large(std::string_view limit);

/// Makes room for `bytes` more in a column that lies in `memory`.
void grow_column(Vec<std::byte>& memory, Cursor& column, std::size_t bytes);

/// A list that only grows, until `clear` empties it and keeps its memory.
template <class T>
class Store {
 public:
  template <class V>
  void add(V&& record) {
    if (records_.size() == kNoIndex) [[unlikely]] {
      fail_state_too_large("2^32 - 1 records");
    }
    records_.emplace_back(std::forward<V>(record));
  }
  View<T> operator[](std::size_t index) const { return records_[index]; }
  [[nodiscard]] std::size_t size() const { return records_.size(); }
  void clear() { records_.clear(); }

  /// A record that is read here for the last time, in the cheapest form that can be stored again.
  decltype(auto) take(std::size_t index) {
    if constexpr (Boxed<T>) {
      return std::move(records_[index]);
    } else {
      return (*this)[index];
    }
  }

 private:
  Vec<T> records_;
};

template <Columnar T>
class Store<T> {
 public:
  Store() = default;
  Store(Store&&) noexcept = default;
  Store& operator=(Store&&) noexcept = default;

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
  View<T> take(std::size_t index) const { return (*this)[index]; }
  [[nodiscard]] std::size_t size() const { return size_; }
  void clear() {
    for (Cursor& cursor : cursors_) {
      cursor.at = cursor.begin;
    }
    size_ = 0;
  }

 private:
  static constexpr std::size_t kColumns = Codec<T>::kColumns;

  std::array<Vec<std::byte>, kColumns> memory_;
  std::array<Cursor, kColumns> cursors_{};
  std::array<Column, kColumns> columns_{};
  std::size_t size_ = 0;
};

/// Adds one record of a batch to `store`. An object is moved if no one else has the batch.
template <class T>
void keep(Store<T>& store, const Batch<T>& batch, std::size_t index) {
  if constexpr (Boxed<T>) {
    store.add(batch.take(index));
  } else {
    store.add(batch[index]);
  }
}

}  // namespace millrace::detail
