// A record type's structure as data, free of compiler-specific names. Two types match if their
// structures do, whatever their fields are called.
#pragma once

#include <millrace/containers/field_names.hpp>
#include <millrace/containers/meaning.hpp>

#include <chrono>
#include <cstdint>

namespace millrace::detail {

struct Schema {
  enum class Kind : std::uint8_t {
    // Flat: `bytes` long, at `offset` within the enclosing flat value.
    boolean,
    character,
    signed_integer,
    unsigned_integer,
    floating,
    flat_struct,    // A part for each field.
    flat_array,     // One part, repeated to fill `bytes`.
    flat_optional,  // A boolean, then the value that is there if it is true.
    flat_variant,   // A one-byte tag, then the alternatives.
    opaque,         // Bytes whose layout is not known, with the types inside if those are.
    // In columns.
    string,
    list,
    optional,
    variant,
    columns_struct,
  };

  Kind kind = Kind::opaque;
  std::uint32_t bytes = 0;
  std::uint32_t offset = 0;
  std::vector<Schema> parts;
  /// Of a flat value. It is not in the text: those who have only the text read by copying.
  std::uint32_t alignment = 1;
  /// Of a struct's field, if it is known.
  std::string name;
  /// What the layout does not say, such as the unit of a time: see meaning.hpp.
  std::string meaning;

  static constexpr std::size_t kMaxTextBytes = std::size_t{64} << 10;
  static constexpr std::size_t kMaxDepth = 32;
  static constexpr std::size_t kMaxAlternatives = 254;

  [[nodiscard]] bool flat() const { return kind <= Kind::opaque; }

  /// As in `{string,[u64],flat16{0:i32,8:f64}}`. Equal texts mean equal layouts.
  [[nodiscard]] std::string text() const;
  /// The inverse of `text()`, for text that is not trusted. Throws `Error` with the position.
  static Schema parse(std::string_view text);

  /// The fields' names and meanings, as in `{shop,day@tdD,at{lat,lon}}`: braces hold each part's
  /// name and then its parts'. It is empty if there are none.
  [[nodiscard]] std::string names() const;
  /// The inverse of `names()`, for text that is not trusted. Throws `Error` with the position.
  void read_names(std::string_view text);
};

/// For an error about two types that differ: a sentence with their fields' names, or nothing.
std::string names_of_both(const Schema& first, const Schema& second);

/// For two types that match: warns if a name of one's is that of another field of the other's.
/// `holder` is what has the first.
void warn_of_swapped_fields(const std::string& holder, const Schema& first, const Schema& second);

/// Puts the tag of a flat optional or variant where libstdc++'s ABI has it: after the largest part.
/// With another library the value stays opaque.
Schema with_tag(Schema opaque, Schema::Kind kind);

template <class T>
  requires(!Boxed<T>)
Schema schema_of() {
  using Kind = Schema::Kind;
  const auto with_parts = [](Kind kind) {
    Schema schema{kind, Flat<T> ? static_cast<std::uint32_t>(sizeof(T)) : 0, 0, {}};
    schema.alignment = Flat<T> ? alignof(T) : 1;
    if constexpr (!Text<T> && !kIsSpan<T>) {
      [&]<class... Part>(Types<Part...>) {
        (schema.parts.push_back(schema_of<Part>()), ...);
      }(Parts<T>{});
    }
    if constexpr (PlainStruct<T>) {
      for_indices<kFieldCount<T>>([&](auto i) { schema.parts[i].name = field_name<T, i>(); });
    }
    return schema;
  };
  if constexpr (std::is_enum_v<T>) {
    return schema_of<std::underlying_type_t<T>>();
  } else if constexpr (kIs<T, std::chrono::duration> || kIs<T, std::chrono::time_point>) {
    Schema schema = schema_of<typename T::rep>();
    schema.meaning = meaning_of<T>();
    return schema;
  } else if constexpr (std::same_as<T, std::chrono::year_month_day>) {
    Schema schema = with_parts(Kind::opaque);
    schema.meaning = kCivilDate;
    return schema;
  } else if constexpr (std::is_arithmetic_v<T>) {
    return with_parts(std::same_as<T, bool>         ? Kind::boolean
                      : std::same_as<T, char>       ? Kind::character
                      : std::is_floating_point_v<T> ? Kind::floating
                      : std::is_signed_v<T>         ? Kind::signed_integer
                                                    : Kind::unsigned_integer);
  } else if constexpr (Flat<T> && HasFields<T>) {
    Schema schema = with_parts(Kind::flat_struct);
    alignas(T) static std::byte storage[sizeof(T)];  // Only its addresses are used.
    for_indices<kFieldCount<T>>([&](auto i) {
      const auto& field = std::get<i>(fields_of(*reinterpret_cast<const T*>(storage)));
      schema.parts[i].offset =
          static_cast<std::uint32_t>(reinterpret_cast<const std::byte*>(&field) - storage);
    });
    return schema;
  } else if constexpr (Flat<T> && (kIs<T, std::optional> || kIs<T, std::variant>)) {
    return with_tag(with_parts(Kind::opaque),
                    kIs<T, std::optional> ? Kind::flat_optional : Kind::flat_variant);
  } else if constexpr (Flat<T>) {
    return with_parts(kIsArray<T>          ? Kind::flat_array
                      : std::is_empty_v<T> ? Kind::flat_struct
                                           : Kind::opaque);
  } else {
    return with_parts(std::same_as<T, std::string> ? Kind::string
                      : kIs<T, std::vector>        ? Kind::list
                      : kIs<T, std::optional>      ? Kind::optional
                      : kIs<T, std::variant>       ? Kind::variant
                                                   : Kind::columns_struct);
  }
}

}  // namespace millrace::detail
