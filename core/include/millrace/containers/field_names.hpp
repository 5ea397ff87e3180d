// The names of a plain struct's fields, with no macro: the compiler spells a field's address when
// it is a template argument.
#pragma once

#include <millrace/containers/view.hpp>

#include <memory>

namespace millrace::detail {

/// Never built and never emitted. Only its fields' addresses are used.
template <class T>
inline constexpr Unborn<T> kSpecimen;

/// Older compilers take the address of a member as an argument only inside a struct.
template <class Field>
struct FieldAddress {
  const Field* address;
};

template <auto Address>
constexpr auto last_name_in() {
  std::string_view text = __PRETTY_FUNCTION__;
  text = text.substr(0, text.find_last_not_of(")}]") + 1);
  return text.substr(text.find_last_of(":.>") + 1);
}

template <class T, std::size_t I>
constexpr auto field_address() {
  const auto& field = std::get<I>(tie_fields(kSpecimen<T>.object));
  return FieldAddress<std::remove_cvref_t<decltype(field)>>{std::addressof(field)};
}

/// Empty for a field that is a reference.
template <PlainStruct T, std::size_t I>
constexpr std::string_view field_name() {
  if constexpr (requires { last_name_in<field_address<T, I>()>(); }) {
    constexpr std::string_view kName = last_name_in<field_address<T, I>()>();
    return kName;
  } else {
    return {};
  }
}

}  // namespace millrace::detail
