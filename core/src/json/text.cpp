#include <millrace/json/text.hpp>
#include <millrace/support/printable.hpp>

#include <array>

namespace millrace::detail {

void escape_json(std::string_view text, Unprintable how,
                 FunctionRef<void(std::string_view)> write) {
  for (std::size_t plain = 0; !text.empty(); plain = 0) {
    for (std::size_t length = 0; plain < text.size() && text[plain] != '"' && text[plain] != '\\' &&
                                 (length = printable_length(text.substr(plain))) != 0;) {
      plain += length;
    }
    write(text.substr(0, plain));
    text.remove_prefix(plain);
    if (text.empty()) {
      return;
    }
    if (how == Unprintable::question_mark && text[0] != '"' && text[0] != '\\') {
      write("?");
      text.remove_prefix(1);
      continue;
    }
    // The controls from U+0080 to U+009F take two bytes, of which the second is their number.
    const bool wide = text.size() > 1 && text[0] == '\xC2' && (text[1] & 0xE0) == 0x80;
    const auto code = static_cast<unsigned char>(text[wide ? 1 : 0]);
    text.remove_prefix(wide ? 2 : 1);
    if (const std::size_t at = std::string_view("\"\\\n\t").find(static_cast<char>(code));
        at != std::string_view::npos) {
      write(std::string_view(R"(\"\\\n\t)").substr(2 * at, 2));
    } else if (code >= 0x80 && !wide) {
      write("\\ufffd");
    } else {
      constexpr std::string_view kDigits = "0123456789abcdef";
      const std::array letters{'\\', 'u', '0', '0', kDigits[code >> 4], kDigits[code & 15]};
      write({letters.data(), letters.size()});
    }
  }
}

}  // namespace millrace::detail
