// How CSV and JSON Lines are read and written.
#pragma once

#include <millrace/io/text_files.hpp>
#include <millrace/operators/live.hpp>

#include <filesystem>

namespace millrace {

/// Pairs of a field, and the column or key that stands for it. A nested field is `outer.inner`.
using Renames = std::vector<std::pair<std::string, std::string>>;

/// For `read_csv`.
struct CsvOptions {
  /// By default, whichever of `,`, `;`, tab and `|` makes a header.
  char delimiter = 0;
  /// `.` or `,`. By default, what the file's first rows show.
  char decimal = 0;
  /// Without a header, the columns are the fields in order.
  bool header = true;
  /// Columns whose names are not their fields'.
  Renames names;
  /// For dates and time points that are not ISO 8601: as in `%d/%m/%Y %H:%M`, or one of `unix`,
  /// `unix_ms`, `unix_us` and `unix_ns`.
  std::string time_format;
  /// If set, rows are sent at epochs that follow the clock, as by `Scope::read_live_lines`.
  std::optional<LiveOptions> live;
};

/// For `read_json`.
struct JsonOptions {
  /// Keys whose names are not their fields'.
  Renames names;
  /// As in `CsvOptions`.
  std::string time_format;
  /// As in `CsvOptions`.
  std::optional<LiveOptions> live;
};

/// For `write_csv`.
struct CsvWriteOptions {
  char delimiter = ',';  ///< An ASCII character other than a quote or a line ending.
  char decimal = '.';    ///< `.` or `,`.
  bool header = true;    ///< Whether a row of names comes first.
  /// Columns whose names are not their fields'. Those of a pair or tuple are `f0`, `f1` and so on.
  Renames names;
  /// Puts `'` before text that a spreadsheet would take for a formula.
  bool guard_formulas = false;
  bool crlf = false;             ///< Ends rows with CR LF.
  bool byte_order_mark = false;  ///< Without it, Excel does not take the file for UTF-8.
};

/// For `write_json`.
struct JsonWriteOptions {
  /// Keys whose names are not their fields'.
  Renames names;
};

/// A row that could not be read.
struct BadRow {
  std::string file;     ///< Its path.
  std::uint64_t line;   ///< Where the row starts, counting from 1.
  std::string column;   ///< The column or key that is wrong, if it is one.
  std::string problem;  ///< What is wrong with it.
  std::string text;     ///< The whole row, without its ending.
};

/// What to read: a `TextFiles`, a path, or a list of paths.
class DataFiles {
 public:
  /// Files that were looked at once, for all workers.
  DataFiles(TextFiles files) : files_(std::move(files)) {}
  /// Each worker looks at these by itself, so they must not be changing.
  DataFiles(const std::vector<std::string>& paths) : files_(paths) {}
  /// The same.
  DataFiles(std::initializer_list<std::string> paths) : files_(paths) {}
  /// The same.
  template <std::convertible_to<std::filesystem::path> Path>
  DataFiles(const Path& path) : files_({std::filesystem::path(path).string()}) {}

  /// @private For the runtime.
  [[nodiscard]] const TextFiles& files() const { return files_; }

 private:
  TextFiles files_;
};

}  // namespace millrace
