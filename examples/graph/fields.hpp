// Splits a line of a graph file into its fields, and reads the numbers in them.
#pragma once

#include "file_facts.hpp"

#include <millrace/io/text_files.hpp>

#include <array>
#include <initializer_list>

namespace graph {

/// A line has one kind of separator, so that `1,234 5` is an error and not three numbers.
struct Fields {
  explicit Fields(std::string_view text);

  /// Whether the field is one of these words in lower case, whatever its own case.
  [[nodiscard]] bool is(std::size_t index, std::initializer_list<std::string_view> words) const;
  /// Whether it starts as a number does.
  [[nodiscard]] bool is_numeric(std::size_t index) const;
  [[nodiscard]] Vertex vertex(std::size_t index, const millrace::Line& line) const;
  [[nodiscard]] double weight(std::size_t index, const millrace::Line& line) const;

  char separator = ' ';
  std::array<std::string_view, 5> first{};
  std::size_t count = 0;    // Without the empty ones at the end.
  bool ends_empty = false;  // A comma, semicolon or tab has nothing after it.
};

}  // namespace graph
