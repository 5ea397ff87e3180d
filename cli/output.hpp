// What the commands share for writing to terminals and files.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace millrace::cli {

/// `text` with control characters and broken UTF-8 replaced by '?', so that a name from a file or
/// another program cannot drive the terminal or spoil JSON.
std::string printable(std::string_view text);

/// Such as "512 B" or "1.5 GiB".
std::string size_text(std::uint64_t bytes);

/// Such as "1 node" or "4 nodes".
std::string counted(std::size_t count, std::string_view noun, std::string_view ending = "s");

/// Writes "millrace: warning: ..." to standard error.
void warn(std::string_view message);

/// Whether standard output is a terminal that wants colour. Honours NO_COLOR.
bool output_has_colour();

/// The width of the terminal on standard output, or 100.
std::size_t output_columns();

}  // namespace millrace::cli
