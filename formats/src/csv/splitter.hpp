// Finding the cells of CSV.
//
// A quote opens a cell only at its start, spaces aside; elsewhere it is a letter, as in `5" nail`.
// Inside, two quotes stand for one, and a single one closes the cell.
#pragma once

#include "text/row_parser.hpp"

namespace millrace::detail {

/// The state after `text`, which begins in `state`.
Quoting quoting_after(Quoting state, std::string_view text, const RowSyntax& syntax);

/// The same for each state that it may begin in.
std::array<Quoting, kQuotings> quotings_after(std::string_view text, const RowSyntax& syntax);

/// Where the first row that starts inside `text` does, or `npos`.
std::size_t first_row_start(Quoting state, std::string_view text, const RowSyntax& syntax);

std::size_t count_lines(std::string_view text, char newline);

/// A cell's text without its quotes. It may lie in `scratch`.
std::string_view unquoted(std::string_view cell, std::string& scratch);

class Splitter {
 public:
  /// Finds the whole rows of `text`, which starts with one and can be read 64 bytes past its end.
  /// With `ends_file`, the last needs no ending.
  void split(std::string_view text, const RowSyntax& syntax, bool ends_file);

  [[nodiscard]] std::size_t rows() const { return rows_; }
  /// Cell `n` lies between the separators `n` and `n + 1`. The first is -1.
  [[nodiscard]] const std::uint32_t* separators() const { return separators_.data(); }
  /// Row `n` has the cells from entry `n` of these up to entry `n + 1`.
  [[nodiscard]] const std::uint32_t* first_cells() const { return first_cells_.data(); }
  /// Where the first row that is not among them starts, or would.
  [[nodiscard]] std::size_t row_start(std::size_t row) const {
    return separators_[first_cells_[row]] + 1U;
  }

  /// Where text follows a closing quote, in order.
  std::vector<std::uint32_t> flaws;
  bool has_quotes = false;
  bool ends_in_quotes = false;

 private:
  std::uint64_t hidden_by_quotes(std::string_view text, std::size_t base, std::uint64_t quotes,
                                 const RowSyntax& syntax);

  std::vector<std::uint32_t> separators_;
  std::vector<std::uint32_t> first_cells_;
  std::size_t rows_ = 0;
  std::size_t last_closed_ = 0;
};

}  // namespace millrace::detail
