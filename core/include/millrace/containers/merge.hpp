// Copying runs of records from several batches into one: how small batches become a large one, and
// how a worker takes its part of a buffer that was lent to many.
#pragma once

#include <millrace/containers/filler.hpp>

namespace millrace::detail {

struct Slice {
  RawBatch batch;
  std::size_t first;
  std::size_t count;
};

/// The records of all slices, in order, in a buffer that fits them. Objects are moved, so nobody
/// else may read those records.
using Merge = Sealed (*)(std::span<const Slice> slices, Pool& pool);

Sealed merge_flat(std::span<const Slice> slices, Pool& pool, std::size_t record_bytes);
/// `open_columns` for just `need`.
Buffer open_fitting_columns(Pool& pool, std::span<Cursor> columns, const std::size_t* need,
                            const std::uint32_t* used, std::size_t alignment);

template <std::size_t Bytes>
Sealed merge_of_size(std::span<const Slice> slices, Pool& pool) {
  return merge_flat(slices, pool, Bytes);
}

template <class T>
Sealed merge_objects(std::span<const Slice> slices, Pool& pool) {
  Filler<T> filler;
  const auto overflow = [](const Sealed&) { ensure(false, "merged objects fit one buffer"); };
  for (const Slice& slice : slices) {
    for (const T& record : records_of<T>(slice.batch).subspan(slice.first, slice.count)) {
      filler.put(pool, overflow, std::move(const_cast<T&>(record)));
    }
  }
  return filler.seal();
}

template <class T>
Sealed merge_columns(std::span<const Slice> slices, Pool& pool) {
  constexpr std::size_t kColumns = Codec<T>::kColumns;
  constexpr std::size_t kAlignment = std::max<std::size_t>(Codec<T>::kAlignment, 8);
  std::array<std::size_t, kColumns> need{};
  std::array<std::uint32_t, kColumns> used{};
  std::array<Cursor, kColumns> columns;
  Sealed merged;
  for (const Slice& slice : slices) {
    const Records<T> records = records_of<T>(slice.batch);
    for (std::size_t i = slice.first; i != slice.first + slice.count; ++i) {
      Codec<T>::measure(records[i], need.data());
    }
    merged.count += slice.count;
  }
  merged.buffer = open_fitting_columns(pool, columns, need.data(), used.data(), kAlignment);
  for (const Slice& slice : slices) {
    const Records<T> records = records_of<T>(slice.batch);
    for (std::size_t i = slice.first; i != slice.first + slice.count; ++i) {
      Codec<T>::write(records[i], columns.data());
    }
  }
  seal_columns(merged.buffer, columns, used.data(), kAlignment);
  return merged;
}

template <class T>
constexpr Merge merge_for() {
  if constexpr (Flat<T>) {
    return merge_of_size<sizeof(T)>;
  } else if constexpr (Boxed<T>) {
    return merge_objects<T>;
  } else {
    return merge_columns<T>;
  }
}

/// The bytes of the pool's buffer, or of its small one, that a copy of `buffer` would take.
inline std::size_t fitting_bytes(const Buffer& buffer) {
  const std::size_t size = buffer.size();
  return buffer.holds_objects() ? std::max(size, kBufferBytes)
         : size <= kSmallBytes  ? size
                                : std::max(size, kPooledBytes[pooled_size_for(size)]);
}

/// Moves a batch that is about to wait out of a buffer that is far too large for it.
inline void shrink(Sealed& batch, Pool& pool) {
  const std::size_t bytes = fitting_bytes(batch.buffer);
  if (bytes < kBufferBytes && batch.buffer.capacity() > std::max(bytes, kSmallBytes)) {
    batch.buffer = pool.copy(batch.buffer.bytes());
  }
}

}  // namespace millrace::detail
