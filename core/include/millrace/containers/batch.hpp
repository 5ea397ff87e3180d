// Batches: runs of records in one buffer, in the one form that is built, sent and read.
//
// Flat and boxed records are an array. Columnar ones start with a table that has a `ColumnExtent`
// for each column.
#pragma once

#include <millrace/containers/buffer.hpp>
#include <millrace/containers/view.hpp>
#include <millrace/error.hpp>

namespace millrace {
namespace detail {

struct ColumnExtent {
  std::uint32_t offset;
  std::uint32_t bytes;
};

/// A batch without its type, on loan for one call. With no `block`, a keeper must copy the bytes.
struct RawBatch {
  const std::byte* data = nullptr;
  std::size_t bytes = 0;
  std::size_t count = 0;
  Block* block = nullptr;

  static RawBatch of(const Buffer& buffer, std::size_t count) {
    return {buffer.data(), buffer.size(), count, buffer.block()};
  }
  /// Another reference to its buffer, if it has one.
  [[nodiscard]] Buffer share() const {
    if (block != nullptr) {
      ++block->references;
    }
    return Buffer(block);
  }
  /// Whether no one else can read the records, so that they may be moved from.
  [[nodiscard]] bool exclusive() const {
    return block != nullptr && block->references == 1 && !block->shared;
  }
};

template <class T>
using Records = typename ListViewOf<T>::type;

template <class T>
Records<T> records_of(const RawBatch& batch, std::size_t first = 0) {
  if constexpr (Columnar<T>) {
    std::array<Column, Codec<T>::kColumns> columns{};
    if (batch.count != 0) {
      const auto* table = reinterpret_cast<const ColumnExtent*>(batch.data);
#pragma GCC unroll 16
      for (std::size_t i = 0; i < Codec<T>::kColumns; ++i) {
        columns[i] = batch.data + table[i].offset;
      }
    }
    return {columns.data(), first, batch.count - first};
  } else {
    return {reinterpret_cast<const T*>(batch.data) + first, batch.count - first};
  }
}

[[noreturn]] void fail_shared_record(std::string_view type);

/// A record of `batch` in the cheapest form that can be stored again: a view, or a moved object.
template <class T, class V>
decltype(auto) pass_on([[maybe_unused]] const RawBatch& batch, const V& record) {
  if constexpr (!Boxed<T>) {
    return (record);
  } else if (batch.exclusive()) {
    return T(std::move(const_cast<T&>(record)));
  } else if constexpr (can_copy<T>()) {
    return T(record);
  } else {
    fail_shared_record(type_name<T>());
  }
}

}  // namespace detail

/// Records that are read in place, as a range of `View<T>`. Copies share the buffer, and the last
/// one sends it home. A batch stays on its worker's thread.
template <Record T>
class Batch {
 public:
  Batch() = default;
  /// The batch that a builder of `T` left in `buffer`.
  Batch(Buffer buffer, std::size_t count)
      : buffer_(std::move(buffer)),
        records_(detail::records_of<T>(detail::RawBatch::of(buffer_, count))) {}

  /// The number of records.
  [[nodiscard]] std::size_t size() const { return buffer_ ? records_.size() : 0; }
  [[nodiscard]] bool empty() const { return size() == 0; }
  /// A view of one record. `index` is not checked.
  decltype(auto) operator[](std::size_t index) const { return records_[index]; }
  [[nodiscard]] auto begin() const { return records_.begin(); }
  [[nodiscard]] auto end() const { return buffer_ ? records_.end() : records_.begin(); }

  /// A record to keep. Objects are moved out if no one else has the batch, and copied otherwise.
  [[nodiscard]] T take(std::size_t index) const {
    if constexpr (detail::Boxed<T>) {
      return detail::pass_on<T>(detail::RawBatch::of(buffer_, size()), records_[index]);
    } else if constexpr (detail::Flat<T>) {
      return records_[index];
    } else {
      T copy{};
      millrace::assign(copy, records_[index]);
      return copy;
    }
  }

  /// The bytes that hold the records.
  [[nodiscard]] const Buffer& buffer() const& { return buffer_; }
  [[nodiscard]] Buffer buffer() && { return std::move(buffer_); }

 private:
  Buffer buffer_;
  detail::Records<T> records_;
};

}  // namespace millrace
