// Warns of a record that holds a view. A batch copies the view and not what it shows, so a
// `std::string_view` of a line, or of another record, dangles as soon as that is gone.
#pragma once

#include <millrace/containers/shape.hpp>

namespace millrace {

/// Specialise it as true for a record whose views show only what outlives its dataflow, such as
/// string literals. Otherwise a `std::string_view` or `std::span` in a record gets a warning.
template <class T>
inline constexpr bool kHoldsLastingViews = false;

namespace detail {

template <class T, int Depth = 0>
constexpr bool holds_view();

template <class Outer, int Depth>
struct ViewField {
  template <class U>
    requires(!std::same_as<U, Outer> && holds_view<U, Depth>())
  operator U() const&&;
};

// It asks which fields a view could initialise, since a bit-field cannot be listed by reference.
template <class T, int Depth, std::size_t... I>
constexpr bool has_view_field(std::index_sequence<I...> /*fields*/) {
  const auto at = []<std::size_t Field>(std::integral_constant<std::size_t, Field>) {
    return std::is_constructible_v<
        T, std::conditional_t<I == Field, ViewField<T, Depth>, AnyField<I>>...>;
  };
  return (at(std::integral_constant<std::size_t, I>{}) || ...);
}

template <class T, int Depth>
constexpr bool holds_view() {
  if constexpr (!std::is_class_v<T> || kHoldsLastingViews<T> || Depth == kMaxNesting) {
    return false;
  } else if constexpr (kIs<T, std::basic_string_view> || kIsSpan<T> || ViewOfStruct<T> ||
                       (List<T> && Flat<T> && requires { typename T::record_type; })) {
    return true;
  } else if constexpr (PlainStruct<T> && Flat<T>) {
    return has_view_field<T, Depth + 1>(std::make_index_sequence<count_plain_fields<T>()>{});
  } else if constexpr (!Boxed<T> || StdTuple<T> || PlainStruct<T>) {
    return []<class... Part>(Types<Part...>) {
      return (holds_view<Part, Depth + 1>() || ...);
    }(Parts<T>{});
  }
  return false;
}

template <class T>
[[deprecated(
    "this record or key holds a std::string_view or std::span, which dangles once what it shows is "
    "gone: use std::string or std::vector. If it shows only what outlives the dataflow, specialise "
    "millrace::kHoldsLastingViews")]]
constexpr bool record_holds_a_view() {
  return true;
}

// The warning must show when this is installed as a system header, and stay a warning under
// -Werror. A line marker ends a system header, and only a system header may have one.
#pragma GCC system_header
// clang-format off
# 68 __FILE__
// clang-format on
#pragma GCC diagnostic push
#pragma GCC diagnostic warning "-Wdeprecated-declarations"
/// Always true.
template <class T>
constexpr bool warn_of_views() {
  if constexpr (holds_view<T>()) {
    return record_holds_a_view<T>();
  } else {
    return true;
  }
}
#pragma GCC diagnostic pop

}  // namespace detail
}  // namespace millrace
