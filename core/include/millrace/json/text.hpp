// Text inside a JSON string. It allocates nothing, so traces can use it.
#pragma once

#include <millrace/support/function_ref.hpp>

#include <cstdint>
#include <string_view>

namespace millrace::detail {

/// What becomes of control characters, and of bytes that are not UTF-8.
enum class Unprintable : std::uint8_t {
  escaped,        // The latter as U+FFFD.
  question_mark,  // As `printable` has it. No byte then turns into more than two.
};

/// Gives `write` the pieces of `text` as they stand between quotes. They are safe on a terminal
/// too.
void escape_json(std::string_view text, Unprintable how, FunctionRef<void(std::string_view)> write);

}  // namespace millrace::detail
