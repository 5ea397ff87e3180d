// Users' names go to terminals, traces and drawings, where they must stay text.
#pragma once

#include <string>
#include <string_view>

namespace millrace::detail {

/// The length of the character that starts `text`; 0 if it is malformed or a control character.
std::size_t printable_length(std::string_view text);

/// `text` with control characters and broken UTF-8 replaced by '?'.
std::string printable(std::string_view text);

/// The first 80 bytes of `text` in single quotes, with control characters as `\x1B`.
std::string quoted_start(std::string_view text);

}  // namespace millrace::detail
