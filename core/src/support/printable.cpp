#include <millrace/support/printable.hpp>

#include <fmt/core.h>

#include <array>
#include <cstdint>

namespace millrace::detail {

std::size_t printable_length(std::string_view text) {
  const auto first = static_cast<unsigned char>(text[0]);
  if (first < 0x80) return first >= 0x20 && first != 0x7f ? 1 : 0;
  const std::size_t length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
  if (first < 0xc0 || first > 0xf4 || text.size() < length) return 0;
  std::uint32_t code = first & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  constexpr std::array<std::uint32_t, 3> least{0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code < 0xe000;
  return code >= least[length - 2] && code <= 0x10ffff && !surrogate ? length : 0;
}

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const std::size_t length = printable_length(text);
    result += length > 0 ? text.substr(0, length) : "?";
    text.remove_prefix(length > 0 ? length : 1);
  }
  return result;
}

std::string quoted_start(std::string_view text) {
  constexpr std::size_t kQuotedBytes = 80;
  std::size_t shown = std::min(text.size(), kQuotedBytes);
  while (shown != 0 && shown < text.size() && (text[shown] & 0xC0) == 0x80) {
    --shown;  // Not in the middle of a UTF-8 character.
  }
  std::string quoted = "'";
  for (std::string_view rest = text.substr(0, shown); !rest.empty();) {
    const std::size_t length = rest[0] == '\t' ? 1 : printable_length(rest);
    quoted += length != 0 ? std::string(rest.substr(0, length))
                          : fmt::format("\\x{:02X}", static_cast<unsigned char>(rest[0]));
    rest.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return quoted + (shown < text.size() ? "...'" : "'");
}

}  // namespace millrace::detail
