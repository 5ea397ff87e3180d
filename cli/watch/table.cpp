#include "watch/table.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "output.hpp"

namespace millrace::cli {
namespace {

bool starts_character(char byte) { return (byte & 0xc0) != 0x80; }

std::size_t cell_width(const std::string& text) {
  return std::ranges::count_if(text, starts_character);
}

}  // namespace

std::string cut_to(std::string text, std::size_t columns) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (starts_character(text[at]) && columns-- == 0) text.resize(at);
  }
  return text;
}

TextTable::TextTable(std::vector<std::string> headings) {
  for (std::string& heading : headings) {
    right_.push_back(heading.starts_with('>'));
    if (right_.back()) heading.erase(0, 1);
  }
  rows_.push_back(std::move(headings));
}

void TextTable::add(std::vector<std::string> cells) {
  cells.resize(right_.size(), "-");
  for (std::string& cell : cells) cell = printable(cell);
  rows_.push_back(std::move(cells));
}

std::string TextTable::text(std::size_t columns, std::size_t most_rows) const {
  const std::size_t shown = 1 + std::min(most_rows, rows_.size() - 1);
  std::vector<std::size_t> widths(right_.size());
  for (std::size_t row = 0; row < shown; ++row) {
    for (std::size_t i = 0; i < widths.size(); ++i) {
      widths[i] = std::max(widths[i], cell_width(rows_[row][i]));
    }
  }
  std::string lines;
  for (std::size_t row = 0; row < shown; ++row) {
    std::string line;
    for (std::size_t i = 0; i < widths.size(); ++i) {
      const std::string& cell = rows_[row][i];
      const std::string padding(widths[i] - cell_width(cell), ' ');
      line += (right_[i] ? padding + cell : cell + padding) + "  ";
    }
    line = cut_to(line.erase(line.find_last_not_of(' ') + 1), columns);
    lines += row == 0 && output_has_colour() ? "\x1b[1m" + line + "\x1b[0m\n" : line + '\n';
  }
  if (shown < rows_.size()) lines += fmt::format("and {} more\n", rows_.size() - shown);
  return lines;
}

}  // namespace millrace::cli
