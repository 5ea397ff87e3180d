#include <millrace/containers/buffer.hpp>
#include <millrace/containers/schema.hpp>
#include <millrace/error.hpp>
#include <millrace/support/printable.hpp>

#include <fmt/core.h>
#include <charconv>

namespace millrace::detail {
namespace {

bool places_parts(Schema::Kind kind) {
  return kind == Schema::Kind::flat_struct || kind == Schema::Kind::flat_optional ||
         kind == Schema::Kind::flat_variant;
}

class SchemaParser {
  using Kind = Schema::Kind;

 public:
  explicit SchemaParser(std::string_view text) : text_(text) {}

  Schema whole() {
    require(text_.size() <= Schema::kMaxTextBytes, "it is longer than 64 KiB");
    Schema schema = value(0);
    require(at_ == text_.size(), "expected its end");
    return schema;
  }

 private:
  void require(bool holds, std::string_view problem) const {
    if (!holds) {
      fail(fmt::format("bad schema at character {}: {}", at_, problem));
    }
  }

  bool eat(std::string_view word) {
    const bool found = text_.substr(at_).starts_with(word);
    at_ += found ? word.size() : 0;
    return found;
  }

  std::uint32_t number() {
    std::uint32_t number = 0;
    const char* first = text_.data() + at_;
    const auto [end, error] = std::from_chars(first, text_.data() + text_.size(), number);
    require(error == std::errc{} && number <= kMaxBufferBytes, "expected a number up to 2^31");
    require(*first != '0' || end == first + 1, "a number starts with a zero");
    at_ += static_cast<std::size_t>(end - first);
    return number;
  }

  Schema value(std::size_t depth) {
    require(depth < Schema::kMaxDepth, "it is nested more than 32 deep");
    if (eat("string")) {
      return {Kind::string};
    }
    if (eat("?")) {
      Schema optional{Kind::optional};
      optional.parts.push_back(value(depth + 1));
      return optional;
    }
    if (eat("[")) {
      Schema list = with_parts({Kind::list}, ",", "]", depth);
      require(list.parts.size() == 1, "a list has one type of item");
      return list;
    }
    if (const bool variant = eat("<"); variant || eat("{")) {
      Schema schema = variant ? with_parts({Kind::variant}, "|", ">", depth)
                              : with_parts({Kind::columns_struct}, ",", "}", depth);
      require(!schema.parts.empty(), "expected a type");
      require(!variant || schema.parts.size() <= Schema::kMaxAlternatives, "too many alternatives");
      return schema;
    }
    for (const auto& [name, kind] : {std::pair{"flat", Kind::flat_struct},
                                     {"array", Kind::flat_array},
                                     {"maybe", Kind::flat_optional},
                                     {"union", Kind::flat_variant},
                                     {"opaque", Kind::opaque}}) {
      if (eat(name)) {
        return flat_compound(kind, depth);
      }
    }
    return scalar();
  }

  Schema scalar() {
    if (eat("bool")) {
      return {Kind::boolean, 1};
    }
    if (eat("char")) {
      return {Kind::character, 1};
    }
    const Kind kind = eat("i")   ? Kind::signed_integer
                      : eat("u") ? Kind::unsigned_integer
                      : eat("f") ? Kind::floating
                                 : Kind::opaque;
    require(kind != Kind::opaque, "expected a type");
    const std::uint32_t bits = number();
    require(bits >= 8 && bits <= 128 && (bits & (bits - 1)) == 0, "no number has that many bits");
    return {kind, bits / 8};
  }

  Schema flat_compound(Kind kind, std::size_t depth) {
    const std::uint32_t bytes = number();
    require(bytes != 0 && eat("{"), "expected a size and '{'");
    Schema schema = with_parts({kind, bytes}, ",", "}", depth);
    const std::vector<Schema>& parts = schema.parts;
    for (const Schema& part : parts) {
      require(part.flat(), "a flat value holds one that is not flat");
      require(!places_parts(kind) || std::uint64_t{part.offset} + part.bytes <= bytes,
              "a field lies outside its value");
    }
    require(kind != Kind::flat_array || parts.size() == 1, "an array has one type of item");
    require(kind != Kind::flat_optional || (parts.size() == 2 && parts[0].kind == Kind::boolean),
            "a maybe holds a bool and a value");
    require(kind != Kind::flat_variant ||
                (parts.size() >= 2 && parts.size() <= Schema::kMaxAlternatives + 1 &&
                 parts[0].kind == Kind::unsigned_integer && parts[0].bytes == 1),
            "a union holds a u8 and its alternatives");
    return schema;
  }

  Schema with_parts(Schema schema, std::string_view separator, std::string_view close,
                    std::size_t depth) {
    while (!eat(close)) {
      require(schema.parts.empty() || eat(separator), "expected a separator or a closing bracket");
      std::uint32_t offset = 0;
      if (places_parts(schema.kind)) {
        offset = number();
        require(eat(":"), "expected ':'");
      }
      schema.parts.push_back(value(depth + 1));
      schema.parts.back().offset = offset;
    }
    return schema;
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

constexpr std::string_view kNamePunctuation = "{,}@";

/// With `%` and two hex digits for each byte that could not stand there.
std::string escaped_name(std::string_view name) {
  std::string text;
  while (!name.empty()) {
    const bool special = name[0] == '%' || kNamePunctuation.find(name[0]) != name.npos;
    const std::size_t length = special ? 0 : printable_length(name);
    text += length != 0 ? std::string(name.substr(0, length))
                        : fmt::format("%{:02X}", static_cast<unsigned char>(name[0]));
    name.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return text;
}

std::string take_name(std::string_view& rest) {
  std::string name;
  while (!rest.empty() && kNamePunctuation.find(rest[0]) == rest.npos) {
    unsigned char byte = 0;
    const bool coded = rest[0] == '%' && rest.size() >= 3 &&
                       std::from_chars(&rest[1], &rest[1] + 2, byte, 16).ptr == &rest[1] + 2;
    name += coded ? static_cast<char>(byte) : rest[0];
    rest.remove_prefix(coded ? 3 : 1);
  }
  return name;
}

/// Reads the meaning and the braces for `schema`, if `rest` starts with any.
void take_names(Schema& schema, std::string_view& rest, std::size_t all) {
  if (rest.starts_with('@')) {
    rest.remove_prefix(1);
    schema.meaning = take_name(rest);
  }
  if (!rest.starts_with('{')) {
    return;
  }
  const auto eat = [&](char wanted) {
    if (!rest.starts_with(wanted) || schema.parts.empty()) {
      fail(fmt::format("bad field names at character {}: they do not fit the schema",
                       all - rest.size()));
    }
    rest.remove_prefix(1);
  };
  for (Schema& part : schema.parts) {
    eat(&part == schema.parts.data() ? '{' : ',');
    part.name = take_name(rest);
    take_names(part, rest, all);
  }
  eat('}');
}

}  // namespace

std::string Schema::names() const {
  std::string text;
  bool any = false;
  for (const Schema& part : parts) {
    const std::string own = escaped_name(part.name) + part.names();
    any |= !own.empty();
    text += (text.empty() ? '{' : ',') + own;
  }
  return (meaning.empty() ? "" : '@' + escaped_name(meaning)) + (any ? text + '}' : "");
}

void Schema::read_names(std::string_view text) {
  if (text.size() > kMaxTextBytes || printable(text) != text) {
    fail("bad field names: they are longer than 64 KiB, or not text");
  }
  std::string_view rest = text;
  take_names(*this, rest, text.size());
  if (!rest.empty()) {
    fail(fmt::format("bad field names at character {}: expected their end",
                     text.size() - rest.size()));
  }
}

void warn_of_swapped_fields(const std::string& holder, const Schema& first, const Schema& second) {
  for (std::size_t i = 0; i < first.parts.size(); ++i) {
    const std::string& name = first.parts[i].name;
    if (!name.empty() && name != second.parts[i].name &&
        std::ranges::count(second.parts, name, &Schema::name) != 0) {
      return warn(fmt::format(
          "{} has the fields {}, and this program {}; they are matched by position, not by name",
          holder, first.names(), second.names()));
    }
    warn_of_swapped_fields(holder, first.parts[i], second.parts[i]);
  }
}

std::string names_of_both(const Schema& first, const Schema& second) {
  const auto shown = [](const Schema& schema) {
    return schema.names().empty() ? "not named" : schema.names();
  };
  if (first.names().empty() && second.names().empty()) {
    return {};
  }
  return fmt::format(". The first's fields are {}, and the second's are {}", shown(first),
                     shown(second));
}

Schema Schema::parse(std::string_view text) { return SchemaParser(text).whole(); }

Schema with_tag(Schema opaque, [[maybe_unused]] Schema::Kind kind) {
#ifdef __GLIBCXX__
  if (opaque.parts.size() <= Schema::kMaxAlternatives) {
    const bool optional = kind == Schema::Kind::flat_optional;
    const Schema tag{optional ? Schema::Kind::boolean : Schema::Kind::unsigned_integer, 1,
                     opaque.bytes - opaque.alignment};
    opaque.parts.insert(opaque.parts.begin(), tag);
    opaque.kind = kind;
  }
#endif
  return opaque;
}

std::string Schema::text() const {
  std::string inner;
  for (const Schema& part : parts) {
    inner += inner.empty() ? "" : kind == Kind::variant ? "|" : ",";
    inner += (places_parts(kind) ? std::to_string(part.offset) + ":" : "") + part.text();
  }
  const std::string size = std::to_string(bytes);
  const std::string bits = std::to_string(std::uint64_t{bytes} * 8);
  switch (kind) {
    case Kind::boolean:
      return "bool";
    case Kind::character:
      return "char";
    case Kind::signed_integer:
      return 'i' + bits;
    case Kind::unsigned_integer:
      return 'u' + bits;
    case Kind::floating:
      return 'f' + bits;
    case Kind::flat_struct:
      return "flat" + size + '{' + inner + '}';
    case Kind::flat_array:
      return "array" + size + '{' + inner + '}';
    case Kind::flat_optional:
      return "maybe" + size + '{' + inner + '}';
    case Kind::flat_variant:
      return "union" + size + '{' + inner + '}';
    case Kind::opaque:
      return "opaque" + size + '{' + inner + '}';
    case Kind::string:
      return "string";
    case Kind::list:
      return '[' + inner + ']';
    case Kind::optional:
      return '?' + inner;
    case Kind::variant:
      return '<' + inner + '>';
    case Kind::columns_struct:
      break;
  }
  return '{' + inner + '}';
}

}  // namespace millrace::detail
