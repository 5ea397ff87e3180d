// Fills one buffer with records, in place. Builders, outputs and exchanges are made of these.
#pragma once

#include <millrace/containers/batch.hpp>
#include <millrace/containers/held_views.hpp>
#include <millrace/containers/pool.hpp>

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

/// The arguments of a `give` as one value: the record or its view, or else a tuple of its fields.
template <class T, class... Args>
[[gnu::always_inline]] inline decltype(auto) as_record(Args&&... args) {
  if constexpr (sizeof...(Args) == 1 && (!HasFields<T> || (HasFields<std::decay_t<Args>> && ...))) {
    return (std::forward<Args>(args), ...);
  } else {
    return std::forward_as_tuple(args...);
  }
}

/// Asks for the cache line that a writer at `at` will need after the next.
inline void prefetch_ahead(const void* at, std::size_t further = 0) {
  const std::uintptr_t ahead = reinterpret_cast<std::uintptr_t>(at) + 2 * kCacheLineBytes + further;
  __builtin_prefetch(reinterpret_cast<const void*>(ahead), 1);
}

/// An array of flat or boxed records.
template <class T>
class Filler {
  static_assert(warn_of_views<T>());

 public:
  Filler() = default;
  Filler(const Filler&) = delete;
  Filler& operator=(const Filler&) = delete;
  ~Filler() { seal(); }

  /// Appends a record. When there is no room, `ship(Sealed)` first gets the full buffer, if any.
  template <class Ship, class... Args>
  [[gnu::always_inline]] void put(BufferSource& source, Ship&& ship, Args&&... args) {
    static_assert(std::is_constructible_v<T, Args...>,
                  "give a record of the stream's type, or one value for each of its fields");
    if (at_ == end_) [[unlikely]] {
      renew(source, ship);
    }
    if constexpr (sizeof...(Args) == 1 && std::is_arithmetic_v<T>) {
      ::new (at_) T(static_cast<T>(args)...);
    } else {
      ::new (at_) T(std::forward<Args>(args)...);
    }
    ++at_;
  }

  /// Appends `count` flat records, with one look at the room for as many as fit.
  template <class Ship, std::random_access_iterator Iterator>
  [[gnu::always_inline]] void put_many(BufferSource& source, Ship&& ship, Iterator next,
                                       std::size_t count) {
    while (count != 0) {
      if (at_ == end_) [[unlikely]] {
        renew(source, ship);
      }
      const std::size_t part = std::min(count, room().size());
      T* const to = at_;
      if constexpr (std::contiguous_iterator<Iterator> &&
                    std::same_as<std::iter_value_t<Iterator>, T>) {
        std::memcpy(static_cast<void*>(to), std::to_address(next), part * sizeof(T));
      } else {
        for (std::size_t i = 0; i < part; ++i) {
          ::new (to + i) T(next[static_cast<std::iter_difference_t<Iterator>>(i)]);
        }
      }
      at_ = to + part;
      next += static_cast<std::iter_difference_t<Iterator>>(part);
      count -= part;
    }
  }

  template <class Ship>
  [[gnu::noinline]] void renew(BufferSource& source, Ship& ship) {
    // Shipping runs other code, which may in turn give records to this filler.
    while (!empty()) {
      ship(seal());
    }
    open(source);
  }

  void open(BufferSource& source) {
    if (buffer_) {
      return;
    }
    buffer_ = source.acquire(sizeof(T));
    if constexpr (Boxed<T>) {
      buffer_.block()->destroy = [](std::byte* data, std::size_t bytes) noexcept {
        std::destroy_n(reinterpret_cast<T*>(data), bytes / sizeof(T));
      };
    }
    begin_ = at_ = reinterpret_cast<T*>(buffer_.data());
    end_ = at_ + buffer_.capacity() / sizeof(T);
  }

  Sealed seal() {
    const auto count = static_cast<std::size_t>(at_ - begin_);
    if (buffer_) {
      buffer_.resize(count * sizeof(T));
    }
    begin_ = at_ = end_ = nullptr;
    return {std::move(buffer_), count};
  }

  [[nodiscard]] bool empty() const { return at_ == begin_; }
  [[nodiscard]] bool is_open() const { return static_cast<bool>(buffer_); }
  /// For kernels that write many records at once: the free part, and how much of it they filled.
  [[nodiscard]] std::span<T> room() const { return {at_, end_}; }
  void filled(std::size_t count) { at_ += count; }
  void prefetch() const { prefetch_ahead(at_); }

 private:
  T* at_ = nullptr;
  T* end_ = nullptr;
  T* begin_ = nullptr;
  Buffer buffer_;
};

template <Columnar T>
class Filler<T> {
  static_assert(warn_of_views<T>());
  static constexpr std::size_t kColumns = Codec<T>::kColumns;
  static constexpr std::size_t kAlignment = std::max<std::size_t>(Codec<T>::kAlignment, 8);
  using Need = std::array<std::size_t, kColumns>;
  using Cursors = std::array<Cursor, kColumns>;

 public:
  template <class Ship, class... Args>
  [[gnu::always_inline]] void put(BufferSource& source, Ship&& ship, Args&&... args) {
    const auto& record = as_record<T>(args...);
    Need need{};
    Codec<T>::measure(record, need.data());
    if (!fits(need, columns_)) [[unlikely]] {
      renew(source, ship, Need(need));
    }
    Codec<T>::write(record, columns_.data());
  }

  /// Appends `records[first + i]` for each `i` of `chosen`.
  template <class Ship>
  void put_chosen(BufferSource& source, Ship& ship, const ListView<T> records, std::size_t first,
                  std::span<const std::uint32_t> chosen) {
    for (const std::uint32_t *next = chosen.data(), *end = next + chosen.size(); next != end;) {
      // A copy can stay in registers, as long as it is never moved as a whole.
      Cursors columns;
      for_indices<kColumns>([&](auto i) {
        columns[i].begin = columns_[i].begin;
        columns[i].at = columns_[i].at;
        columns[i].end = columns_[i].end;
      });
      Need need{};
      for (; next != end; ++next) {
        const View<T> record = records[first + *next];
        need = {};
        Codec<T>::measure(record, need.data());
        if (!fits(need, columns)) [[unlikely]] {
          break;
        }
        Codec<T>::write(record, columns.data());
      }
      for_indices<kColumns>([&](auto i) { columns_[i].at = columns[i].at; });
      if (next != end) {
        renew(source, ship, Need(need));
      }
    }
  }

  void prefetch() const { prefetch_ahead(columns_.back().at); }

  void open(BufferSource& source) {
    if (!buffer_) {
      buffer_ = open_columns(source, columns_, Need{}.data(), used_.data(), kAlignment);
    }
  }

  Sealed seal() {
    const auto count =
        static_cast<std::size_t>(columns_[0].at - columns_[0].begin) / Codec<T>::kStride;
    if (buffer_) {
      seal_columns(buffer_, columns_, used_.data(), kAlignment);
    }
    return {std::move(buffer_), count};
  }

  [[nodiscard]] bool empty() const { return columns_[0].at == columns_[0].begin; }
  [[nodiscard]] bool is_open() const { return static_cast<bool>(buffer_); }

 private:
  [[gnu::always_inline]] static bool fits(const Need& need, const Cursors& columns) {
    bool all = true;
    for_indices<kColumns>([&](auto i) {
      all &= need[i] <= static_cast<std::size_t>(columns[i].end - columns[i].at);
    });
    return all;
  }

  template <class Ship>
  [[gnu::noinline]] void renew(BufferSource& source, Ship& ship, const Need& need) {
    // Shipping runs other code, which may in turn give records to this filler.
    while (!empty()) {
      ship(seal());
    }
    buffer_ = open_columns(source, columns_, need.data(), used_.data(), kAlignment);
  }

  Cursors columns_{};
  std::array<std::uint32_t, kColumns> used_{};
  Buffer buffer_;
};

}  // namespace millrace::detail
