#include <millrace/containers/schema.hpp>

namespace millrace::detail {

std::string Schema::text() const {
  std::string inner;
  for (const Schema& part : parts) {
    inner += inner.empty() ? "" : kind == Kind::variant ? "|" : ",";
    inner += (kind == Kind::flat_struct ? std::to_string(part.offset) + ":" : "") + part.text();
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
