// How each kind of value lies in columns, and the views that read it there.
//
// A flat value has one column. A string, vector or optional has a column of 32-bit end offsets,
// preceded by a zero as in Apache Arrow, and then its items' columns. A variant has a column of
// (alternative, index) and then each alternative's columns. A struct has its fields' columns.
#pragma once

#include <millrace/containers/shape.hpp>
#include <millrace/simd/bytes.hpp>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>

namespace millrace {
namespace detail {

/// The unfilled part of one column.
struct Cursor {
  std::byte* begin = nullptr;
  std::byte* at = nullptr;
  std::byte* end = nullptr;
};

using Column = const std::byte*;

/// Each codec has `kColumns`, `kAlignment`, `kStride` (bytes per value in its first column),
/// `View`, and `measure`, `write` and `read`. The first two accept the value, its view, or a like
/// shape.
template <class T>
struct Codec;

template <class T>
struct ViewOf {
  using type = const T&;
};
template <class T>
  requires(!Boxed<T>)
struct ViewOf<T> {
  using type = typename Codec<T>::View;
};

template <class Range>
class IndexIterator {
 public:
  using difference_type = std::ptrdiff_t;
  using value_type = decltype(std::declval<const Range&>()[0]);
  using reference = value_type;
  using pointer = void;
  using iterator_category = std::input_iterator_tag;
  using iterator_concept = std::forward_iterator_tag;

  IndexIterator() = default;
  IndexIterator(const Range& range, std::size_t index) : range_(range), index_(index) {}
  value_type operator*() const { return range_[index_]; }
  IndexIterator& operator++() {
    ++index_;
    return *this;
  }
  IndexIterator operator++(int) { return {range_, index_++}; }
  bool operator==(const IndexIterator& other) const { return index_ == other.index_; }

 private:
  Range range_;  // A copy, so that a loop keeps the column pointers in registers.
  std::size_t index_ = 0;
};

/// The list of `item(i)` for each `i` below `count`, to be given where a vector is wanted.
template <class Item>
struct Listed {
  [[nodiscard]] std::size_t size() const { return count; }
  decltype(auto) operator[](std::size_t index) const { return (*item)(index); }
  [[nodiscard]] auto begin() const { return IndexIterator<Listed>(*this, 0); }
  [[nodiscard]] auto end() const { return IndexIterator<Listed>(*this, count); }

  std::size_t count = 0;
  std::optional<Item> item;  // An iterator must be default-constructible.
};
template <class Item>
Listed<Item> listed(std::size_t count, Item item) {
  return {count, std::move(item)};
}

}  // namespace detail

/// How a record of type `T` is read in place. It is valid while its batch is.
///
/// | `T` | `View<T>` |
/// |---|---|
/// | trivially copyable | `T` |
/// | `std::string` | `std::string_view` |
/// | `std::vector<U>` | `std::span<const U>` if `U` is trivially copyable, else `ListView<U>` |
/// | pair, tuple, optional, variant | the same, of views |
/// | plain struct | `StructView<T>` |
/// | anything else | `const T&` |
template <class T>
using View = typename detail::ViewOf<T>::type;

/// A run of values that lie in columns.
template <detail::Columnar T>
class ListView {
 public:
  using record_type = T;

  ListView() = default;
  /// @private For the runtime.
  ListView(const detail::Column* columns, std::size_t first, std::size_t size)
      : first_(first), size_(size) {
#pragma GCC unroll 16
    for (std::size_t i = 0; i < detail::Codec<T>::kColumns; ++i) {
      columns_[i] = columns[i];
    }
  }

  /// The number of values.
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  /// A view of one value. `index` is not checked.
  View<T> operator[](std::size_t index) const {
    return detail::Codec<T>::read(columns_.data(), first_ + index);
  }
  /// @private For the runtime: where a value's part of the first column lies.
  [[nodiscard]] const void* place_of(std::size_t index) const {
    return columns_[0] + (first_ + index) * detail::Codec<T>::kStride;
  }
  [[nodiscard]] auto begin() const { return detail::IndexIterator<ListView>(*this, 0); }
  [[nodiscard]] auto end() const { return detail::IndexIterator<ListView>(*this, size_); }

 private:
  std::array<detail::Column, detail::Codec<T>::kColumns> columns_{};
  std::size_t first_ = 0;
  std::size_t size_ = 0;
};

/// A struct that lies in columns. Read it with `auto [a, b] = view` or `get<&T::a>(view)`.
template <class T>
struct StructView {
  using record_type = T;

  /// A view of field number `I`.
  template <std::size_t I>
  [[nodiscard]] auto get() const {
    return std::get<I>(field_views);
  }

  /// @private For the runtime.
  typename detail::Codec<T>::FieldViews field_views;
};

namespace detail {

template <Flat T>
struct Codec<T> {
  static constexpr std::size_t kColumns = 1;
  static constexpr std::size_t kAlignment = alignof(T);
  static constexpr std::size_t kStride = sizeof(T);
  using View = T;

  static void measure(const auto& /*value*/, std::size_t* need) { need[0] += sizeof(T); }
  static void write(const auto& value, Cursor* columns) {
    ::new (std::exchange(columns->at, columns->at + sizeof(T))) T(static_cast<T>(value));
  }
  static T read(const Column* columns, std::size_t index) {
    return reinterpret_cast<const T*>(columns[0])[index];
  }
};

template <class Item>
struct OffsetsCodec {
  static constexpr std::size_t kColumns = 1 + Codec<Item>::kColumns;
  static constexpr std::size_t kAlignment = Codec<Item>::kAlignment;
  static constexpr std::size_t kStride = sizeof(std::uint32_t);

  static void write_offset(std::size_t items, Cursor* columns) {
    auto* slot = reinterpret_cast<std::uint32_t*>(columns->at);
    columns->at += kStride;
    slot[0] = slot[-1] + static_cast<std::uint32_t>(items);
  }
  /// The first item and the number of items.
  static std::pair<std::size_t, std::size_t> read_offset(const Column* columns, std::size_t index) {
    const auto* slot = reinterpret_cast<const std::uint32_t*>(columns[0]) + index;
    return {slot[-1], slot[0] - slot[-1]};
  }
};

template <>
struct Codec<std::string> : OffsetsCodec<char> {
  using View = std::string_view;

  static void measure(std::string_view text, std::size_t* need) {
    need[0] += kStride;
    need[1] += text.size();
  }
  static void write(std::string_view text, Cursor* columns) {
    std::byte* to = std::exchange(columns[1].at, columns[1].at + text.size());
    // Not from the offset before, which would be a load that waits for the last record's store.
    const auto end = static_cast<std::uint32_t>(columns[1].at - columns[1].begin);
    ::new (std::exchange(columns[0].at, columns[0].at + kStride)) std::uint32_t(end);
    copy_text(to, text);
  }
  static View read(const Column* columns, std::size_t index) {
    const auto [first, size] = read_offset(columns, index);
    return {reinterpret_cast<const char*>(columns[1]) + first, size};
  }
};

template <class Item>
struct ListViewOf {
  using type = std::span<const Item>;
};
template <Columnar Item>
struct ListViewOf<Item> {
  using type = ListView<Item>;
};

template <Columnar T>
  requires kIs<T, std::vector>
struct Codec<T> : OffsetsCodec<typename T::value_type> {
  using Item = typename T::value_type;
  using View = typename ListViewOf<Item>::type;

  static void measure(const auto& list, std::size_t* need) {
    need[0] += Codec::kStride;
    if constexpr (Flat<Item>) {
      need[1] += list.size() * sizeof(Item);
    } else {
      for (const auto& item : list) {
        Codec<Item>::measure(item, need + 1);
      }
    }
  }
  static void write(const auto& list, Cursor* columns) {
    Codec::write_offset(list.size(), columns);
    if constexpr (Flat<Item> && std::convertible_to<decltype(list), std::span<const Item>>) {
      const auto bytes = std::as_bytes(std::span<const Item>(list));
      columns[1].at = std::copy(bytes.begin(), bytes.end(), columns[1].at);
    } else {
      for (const auto& item : list) {
        Codec<Item>::write(item, columns + 1);
      }
    }
  }
  static View read(const Column* columns, std::size_t index) {
    const auto [first, size] = Codec::read_offset(columns, index);
    if constexpr (Flat<Item>) {
      return {reinterpret_cast<const Item*>(columns[1]) + first, size};
    } else {
      return {columns + 1, first, size};
    }
  }
};

template <Columnar T>
  requires kIs<T, std::optional>
struct Codec<T> : OffsetsCodec<typename T::value_type> {
  using Item = Codec<typename T::value_type>;
  using View = std::optional<typename Item::View>;

  template <class V>
  static void if_present(const V& value, auto&& use) {
    if constexpr (kIs<V, std::optional>) {
      if (value) {
        use(*value);
      }
    } else if constexpr (!std::same_as<V, std::nullopt_t>) {
      use(value);
    }
  }
  static void measure(const auto& value, std::size_t* need) {
    need[0] += Codec::kStride;
    if_present(value, [&](const auto& item) { Item::measure(item, need + 1); });
  }
  static void write(const auto& value, Cursor* columns) {
    std::size_t items = 0;
    if_present(value, [&](const auto& item) {
      Item::write(item, columns + 1);
      items = 1;
    });
    Codec::write_offset(items, columns);
  }
  static View read(const Column* columns, std::size_t index) {
    const auto [first, size] = Codec::read_offset(columns, index);
    return size == 0 ? View() : View(Item::read(columns + 1, first));
  }
};

/// The columns of several parts, one after the other.
template <class Parts>
struct SideBySide;
template <class... Part>
struct SideBySide<Types<Part...>> {
  static constexpr std::size_t kParts = sizeof...(Part);
  static constexpr std::size_t kAlignment = std::max({Codec<Part>::kAlignment...});
  static constexpr std::array<std::size_t, kParts + 1> kFirstColumn = [] {
    std::array<std::size_t, kParts + 1> first{0, Codec<Part>::kColumns...};
    for (std::size_t i = 1; i <= kParts; ++i) {
      first[i] += first[i - 1];
    }
    return first;
  }();
  template <std::size_t I>
  using PartCodec = Codec<std::tuple_element_t<I, std::tuple<Part...>>>;
  template <template <class...> class Outer>
  using Views = Outer<typename Codec<Part>::View...>;
};

template <class... Alternative>
  requires Columnar<std::variant<Alternative...>>
struct Codec<std::variant<Alternative...>> : SideBySide<Types<Alternative...>> {
  using Base = SideBySide<Types<Alternative...>>;
  using View = typename Base::template Views<std::variant>;
  using Slot = std::array<std::uint32_t, 2>;
  static constexpr std::size_t kColumns = 1 + Base::kFirstColumn.back();
  static constexpr std::size_t kStride = sizeof(Slot);

  template <class V>
  static void with_alternative(const V& value, auto&& use) {
    if constexpr (kIs<V, std::variant>) {
      for_indices<Base::kParts>([&](auto i) {
        if (value.index() == i) {
          use(i, typename Base::template PartCodec<i>{}, *std::get_if<i>(&value));
        }
      });
    } else {
      with_alternative(std::variant<Alternative...>(value), use);
    }
  }
  static void measure(const auto& value, std::size_t* need) {
    need[0] += kStride;
    with_alternative(value, [&](std::size_t i, auto codec, const auto& item) {
      codec.measure(item, need + 1 + Base::kFirstColumn[i]);
    });
  }
  static void write(const auto& value, Cursor* columns) {
    with_alternative(value, [&](std::size_t i, auto codec, const auto& item) {
      Cursor* own = columns + 1 + Base::kFirstColumn[i];
      const auto index = static_cast<std::size_t>(own->at - own->begin) / codec.kStride;
      Codec<Slot>::write(Slot{static_cast<std::uint32_t>(i), static_cast<std::uint32_t>(index)},
                         columns);
      codec.write(item, own);
    });
  }
  template <std::size_t I = 0>
  static View read(const Column* columns, std::size_t index) {
    const Slot slot = Codec<Slot>::read(columns, index);
    if constexpr (I + 1 < Base::kParts) {
      if (slot[0] != I) {
        return read<I + 1>(columns, index);
      }
    }
    return View(std::in_place_index<I>,
                Base::template PartCodec<I>::read(columns + 1 + Base::kFirstColumn[I], slot[1]));
  }
};

template <Columnar T>
  requires HasFields<T>
struct Codec<T> : SideBySide<Parts<T>> {
  using Base = SideBySide<Parts<T>>;
  using FieldViews = typename Base::template Views<std::tuple>;
  static constexpr std::size_t kColumns = Base::kFirstColumn.back();
  static constexpr std::size_t kStride = Base::template PartCodec<0>::kStride;

  static auto view_type() {
    if constexpr (kIs<T, std::pair>) {
      return std::type_identity<typename Base::template Views<std::pair>>{};
    } else {
      return std::conditional_t<kIs<T, std::tuple>, std::type_identity<FieldViews>,
                                std::type_identity<StructView<T>>>{};
    }
  }
  using View = typename decltype(view_type())::type;

  template <class V>
  [[gnu::always_inline]] static void measure(const V& value, std::size_t* need) {
    static_assert(kFieldCount<const V> == Base::kParts, "give one value for each field");
    for_indices<Base::kParts>([&](auto i) {
      Base::template PartCodec<i>::measure(std::get<i>(fields_of(value)),
                                           need + Base::kFirstColumn[i]);
    });
  }
  [[gnu::always_inline]] static void write(const auto& value, Cursor* columns) {
    for_indices<Base::kParts>([&](auto i) {
      Base::template PartCodec<i>::write(std::get<i>(fields_of(value)),
                                         columns + Base::kFirstColumn[i]);
    });
  }
  static View read(const Column* columns, std::size_t index) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
      if constexpr (StdTuple<T>) {
        return View(Base::template PartCodec<I>::read(columns + Base::kFirstColumn[I], index)...);
      } else {
        return View{FieldViews(
            Base::template PartCodec<I>::read(columns + Base::kFirstColumn[I], index)...)};
      }
    }(std::make_index_sequence<Base::kParts>{});
  }
};

}  // namespace detail
}  // namespace millrace

/// @cond
template <class T>
struct std::tuple_size<millrace::StructView<T>>
    : std::tuple_size<typename millrace::detail::Codec<T>::FieldViews> {};
template <std::size_t I, class T>
struct std::tuple_element<I, millrace::StructView<T>>
    : std::tuple_element<I, typename millrace::detail::Codec<T>::FieldViews> {};
/// @endcond
