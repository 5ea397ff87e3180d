// What the reader of files needs from a format. Each belongs to one thread.
#pragma once

#include "text/stage.hpp"

namespace millrace::detail {

/// Where a text stands after some of it.
enum class Quoting : std::uint8_t { cell_start, in_cell, in_quotes, after_quote };
inline constexpr std::size_t kQuotings = 4;

/// What it takes to find the rows of one file.
struct RowSyntax {
  char newline = '\n';
  char delimiter = 0;          // Zero if quotes hide no line break.
  std::size_t head_bytes = 0;  // Before the first row.
};

class RowParser {
 public:
  /// Text that starts with a row, and can be read `TextWindow::kPaddingBytes` past its end.
  struct Rows {
    std::string_view text;
    std::size_t last_start;  // Rows that start after this are another's.
    bool ends_file;
  };

  RowParser(const Schema& schema, Pool& pool) : stage(schema, pool) {}
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;
  virtual ~RowParser() = default;

  /// Makes ready for the file that starts with `head`, after any byte-order mark. It gives nothing
  /// if that is too short to tell and not `whole`. If `patient`, more comes without a wait.
  virtual std::optional<RowSyntax> begin(std::string_view head, char newline, bool whole,
                                         bool patient) = 0;
  /// Parses some whole rows, counts their lines, and returns their bytes: none if it needs more.
  virtual std::size_t parse(Rows rows, RowSink& sink) = 0;

  Stage stage;
  std::string_view file;
  std::uint64_t line = 1;  // Of the next row.
};

std::unique_ptr<RowParser> make_parser(const Schema& schema, const CsvOptions& options, Pool& pool);
std::unique_ptr<RowParser> make_parser(const Schema& schema, const JsonOptions& options,
                                       Pool& pool);

bool is_utf8(std::string_view text);

}  // namespace millrace::detail
