// How one CSV file was saved, as its first rows show.
#pragma once

#include "csv/splitter.hpp"
#include "text/names.hpp"
#include "text/values.hpp"

namespace millrace::detail {

struct Dialect {
  static constexpr std::size_t kAbsent = ~std::size_t{0};

  /// As `RowParser::begin`. Throws `Error` if there is no header with the cells' columns.
  static std::optional<Dialect> of(std::string_view file, std::string_view head, char newline,
                                   bool whole, bool patient, std::span<const Cell> cells,
                                   const CsvOptions& options);

  RowSyntax syntax;
  std::vector<std::string> names;    // Of the file's columns, without unnamed ones at the end.
  std::vector<std::size_t> columns;  // For each cell.
  std::size_t width = 0;             // The cells of a row.
  std::string header;                // As it stands, without its ending.
  bool padded = false;               // There are spaces around its delimiters.
  Decimal decimal = Decimal::unknown;
};

/// The cells of a row that a splitter has found.
class SplitRow {
 public:
  SplitRow(std::string_view text, const Splitter& splitter, std::size_t row)
      : text_(text.data()),
        separators_(splitter.separators() + splitter.first_cells()[row]),
        size_(splitter.first_cells()[row + 1] - splitter.first_cells()[row]) {}

  [[nodiscard]] std::size_t size() const { return size_; }
  /// With its quotes, and without a row's ending.
  [[nodiscard]] std::string_view cell(std::size_t index) const { return cells(index, index + 1); }
  [[nodiscard]] std::string_view whole() const { return cells(0, size_); }
  /// Whether the cells from `first` on hold only spaces, or with `or_quotes` also quotes.
  [[nodiscard]] bool is_blank(std::size_t first, bool or_quotes) const;

 private:
  [[nodiscard]] std::string_view cells(std::size_t first, std::size_t end) const {
    const std::uint32_t start = separators_[first] + 1U;
    std::string_view text(text_ + start, separators_[end] - start);
    while (end == size_ && text.ends_with('\r')) {
      text.remove_suffix(1);
    }
    return text;
  }

  const char* text_;
  const std::uint32_t* separators_;
  std::size_t size_;
};

}  // namespace millrace::detail
