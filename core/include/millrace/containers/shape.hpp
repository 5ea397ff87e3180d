// What a type is made of, and so how a batch stores it.
#pragma once

#include <boost/preprocessor/repetition/enum_params.hpp>
#include <boost/preprocessor/repetition/repeat_from_to.hpp>

#include <array>
#include <concepts>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

namespace millrace {
namespace detail {

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Args>
inline constexpr bool kIs<Template<Args...>, Template> = true;

template <class T>
inline constexpr bool kIsArray = false;
template <class T, std::size_t N>
inline constexpr bool kIsArray<std::array<T, N>> = true;

template <class T>
inline constexpr bool kIsSpan = false;
template <class T, std::size_t N>
inline constexpr bool kIsSpan<std::span<T, N>> = true;

template <class... T>
struct Types {};

// Fields are counted by what can initialise them. That miscounts a base class or a C array, so
// those are looked for.
template <std::size_t>
struct AnyField {
  // Never called. Clang asks for a body when a std::optional of a local type is a field.
  template <class U>
  operator U() const&& {
    __builtin_unreachable();
  }
};
template <class T>
struct AnyBase {
  template <class U>
    requires(std::is_base_of_v<U, T> && !std::same_as<U, T>)
  operator U() const&&;
};

inline constexpr std::size_t kMaxFields = 64;

/// Zero unless all fields are plain.
template <class T, std::size_t... I>
constexpr std::size_t count_plain_fields() {
  if constexpr (sizeof...(I) > kMaxFields) {
    return 0;
  } else if constexpr (requires { T{AnyField<I>{}..., AnyField<0>{}}; }) {
    return count_plain_fields<T, I..., sizeof...(I)>();
  } else {
    // Parentheses, unlike braces, do not spread their arguments over an array's elements.
    return std::is_constructible_v<T, AnyField<I>...> ? sizeof...(I) : 0;
  }
}

/// A struct whose fields can be listed: public, with no base class and no C array.
template <class T>
concept PlainStruct = std::is_class_v<T> && std::is_aggregate_v<T> && !kIsArray<T> &&
                      !requires { T{AnyBase<T>{}}; } && count_plain_fields<T>() != 0;

// Boost.PFR's own count starts from the struct's size in bits, which for a struct of a megabyte
// takes the compiler minutes, and it cannot be told the count. So the bindings are made here.
template <std::size_t Count>
struct Bindings;
#define MILLRACE_DECLARED(z, number, unused) BOOST_PP_COMMA_IF(number) decltype(f##number)
#define MILLRACE_BINDINGS(z, count, unused)                                        \
  template <>                                                                      \
  struct Bindings<count> {                                                         \
    template <class T>                                                             \
    [[gnu::always_inline]] static constexpr auto tie(T& value) {                   \
      auto& [BOOST_PP_ENUM_PARAMS_Z(z, count, f)] = value;                         \
      return std::tie(BOOST_PP_ENUM_PARAMS_Z(z, count, f));                        \
    }                                                                              \
    /* The fields' types, or void for bit-fields and packed ones. */               \
    template <class T>                                                             \
    static auto declared(T& value) {                                               \
      [[maybe_unused]] auto& [BOOST_PP_ENUM_PARAMS_Z(z, count, f)] = value;        \
      if constexpr (requires { std::tie(BOOST_PP_ENUM_PARAMS_Z(z, count, f)); }) { \
        return Types<BOOST_PP_REPEAT_##z(count, MILLRACE_DECLARED, ~)>{};          \
      } else {                                                                     \
        return Types<void>{};                                                      \
      }                                                                            \
    }                                                                              \
  };
BOOST_PP_REPEAT_FROM_TO(1, 65, MILLRACE_BINDINGS, ~)
#undef MILLRACE_BINDINGS
#undef MILLRACE_DECLARED

template <class T>
constexpr auto tie_fields(T& value) {
  return Bindings<count_plain_fields<std::remove_const_t<T>>()>::tie(value);
}

template <class T>
concept StdTuple = kIs<T, std::pair> || kIs<T, std::tuple>;

/// Views of structs keep their fields' views in a tuple of this name.
template <class T>
concept ViewOfStruct = requires(const T& view) { view.field_views; };

template <class T>
concept HasFields = StdTuple<T> || ViewOfStruct<T> || PlainStruct<T>;

template <class T>
concept Text = std::convertible_to<const T&, std::string_view> && !PlainStruct<T>;

template <class T>
concept List = !Text<T> && requires(const T& list) {
  list.begin();
  list.end();
  list.size();
};

/// The fields of a pair, tuple, struct or view of one, as something that `std::get` reads.
template <class T>
  requires HasFields<std::remove_const_t<T>>
constexpr decltype(auto) fields_of(T& value) {
  if constexpr (StdTuple<std::remove_const_t<T>>) {
    return (value);
  } else if constexpr (ViewOfStruct<T>) {
    return (value.field_views);
  } else {
    return tie_fields(value);
  }
}

template <class T>
inline constexpr std::size_t kFieldCount =
    std::tuple_size_v<std::remove_cvref_t<decltype(fields_of(std::declval<T&>()))>>;

/// Calls `visit` with an integral constant for each of 0 to N - 1.
template <std::size_t N, class Visit>
[[gnu::always_inline]] constexpr void for_indices(Visit&& visit) {
  [&]<std::size_t... I>(std::index_sequence<I...>) __attribute__((always_inline)) {
    (visit(std::integral_constant<std::size_t, I>{}), ...);
  }(std::make_index_sequence<N>{});
}

/// The types that `T` directly holds.
template <class T>
constexpr auto parts_of() {
  if constexpr (StdTuple<T> || kIs<T, std::variant>) {
    return []<template <class...> class Outer, class... Part>(Outer<Part...>*) {
      return Types<std::remove_cv_t<Part>...>{};
    }(static_cast<T*>(nullptr));
  } else if constexpr (kIs<T, std::optional> || (List<T> && requires { typename T::value_type; })) {
    return Types<typename T::value_type>{};
  } else if constexpr (PlainStruct<T>) {
    return []<class... Field>(std::tuple<Field&...>*) {
      return Types<std::remove_cv_t<Field>...>{};
    }(static_cast<decltype(tie_fields(std::declval<T&>()))*>(nullptr));
  } else {
    return Types<>{};
  }
}

template <class T>
using Parts = decltype(parts_of<T>());

template <class T>
concept Flat = std::is_trivially_copy_constructible_v<T> && std::is_trivially_destructible_v<T>;

// Types nested deeper than this, which recursive ones always are, are stored as objects.
inline constexpr int kMaxNesting = 12;

template <class T, int Depth = 0>
constexpr bool fits_columns() {
  if constexpr (Flat<T> || std::same_as<T, std::string>) {
    return true;
  } else if constexpr (Depth < kMaxNesting && (kIs<T, std::vector> || kIs<T, std::optional> ||
                                               kIs<T, std::variant> || HasFields<T>)) {
    return []<class... Part>(Types<Part...>) {
      return (fits_columns<Part, Depth + 1>() && ...);
    }(Parts<T>{});
  } else {
    return false;
  }
}

template <class T>
concept Columnar = !Flat<T> && fits_columns<T>();
/// Stored as an array of C++ objects.
template <class T>
concept Boxed = !fits_columns<T>();

template <class T>
constexpr bool holds_pointer() {
  if constexpr (std::is_pointer_v<T> || std::is_member_function_pointer_v<T> ||
                kIs<T, std::basic_string_view> || kIsSpan<T> || ViewOfStruct<T>) {
    return true;
  } else {
    return []<class... Part>(Types<Part...>) { return (holds_pointer<Part>() || ...); }(Parts<T>{});
  }
}

/// `std::is_copy_constructible` says yes to a vector of move-only items; this does not.
template <class T, int Depth = 0>
constexpr bool can_copy() {
  if constexpr (!std::is_copy_constructible_v<T>) {
    return false;
  } else if constexpr (Flat<T> || Depth == kMaxNesting) {
    return true;
  } else {
    return []<class... Part>(Types<Part...>) {
      return (can_copy<Part, Depth + 1>() && ...);
    }(Parts<T>{});
  }
}

template <class T>
constexpr std::string_view find_type_name() {
  const std::string_view signature = __PRETTY_FUNCTION__;
  const std::size_t start = signature.find("T = ") + 4;
  const std::size_t end = signature.find(';', start);
  return signature.substr(start,
                          (end == std::string_view::npos ? signature.size() - 1 : end) - start);
}

/// The compiler's name for `T`, for messages.
template <class T>
constexpr std::string_view type_name() {
  constexpr std::string_view kName = find_type_name<T>();
  return kName;
}

}  // namespace detail

/// What a stream can carry: any movable type that owns its contents. Use `std::string` and
/// `std::vector`, not `std::string_view` and `std::span`.
template <class T>
concept Record =
    std::is_object_v<T> && !std::is_const_v<T> && std::move_constructible<T> && alignof(T) <= 64 &&
    !detail::kIs<T, std::basic_string_view> && !detail::kIsSpan<T> && !detail::ViewOfStruct<T>;

/// A record that means the same in another process or in a file: numbers, strings, vectors,
/// optionals, variants, pairs, tuples and plain structs of these, with no pointers.
template <class T>
concept PortableRecord = Record<T> && !detail::Boxed<T> && !detail::holds_pointer<T>();

}  // namespace millrace
