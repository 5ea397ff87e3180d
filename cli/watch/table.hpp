// Aligned columns for the terminal. Every cell is made printable.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace millrace::cli {

class TextTable {
 public:
  /// A heading that starts with '>' is that of a column aligned to the right.
  explicit TextTable(std::vector<std::string> headings);

  void add(std::vector<std::string> cells);
  /// Lines of at most `columns` characters. After `most_rows`, one line counts the rest.
  std::string text(std::size_t columns = SIZE_MAX, std::size_t most_rows = SIZE_MAX) const;

 private:
  std::vector<bool> right_;
  std::vector<std::vector<std::string>> rows_;
};

/// The first `columns` characters of printable text.
std::string cut_to(std::string text, std::size_t columns);

}  // namespace millrace::cli
