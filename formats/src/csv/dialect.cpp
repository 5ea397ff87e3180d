#include "csv/dialect.hpp"

#include <millrace/support/printable.hpp>

#include <fmt/core.h>

namespace millrace::detail {
namespace {

constexpr std::string_view kUsualDelimiters = ",;\t|";
constexpr std::size_t kMostRowsBeforeHeader = 100;
constexpr std::size_t kSampleBytes = std::size_t{64} << 10;
constexpr std::size_t kMostHeadBytes = std::size_t{4} << 20;

/// A row that may be the header.
struct Candidate {
  Dialect dialect;
  std::size_t found = 0;  // Of the cells.
  std::string missing;    // The names of those that are needed and not found.
  std::string repeated;
  std::size_t row = 0;
  bool exact = false;  // There is no header, and the row has a cell for each field.

  [[nodiscard]] auto merit() const {
    return std::tuple(missing.empty(), exact, found, ~row, dialect.width);
  }
};

Candidate as_header(const SplitRow& row, std::span<const Cell> cells) {
  Candidate made;
  Dialect& dialect = made.dialect;
  std::string scratch;
  std::vector<std::string> folded;
  dialect.padded = row.size() > 1;
  for (std::size_t i = 0; i < row.size(); ++i) {
    folded.push_back(
        folded_name(dialect.names.emplace_back(trimmed(unquoted(row.cell(i), scratch)))));
    dialect.padded &= i == 0 || row.cell(i).starts_with(' ') || row.cell(i - 1).ends_with(' ');
  }
  dialect.width = row.size();
  dialect.header = row.whole();
  for (const Cell& cell : cells) {
    const bool exact = std::ranges::count(dialect.names, cell.name) != 0;
    const std::vector<std::string>& names = exact ? dialect.names : folded;
    const std::string wanted = exact ? cell.name : folded_name(cell.name);
    const auto count = exact || !wanted.empty() ? std::ranges::count(names, wanted) : 0;
    dialect.columns.push_back(
        count == 0 ? Dialect::kAbsent
                   : static_cast<std::size_t>(std::ranges::find(names, wanted) - names.begin()));
    made.found += count != 0 ? 1 : 0;
    made.repeated = count > 1 ? cell.name : made.repeated;
    if (count == 0 && !cell.optional()) {
      made.missing += (made.missing.empty() ? "" : ", ") + quoted_start(cell.name);
    }
  }
  while (!dialect.names.empty() && dialect.names.back().empty()) {
    dialect.names.pop_back();
  }
  return made;
}

Candidate as_first_row(const SplitRow& row, std::span<const Cell> cells) {
  Candidate made{.found = std::min(row.size(), cells.size()), .exact = row.size() == cells.size()};
  made.dialect.width = std::max(row.size(), cells.size());
  for (const Cell& cell : cells) {
    made.dialect.columns.push_back(made.dialect.names.size());
    made.dialect.names.push_back(cell.name);
  }
  made.dialect.names.resize(made.dialect.width, "?");
  return made;
}

Decimal decimal_in(std::string_view rows, const Dialect& dialect, std::span<const Cell> cells,
                   bool whole, Splitter& splitter) {
  splitter.split(rows, dialect.syntax, whole);
  std::string scratch;
  std::ptrdiff_t lead_of_points = 0;
  for (std::size_t number = 0; number < splitter.rows(); ++number) {
    const SplitRow row(rows, splitter, number);
    for (std::size_t i = 0; i < cells.size() && row.size() == dialect.width; ++i) {
      const Schema& value = *cells[i].value;
      if (dialect.columns[i] != Dialect::kAbsent &&
          (value.kind == Schema::Kind::floating || (is_whole(value) && value.meaning.empty()))) {
        const std::string_view text = unquoted(row.cell(dialect.columns[i]), scratch);
        const Decimal shown =
            text.find_first_of(".,") != text.npos ? decimal_shown_by(text) : Decimal::unknown;
        lead_of_points += shown == Decimal::point ? 1 : shown == Decimal::comma ? -1 : 0;
      }
    }
  }
  if (lead_of_points != 0) {
    return lead_of_points > 0 ? Decimal::point : Decimal::comma;
  }
  return dialect.syntax.delimiter == ';' ? Decimal::unknown : Decimal::likely_point;
}

}  // namespace

bool SplitRow::is_blank(std::size_t first, bool or_quotes) const {
  for (std::size_t i = first; i < size_; ++i) {
    if (const std::string_view text = trimmed(cell(i));
        !text.empty() && !(or_quotes && text == "\"\"")) {
      return false;
    }
  }
  return true;
}

std::optional<Dialect> Dialect::of(std::string_view file, std::string_view head, char newline,
                                   bool whole, bool patient, std::span<const Cell> cells,
                                   const CsvOptions& options) {
  if (patient && !whole && head.size() < kSampleBytes) {
    return std::nullopt;
  }
  // With one column nothing shows the delimiter, and a comma may be a decimal one.
  const std::string_view delimiters = options.delimiter != 0
                                          ? std::string_view(&options.delimiter, 1)
                                      : options.decimal != ',' ? kUsualDelimiters
                                      : options.header         ? ";,\t|"
                                                               : ";\t|";
  Splitter splitter;
  std::optional<Candidate> best;
  bool seen_enough = whole || head.size() >= kMostHeadBytes;
  for (const char delimiter : delimiters) {
    const RowSyntax syntax{newline, delimiter};
    splitter.split(head, syntax, whole);
    std::size_t looked_at = 0;
    for (std::size_t number = 0;
         number < splitter.rows() && looked_at < (options.header ? kMostRowsBeforeHeader : 1);
         ++number) {
      const SplitRow row(head, splitter, number);
      if (row.is_blank(0, false) || (row.whole().starts_with("sep=") && row.whole().size() == 5)) {
        continue;
      }
      ++looked_at;
      Candidate next = options.header ? as_header(row, cells) : as_first_row(row, cells);
      next.row = number;
      next.dialect.syntax = {
          newline, delimiter,
          std::min(splitter.row_start(number + (options.header ? 1 : 0)), head.size())};
      if (best && best->exact && next.exact && cells.size() > 1) {
        fail(
            fmt::format("{} has no header, and more than one delimiter fits its first row {}: set "
                        "the option delimiter",
                        file, quoted_start(row.whole())));
      }
      const bool complete = next.found == cells.size();
      if (!best || next.merit() > best->merit()) {
        best = std::move(next);
      }
      if (complete) {
        break;
      }
    }
    seen_enough |= looked_at == kMostRowsBeforeHeader;
  }
  if (!best && whole && !splitter.ends_in_quotes) {
    return Dialect{.syntax = {newline, ',', head.size()},
                   .columns = std::vector(cells.size(), kAbsent)};
  }
  if (!best || !best->missing.empty() || best->found == 0) {
    if (!seen_enough) {
      return std::nullopt;
    }
    if (!best) {
      fail(fmt::format("{} has no whole row in its first 4 MiB, or a quote that never closes",
                       file));
    }
    fail(
        fmt::format("{} has no header with the column {}; the nearest is {}. The options `names`, "
                    "`delimiter` and `header` may help",
                    file, best->missing.empty() ? quoted_start(cells[0].name) : best->missing,
                    quoted_start(best->dialect.header)));
  }
  if (!best->repeated.empty()) {
    fail(fmt::format("{} has more than one column for the field {}", file,
                     quoted_start(best->repeated)));
  }
  Dialect dialect = std::move(best->dialect);
  const std::string_view rows = head.substr(dialect.syntax.head_bytes);
  const std::size_t sample = kSampleBytes - std::min(kSampleBytes, dialect.syntax.head_bytes);
  dialect.decimal = options.decimal == '.'   ? Decimal::point
                    : options.decimal == ',' ? Decimal::comma
                                             : decimal_in(rows.substr(0, sample), dialect, cells,
                                                          whole && rows.size() <= sample, splitter);
  return dialect;
}

}  // namespace millrace::detail
