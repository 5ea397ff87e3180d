// Which types a checkpoint can hold. Any type at all may be asked about, since a program that takes
// no checkpoints may keep it as state.
#pragma once

#include <millrace/containers/shape.hpp>

namespace millrace::detail {

struct AnyUnion {
  template <class U>
    requires std::is_union_v<U>
  operator U() const&&;
};

template <class T, std::size_t At, std::size_t... I>
inline constexpr bool kHasUnionAt =
    std::is_constructible_v<T, std::conditional_t<I == At, AnyUnion, AnyField<I>>...>;

/// Listing the fields of a struct with an anonymous union would not compile, and which member of
/// any union is in use is not known.
template <class T, std::size_t... I>
constexpr bool has_union(std::index_sequence<I...> /*fields*/) {
  return (kHasUnionAt<T, I, I...> || ...);
}

/// A flat value is assigned whole, and any other is first made empty.
template <class T>
concept Overwritable =
    std::is_object_v<T> && !std::is_const_v<T> &&
    (Flat<T> ? std::is_copy_assignable_v<T> : std::is_default_constructible_v<T>);

template <class T, int Depth>
constexpr bool can_restore();

template <int Depth, class... Part>
constexpr bool can_restore_all(Types<Part...> /*parts*/) {
  return (can_restore<Part, Depth + 1>() && ...);
}

template <class T, int Depth = 0>
constexpr bool can_restore() {
  if constexpr (std::is_scalar_v<T> || std::same_as<T, std::string>) {
    return !std::is_const_v<T>;
  } else if constexpr (Depth > 2 * kMaxNesting || !Overwritable<T>) {
    return false;
  } else if constexpr (PlainStruct<T>) {
    constexpr std::size_t kFields = count_plain_fields<T>();
    if constexpr (has_union<T>(std::make_index_sequence<kFields>{})) {
      return false;
    } else {
      return can_restore_all<Depth>(decltype(Bindings<kFields>::declared(std::declval<T&>())){});
    }
  } else if constexpr (StdTuple<T> || kIs<T, std::variant>) {
    return []<template <class...> class Outer, class... Part>(Outer<Part...>*) {
      return can_restore_all<Depth>(Types<Part...>{}) &&
             (Flat<T> || (std::is_default_constructible_v<Part> && ...));
    }(static_cast<T*>(nullptr));
  } else {
    return can_restore_all<Depth>(Parts<T>{});
  }
}

template <class T>
concept Savable = can_restore<T>() && PortableRecord<T>;

}  // namespace millrace::detail
