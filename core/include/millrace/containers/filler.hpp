// Fills one buffer with records, in place. Builders, outputs and exchanges are made of these.
//
// Only appending a record knows its type. Opening and sealing go by a `RecordLayout`, and are
// compiled once.
#pragma once

#include <millrace/containers/batch.hpp>
#include <millrace/containers/held_views.hpp>
#include <millrace/containers/pool.hpp>
#include <millrace/support/function_ref.hpp>

#include <memory>

namespace millrace::detail {

/// A finished batch without its type.
struct Sealed {
  Buffer buffer;
  std::size_t count = 0;

  [[nodiscard]] RawBatch raw() const { return RawBatch::of(buffer, count); }
};

/// A batch that is on loan, in a form that can be kept: its buffer shared, or else its bytes
/// copied.
inline Sealed keep(const RawBatch& batch, Pool& pool) {
  return {batch.block != nullptr ? batch.share() : pool.copy({batch.data, batch.bytes}),
          batch.count};
}

/// Takes a buffer with room for `need`, and shares the rest out by what each column used last time.
Buffer open_columns(BufferSource& source, std::span<Cursor> columns, const std::size_t* need,
                    const std::uint32_t* used, std::size_t alignment);
/// Writes the column table, and notes each column's size in `used`.
void seal_columns(Buffer& buffer, std::span<Cursor> columns, std::uint32_t* used,
                  std::size_t alignment);

/// What code that is compiled once must know of a type of record.
struct RecordLayout {
  std::uint32_t stride;   // A record's bytes in its array, or in its first column.
  std::uint32_t columns;  // Zero for an array.
  std::uint32_t alignment;
  void (*destroy)(std::byte*, std::size_t) noexcept;  // For an array of objects.

  [[nodiscard]] bool flat() const { return columns == 0 && destroy == nullptr; }
};

template <class T>
inline constexpr RecordLayout kLayout{sizeof(T), 0, alignof(T), nullptr};
template <Columnar T>
inline constexpr RecordLayout kLayout<T>{Codec<T>::kStride, Codec<T>::kColumns,
                                         std::max<std::uint32_t>(Codec<T>::kAlignment, 8), nullptr};
template <Boxed T>
inline constexpr RecordLayout kLayout<T>{
    sizeof(T), 0, alignof(T), [](std::byte* data, std::size_t bytes) noexcept {
      std::destroy_n(reinterpret_cast<T*>(data), bytes / sizeof(T));
    }};

/// The arguments of a `give` as one value: the record or its view, or else a tuple of its fields.
template <class T, class... Args>
[[gnu::always_inline]] inline decltype(auto) as_record(Args&&... args) {
  if constexpr (sizeof...(Args) == 1 && (!HasFields<T> || (HasFields<std::decay_t<Args>> && ...))) {
    return (static_cast<Args&&>(args), ...);
  } else {
    return std::forward_as_tuple(args...);
  }
}

/// Asks for the cache line that a writer at `at` will need after the next.
[[gnu::always_inline]] inline void prefetch_ahead(const void* at, std::size_t further = 0) {
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(at) + 2 * kCacheLineBytes + further;
  __builtin_prefetch(reinterpret_cast<const void*>(ahead), 1);
}

template <std::size_t Columns>
[[gnu::always_inline]] inline bool fits(const std::size_t* need, const Cursor* columns) {
  bool all = true;
#pragma GCC unroll 16
  for (std::size_t i = 0; i < Columns; ++i) {
    all &= need[i] <= static_cast<std::size_t>(columns[i].end - columns[i].at);
  }
  return all;
}

/// Appends a record at a filler's `cursors`. If there is no room, it first calls `renew(need)`,
/// where `need` has the bytes for each column, or is null for an array.
template <class T, class Renew, class... Args>
[[gnu::always_inline]] inline void append(Cursor* cursors, const Renew& renew, Args&&... args) {
  if constexpr (Columnar<T>) {
    const auto& record = as_record<T>(args...);
    std::array<std::size_t, Codec<T>::kColumns> need{};
    Codec<T>::measure(record, need.data());
    if (!fits<Codec<T>::kColumns>(need.data(), cursors)) [[unlikely]] {
      const auto copy = need;  // Only this one needs an address.
      renew(copy.data());
    }
    Codec<T>::write(record, cursors);
  } else {
    static_assert(std::is_constructible_v<T, Args...>,
                  "give a record of the stream's type, or one value for each of its fields");
    if (cursors->at == cursors->end) [[unlikely]] {
      renew(nullptr);
    }
    if constexpr (sizeof...(Args) == 1 && std::is_arithmetic_v<T>) {
      ::new (cursors->at) T(static_cast<T>(args)...);
    } else {
      ::new (cursors->at) T(static_cast<Args&&>(args)...);
    }
    cursors->at += sizeof(T);
  }
}

class FillerCore {
 public:
  /// A layout with columns needs a cursor and a size for each, which start as zeros.
  explicit FillerCore(const RecordLayout& layout, Cursor* columns = nullptr,
                      std::uint32_t* used = nullptr) noexcept
      : layout_(&layout), columns_(columns), used_(used) {}
  /// Only before it is first opened.
  FillerCore(FillerCore&&) noexcept = default;
  ~FillerCore();

  /// Takes up a buffer, unless it has one.
  void open(BufferSource& source);
  /// Gives `ship` the records that it has, and takes a buffer with room for `need`.
  void renew(BufferSource& source, FunctionRef<void(Sealed)> ship, const std::size_t* need);
  Sealed seal();
  /// For flat records: goes on in `buffer`, with a copy of those that it has.
  void move_into(Buffer buffer);

  [[nodiscard]] bool flat() const { return layout_->flat(); }
  [[nodiscard]] std::size_t stride() const { return layout_->stride; }
  [[nodiscard]] bool empty() const {
    const Cursor& first = columns_ != nullptr ? *columns_ : array;
    return first.at == first.begin;
  }
  [[nodiscard]] bool is_open() const { return static_cast<bool>(buffer_); }
  template <class T>
  [[nodiscard]] Cursor* cursors() {
    return Columnar<T> ? columns_ : &array;
  }

  /// For kernels that write many flat records at once: the free part, and how much they filled.
  template <class T>
  [[nodiscard]] std::span<T> room() const {
    return {reinterpret_cast<T*>(array.at), reinterpret_cast<T*>(array.end)};
  }
  template <class T>
  void filled(std::size_t count) {
    array.at += count * sizeof(T);
  }

  Cursor array;  // Unused if there are columns.

 private:
  void open_columnar(BufferSource& source);
  void replace_buffer(BufferSource& source, FunctionRef<void(Sealed)> ship,
                      const std::size_t* need);
  void span_buffer(std::size_t used);

  const RecordLayout* layout_;
  Cursor* columns_;
  std::uint32_t* used_;
  Buffer buffer_;
};

template <std::size_t Columns>
class ColumnFiller : public FillerCore {
 public:
  explicit ColumnFiller(const RecordLayout& layout) : FillerCore(layout, cursors_, used_) {}
  ColumnFiller(ColumnFiller&&) = delete;
  Cursor* own_cursors() { return cursors_; }

 private:
  Cursor cursors_[Columns]{};
  std::uint32_t used_[Columns]{};
};

template <>
class ColumnFiller<0> : public FillerCore {
 public:
  explicit ColumnFiller(const RecordLayout& layout) : FillerCore(layout) {}
  ColumnFiller(ColumnFiller&&) = delete;
  Cursor* own_cursors() { return &array; }
};

template <class T>
class Filler : public ColumnFiller<kLayout<T>.columns> {
  static_assert(warn_of_views<T>());

 public:
  Filler() : ColumnFiller<kLayout<T>.columns>(kLayout<T>) {}

  /// Appends a record. When there is no room, `ship(Sealed)` first gets the full buffer, if any.
  template <class Ship, class... Args>
  [[gnu::always_inline]] void put(BufferSource& source, const Ship& ship, Args&&... args) {
    const auto renew = [&](const std::size_t* need) __attribute__((always_inline)) {
      const Ship copy = ship;  // Only this one needs an address.
      FillerCore::renew(source, copy, need);
    };
    detail::append<T>(this->own_cursors(), renew, static_cast<Args&&>(args)...);
  }
};

}  // namespace millrace::detail
