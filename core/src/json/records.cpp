#include <millrace/containers/scalars.hpp>
#include <millrace/json/records.hpp>
#include <millrace/json/text.hpp>

#include <millrace/containers/column_table.hpp>

#include <charconv>
#include <cmath>

namespace millrace::detail {
namespace {

void append_hex(std::string& out, unsigned char byte) {
  out += "0123456789abcdef"[byte >> 4];
  out += "0123456789abcdef"[byte & 15];
}

void append_quoted(std::string& out, std::string_view text) {
  out += '"';
  escape_json(text, Unprintable::escaped, [&](std::string_view piece) { out += piece; });
  out += '"';
}

template <class Number>
void append_number(std::string& out, Number number) {
  if constexpr (std::is_floating_point_v<Number>) {
    if (!std::isfinite(number)) {
      out += std::isnan(number) ? "\"NaN\"" : number < 0 ? "\"-Infinity\"" : "\"Infinity\"";
      return;
    }
  }
  std::array<char, 48> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
}

/// Appends the first of these types that is `bytes` long, if one is.
template <class... Number>
bool append_sized(std::string& out, const std::byte* value, std::size_t bytes) {
  return ((bytes == sizeof(Number) && (append_number(out, load<Number>(value)), true)) || ...);
}

void append_array(std::string& out, std::size_t size, auto&& append_item) {
  out += '[';
  for (std::size_t i = 0; i < size; ++i) {
    out += i == 0 ? "" : ",";
    append_item(i);
  }
  out += ']';
}

void append_struct(std::string& out, const Schema& schema, Structs structs, auto&& append_field) {
  const std::vector<Schema>& parts = schema.parts;
  if (structs == Structs::as_arrays || parts.empty() ||
      std::ranges::any_of(parts, &std::string::empty, &Schema::name)) {
    return append_array(out, parts.size(), append_field);
  }
  for (std::size_t i = 0; i < parts.size(); ++i) {
    append_quoted(out += i == 0 ? '{' : ',', parts[i].name);
    out += ':';
    append_field(i);
  }
  out += '}';
}

void append_alternative(std::string& out, std::size_t tag, auto&& append_value) {
  out += "{\"";
  append_number(out, tag);
  out += "\":";
  append_value();
  out += '}';
}

bool append_scalar(std::string& out, const Schema& schema, const std::byte* value) {
  switch (schema.kind) {
    case Schema::Kind::boolean:
      out += *value != std::byte{0} ? "true" : "false";
      return true;
    case Schema::Kind::character:
      append_quoted(out, {reinterpret_cast<const char*>(value), 1});
      return true;
    case Schema::Kind::signed_integer:
      return append_sized<std::int8_t, std::int16_t, std::int32_t, std::int64_t>(out, value,
                                                                                 schema.bytes);
    case Schema::Kind::unsigned_integer:
      return append_sized<std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>(out, value,
                                                                                     schema.bytes);
    case Schema::Kind::floating:
      return append_sized<float, double, long double>(out, value, schema.bytes);
    default:
      return false;
  }
}

void append_flat(std::string& out, Structs structs, const Schema& schema, const std::byte* value) {
  const std::vector<Schema>& parts = schema.parts;
  const auto append_part = [&](std::size_t i) {
    append_flat(out, structs, parts[i], value + parts[i].offset);
  };
  const auto tag = [&] { return std::size_t{load<std::uint8_t>(value + parts[0].offset)}; };
  if (structs == Structs::as_objects && !schema.meaning.empty()) {
    out += '"';
    if (append_iso_time(out, schema, value)) {
      out += '"';
      return;
    }
    out.pop_back();
  }
  if (schema.kind == Schema::Kind::flat_struct) {
    append_struct(out, schema, structs, append_part);
  } else if (schema.kind == Schema::Kind::flat_array && parts[0].kind == Schema::Kind::character) {
    const std::string_view text(reinterpret_cast<const char*>(value), schema.bytes);
    append_quoted(out, text.substr(0, text.find_last_not_of('\0') + 1));
  } else if (schema.kind == Schema::Kind::flat_array) {
    append_array(out, schema.bytes / parts[0].bytes, [&](std::size_t i) {
      append_flat(out, structs, parts[0], value + i * parts[0].bytes);
    });
  } else if (schema.kind == Schema::Kind::flat_optional && tag() == 0) {
    out += "null";
  } else if (schema.kind == Schema::Kind::flat_optional) {
    append_part(1);
  } else if (schema.kind == Schema::Kind::flat_variant && tag() + 1 < parts.size()) {
    append_alternative(out, tag(), [&] { append_part(tag() + 1); });
  } else if (!append_scalar(out, schema, value)) {
    out += '"';
    for (std::size_t i = 0; i < schema.bytes; ++i) {
      append_hex(out, load<unsigned char>(value + i));
    }
    out += '"';
  }
}

/// Appends value `index` of the columns that start at `column`.
void append_columns(std::string& out, Structs structs, const Schema& schema, const RawBatch& batch,
                    std::size_t column, std::size_t index) {
  const std::byte* data = batch.data + extent_of(batch, column).offset;
  if (schema.flat()) {
    append_flat(out, structs, schema, data + index * schema.bytes);
  } else if (schema.kind == Schema::Kind::columns_struct) {
    append_struct(out, schema, structs, [&](std::size_t i) {
      append_columns(out, structs, schema.parts[i], batch, column, index);
      column += column_count(schema.parts[i]);
    });
  } else if (schema.kind == Schema::Kind::variant) {
    const auto slot = load<VariantSlot>(data + index * sizeof(VariantSlot));
    for (std::size_t tag = 0; tag < slot.tag; ++tag) {
      column += column_count(schema.parts[tag]);
    }
    append_alternative(out, slot.tag, [&] {
      append_columns(out, structs, schema.parts[slot.tag], batch, column + 1, slot.index);
    });
  } else {
    const std::byte* end = data + index * sizeof(std::uint32_t);
    const std::size_t first = load<std::uint32_t>(end - sizeof(std::uint32_t));
    const std::size_t size = load<std::uint32_t>(end) - first;
    const auto append_item = [&](std::size_t i) {
      append_columns(out, structs, schema.parts[0], batch, column + 1, first + i);
    };
    if (schema.kind == Schema::Kind::string) {
      const std::byte* text = batch.data + extent_of(batch, column + 1).offset + first;
      append_quoted(out, {reinterpret_cast<const char*>(text), size});
    } else if (schema.kind == Schema::Kind::list) {
      append_array(out, size, append_item);
    } else if (size == 0) {
      out += "null";
    } else {
      append_item(0);
    }
  }
}

}  // namespace

void append_json(std::string& out, const Schema& schema, const RawBatch& batch, std::size_t index,
                 Structs structs) {
  ensure(index < batch.count, "a record past the end of its batch");
  if (schema.flat()) {
    append_flat(out, structs, schema, batch.data + index * schema.bytes);
  } else {
    append_columns(out, structs, schema, batch, 0, index);
  }
}

}  // namespace millrace::detail
