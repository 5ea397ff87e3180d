#include <millrace/arrow/types.hpp>
#include <millrace/containers/scalars.hpp>
#include <millrace/error.hpp>
#include <millrace/support/printable.hpp>

#include <fmt/core.h>
#include <charconv>

namespace millrace::detail {
namespace {

constexpr std::string_view kSignedFormats = "csil";
constexpr std::string_view kUnsignedFormats = "CSIL";
constexpr std::int64_t kMostArrowChildren = 4096;
constexpr std::size_t kMostUnionMembers = 128;

ArrowType checked_copy(const ArrowSchema* schema, std::size_t depth) {
  if (schema == nullptr || schema->release == nullptr || schema->format == nullptr ||
      schema->n_children < 0 || (schema->n_children != 0 && schema->children == nullptr)) {
    fail("an Arrow schema is malformed, or was released");
  }
  // Each level may take an optional as well.
  if (2 * depth + 2 >= Schema::kMaxDepth || schema->n_children > kMostArrowChildren) {
    fail("an Arrow schema can be nested 14 deep, and have 4,096 fields in each struct");
  }
  ArrowType type{schema->format, schema->name != nullptr ? schema->name : "",
                 (schema->flags & ARROW_FLAG_NULLABLE) != 0};
  for (std::int64_t i = 0; i < schema->n_children; ++i) {
    type.children.push_back(checked_copy(schema->children[i], depth + 1));
  }
  if (schema->dictionary != nullptr) {
    type.dictionary.push_back(checked_copy(schema->dictionary, depth + 1));
  }
  return type;
}

std::string scalar_format(const Schema& schema) {
  if (const TimeMeaning time = TimeMeaning::of(schema.meaning);
      is_whole(schema) && time.kind != TimeMeaning::Kind::none) {
    std::string format = schema.meaning == kCivilDate ? "tdD" : schema.meaning;
    if (time.kind != TimeMeaning::Kind::date && time.tick_nanoseconds > std::nano::den) {
      format[2] = 's';
    }
    if (scalar_with_format(format)) {
      return format;
    }
  }
  if (const auto stated = scalar_with_format(schema.meaning);
      stated && stated->kind == schema.kind && stated->bytes == schema.bytes) {
    return schema.meaning;
  }
  const auto width = static_cast<std::size_t>(std::countr_zero(schema.bytes));
  if (schema.kind == Schema::Kind::signed_integer && width < 4) {
    return {kSignedFormats[width]};
  }
  if (schema.kind == Schema::Kind::unsigned_integer && width < 4) {
    return {kUnsignedFormats[width]};
  }
  if (schema.kind == Schema::Kind::floating && (width == 2 || width == 3)) {
    return width == 2 ? "f" : "g";
  }
  return fmt::format("w:{}", schema.bytes);
}

ArrowType type_of(const Schema& schema, std::string name) {
  using Kind = Schema::Kind;
  if (const Schema* inside = inside_optional(schema)) {
    ArrowType type = type_of(*inside, std::move(name));
    if (std::exchange(type.nullable, true) || type.format.starts_with("+u")) {
      fail(fmt::format("field '{}' is an optional of an optional or variant, which Arrow lacks",
                       printable(type.name)));
    }
    return type;
  }
  ArrowType type{"", std::move(name)};
  if (schema.kind == Kind::string || is_fixed_text(schema)) {
    type.format = schema.kind == Kind::string && schema.meaning == "z" ? "z" : "u";
  } else if (schema.kind == Kind::list || schema.kind == Kind::flat_array) {
    type.format = schema.flat() ? fmt::format("+w:{}", schema.bytes / schema.parts[0].bytes) : "+l";
    type.children.push_back(type_of(schema.parts[0], "item"));
  } else if (is_struct(schema)) {
    type.format = "+s";
    for (const Schema& part : schema.parts) {
      type.children.push_back(
          type_of(part, part.name.empty() ? fmt::format("f{}", type.children.size()) : part.name));
    }
  } else if (schema.kind == Kind::variant || schema.kind == Kind::flat_variant) {
    if (alternatives_of(schema).size() > kMostUnionMembers) {
      fail("a variant has more than 128 alternatives, which is Arrow's limit");
    }
    type.format = "+us";
    for (const Schema& part : alternatives_of(schema)) {
      const std::string number = std::to_string(type.children.size());
      type.format += (type.children.empty() ? ':' : ',') + number;
      type.children.push_back(type_of(part, part.name.empty() ? number : part.name));
    }
  } else {
    type.format = schema.kind == Kind::boolean ? "b" : scalar_format(schema);
  }
  return type;
}

/// As C lays them out, if all are flat.
Schema struct_of(std::vector<Schema> fields) {
  Schema schema{Schema::Kind::columns_struct, 0, 0, std::move(fields)};
  if (!std::ranges::all_of(schema.parts, &Schema::flat)) {
    return schema;
  }
  std::uint64_t end = 0;
  for (Schema& field : schema.parts) {
    field.offset =
        static_cast<std::uint32_t>((end + field.alignment - 1) & -std::uint64_t{field.alignment});
    end = std::uint64_t{field.offset} + field.bytes;
    schema.alignment = std::max(schema.alignment, field.alignment);
    if (end > std::uint64_t{1} << 30) {
      fail("an Arrow struct of fixed size can have at most 1 GiB");
    }
  }
  schema.kind = Schema::Kind::flat_struct;
  schema.bytes = std::max<std::uint32_t>(
      static_cast<std::uint32_t>(end + schema.alignment - 1) & -schema.alignment, 1);
  return schema;
}

Schema field_layout(const ArrowType& type);

Schema value_layout(const ArrowType& type) {
  using Kind = Schema::Kind;
  if (!type.dictionary.empty()) {
    return value_layout(type.dictionary[0]);
  }
  const std::string& format = type.format;
  std::vector<Schema> parts;
  std::ranges::transform(type.children, std::back_inserter(parts), field_layout);
  if (format == "b" || format == "n") {
    return {Kind::boolean, 1};
  }
  if (format == "u" || format == "U" || format == "vu") {
    return {Kind::string};
  }
  if (format == "z" || format == "Z" || format == "vz") {
    return {.kind = Kind::string, .meaning = "z"};
  }
  if (format == "+s") {
    return struct_of(std::move(parts));
  }
  if ((format == "+l" || format == "+L" || format == "+m" || format.starts_with("+w:")) &&
      parts.size() == 1) {
    parts[0].name.clear();
    return {Kind::list, 0, 0, std::move(parts)};
  }
  if (format.starts_with("+u") && !parts.empty()) {
    return {Kind::variant, 0, 0, std::move(parts)};
  }
  if (std::optional<Schema> scalar = scalar_with_format(format)) {
    return std::move(*scalar);
  }
  fail(fmt::format("column '{}' has the Arrow format '{}', which is not supported: cast it first",
                   printable(type.name), printable(format)));
}

// An optional in columns keeps its values side by side, so Arrow can read them where they are.
Schema field_layout(const ArrowType& type) {
  Schema schema = value_layout(type);
  if ((type.nullable || type.format == "n") && schema.kind != Schema::Kind::variant) {
    schema = {Schema::Kind::optional, 0, 0, {std::move(schema)}};
  }
  schema.name = type.name;
  return schema;
}

struct WrittenSchema {
  std::string format;
  std::string name;
  std::vector<ArrowOwner<ArrowSchema>> children;
  std::vector<ArrowSchema*> pointers;
};

}  // namespace

std::optional<Schema> scalar_with_format(std::string_view format) {
  using Kind = Schema::Kind;
  const auto scalar = [](Kind kind, std::uint32_t bytes, std::string_view meaning = "") {
    return Schema{.kind = kind,
                  .bytes = bytes,
                  .alignment = kind == Kind::opaque ? 1 : bytes,
                  .meaning = std::string(meaning)};
  };
  if (format.size() == 1) {
    if (const std::size_t width = kSignedFormats.find(format[0]); width != format.npos) {
      return scalar(Kind::signed_integer, 1U << width);
    }
    if (const std::size_t width = kUnsignedFormats.find(format[0]); width != format.npos) {
      return scalar(Kind::unsigned_integer, 1U << width);
    }
    if (format == "f" || format == "g") {
      return scalar(Kind::floating, format == "f" ? 4 : 8);
    }
  }
  if (format == "tdD" || format == "tts" || format == "ttm") {
    return scalar(Kind::signed_integer, 4, format);
  }
  const bool has_unit = format.size() >= 3 && kUnitLetters.substr(3).find(format[2]) != format.npos;
  if (format == "tdm" || format == "ttu" || format == "ttn" ||
      (has_unit && format.starts_with("tD") && format.size() == 3) ||
      (has_unit && format.starts_with("ts") && format.substr(3).starts_with(':'))) {
    return scalar(Kind::signed_integer, 8, format);
  }
  if (format.starts_with("d:")) {
    const auto commas = std::ranges::count(format, ',');
    const std::uint32_t bytes = commas == 1 || format.ends_with(",128") ? 16
                                : format.ends_with(",64")               ? 8
                                : format.ends_with(",32")               ? 4
                                                                        : 0;
    return bytes != 0 ? std::optional(scalar(Kind::signed_integer, bytes, format)) : std::nullopt;
  }
  if (std::uint32_t bytes = 0; format.starts_with("w:")) {
    std::from_chars(format.data() + 2, format.data() + format.size(), bytes);
    return bytes != 0 && bytes <= 1U << 30 ? std::optional(scalar(Kind::opaque, bytes))
                                           : std::nullopt;
  }
  return std::nullopt;
}

ArrowType ArrowType::from(const ArrowSchema& schema) { return checked_copy(&schema, 0); }

ArrowType ArrowType::of_records(const Schema& schema) {
  return is_struct(schema) ? type_of(schema, "")
                           : ArrowType{"+s", "", false, {type_of(schema, "value")}};
}

Schema ArrowType::layout() const {
  Schema schema = value_layout(format == "+s" ? *this : ArrowType{"+s", "", false, {*this}});
  if (schema.parts.empty()) {
    fail("an Arrow schema needs at least one column");
  }
  schema.meaning = kFromArrow;
  return schema;
}

void ArrowType::write(ArrowSchema& out) const {
  auto own = std::make_unique<WrittenSchema>(
      WrittenSchema{format, name, std::vector<ArrowOwner<ArrowSchema>>(children.size())});
  for (std::size_t i = 0; i < children.size(); ++i) {
    children[i].write(*own->pointers.emplace_back(&own->children[i]));
  }
  out = {own->format.c_str(),
         own->name.c_str(),
         nullptr,
         nullable ? ARROW_FLAG_NULLABLE : 0,
         std::ssize(children),
         own->pointers.data(),
         nullptr,
         [](ArrowSchema* spent) {
           delete static_cast<WrittenSchema*>(spent->private_data);
           spent->release = nullptr;
         },
         own.release()};
}

}  // namespace millrace::detail
