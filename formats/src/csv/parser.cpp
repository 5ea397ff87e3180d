// CSV rows into columns. A stretch of text is split as a whole, and then each wanted column is read
// by a loop of its own, so a column that is not wanted costs only its separators.
#include "csv/dialect.hpp"

#include <millrace/support/printable.hpp>

#include <fmt/core.h>

namespace millrace::detail {
namespace {

class CsvParser final : public RowParser {
 public:
  CsvParser(const Schema& schema, const CsvOptions& options, Pool& pool)
      : RowParser(schema, pool),
        schema_(schema),
        options_(options),
        cells_(cells_of(schema_, options.names)),
        values_(options.time_format) {
    const char delimiter = options.delimiter;
    if (delimiter == '"' || delimiter == '\n' || delimiter == '\r' || (delimiter & 0x80) != 0) {
      fail("a delimiter is an ASCII character other than a quote or a line ending");
    }
    if (options.decimal != 0 && options.decimal != '.' && options.decimal != ',') {
      fail("the option decimal is '.' or ','");
    }
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      const Cell& cell = cells_[i];
      types_.emplace_back(*cell.value);
      const bool first_of_column = i == 0 || cells_[i - 1].column != cell.column;
      fixed_bytes_ += cell.stride != 0 ? (first_of_column ? cell.stride : 0)
                                       : (cell.optional() ? 2 : 1) * sizeof(std::uint32_t);
    }
    chosen_.reserve(kBufferBytes + 1);
  }

  std::optional<RowSyntax> begin(std::string_view head, char newline, bool whole,
                                 bool patient) override {
    std::optional<Dialect> found =
        Dialect::of(file, head, newline, whole, patient, cells_, options_);
    if (!found) {
      return std::nullopt;
    }
    dialect_ = std::move(*found);
    values_.decimal = dialect_.decimal;
    learns_decimal_ = !patient;
    text_columns_.clear();
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      if (cells_[i].stride == 0 && dialect_.columns[i] != Dialect::kAbsent) {
        text_columns_.push_back(dialect_.columns[i]);
      }
    }
    return dialect_.syntax;
  }

  std::size_t parse(Rows rows, RowSink& sink) override {
    for (std::size_t bytes = std::min(kBufferBytes, rows.last_start + 256);; bytes *= 4) {
      text_ = rows.text.substr(0, bytes);
      splitter_.split(text_, dialect_.syntax, rows.ends_file && text_.size() == rows.text.size());
      if (splitter_.rows() != 0 || text_.size() == rows.text.size()) {
        break;
      }
    }
    std::size_t count = splitter_.rows();
    if (count == 0 && rows.ends_file && splitter_.ends_in_quotes) {
      fail_row(file, line, "", "a quote in this row never closes: " + quoted_start(text_));
    }
    while (count != 0 && splitter_.row_start(count - 1) > rows.last_start) {
      --count;
    }
    text_ = text_.substr(0, splitter_.row_start(count));
    all_utf8_ = is_utf8(text_);
    counted_bytes_ = 0;
    for (std::size_t row = 0; row < count;) {
      const std::size_t end = choose_rows(row, count);
      if (std::exchange(row, end) == end) {
        stage.send(sink);
      }
      read_chosen();
      report(sink);
    }
    line += count_lines(text_.substr(counted_bytes_), dialect_.syntax.newline);
    return text_.size();
  }

 private:
  struct Chosen {
    std::uint32_t row;
    std::uint32_t first_cell;
  };
  struct Fault {
    std::uint32_t row;
    std::uint32_t column;
    Problem problem;  // Null for a wrong number of cells.
    auto operator<=>(const Fault& other) const {
      return std::tie(row, column) <=> std::tie(other.row, other.column);
    }
    bool operator==(const Fault& other) const { return row == other.row; }
  };

  /// Whether a row that is not plainly regular has cells to read. It notes why not, unless it is
  /// blank.
  [[gnu::noinline]] bool is_readable(std::uint32_t number) {
    const SplitRow row(text_, splitter_, number);
    if (row.is_blank(0, false)) {
      return false;
    }
    const std::uint32_t* const ends = splitter_.separators() + splitter_.first_cells()[number] + 1;
    const auto flaw = std::ranges::lower_bound(splitter_.flaws, splitter_.row_start(number));
    if (flaw != splitter_.flaws.end() && *flaw < ends[row.size() - 1]) {
      const auto column =
          static_cast<std::uint32_t>(std::lower_bound(ends, ends + row.size(), *flaw) - ends);
      faults_.push_back(
          {number, column,
           "has text after its closing quote; a quote inside quotes must be doubled"});
      return false;
    }
    if (row.size() < dialect_.names.size() || !row.is_blank(dialect_.width, true)) {
      faults_.push_back({number, 0, nullptr});
      return false;
    }
    return true;
  }

  /// Takes as many rows as the stage has room for, and returns the first that is left.
  std::size_t choose_rows(std::size_t row, std::size_t end) {
    const std::uint32_t* const separators = splitter_.separators();
    const std::uint32_t* const first_cells = splitter_.first_cells();
    const std::size_t width = dialect_.width;
    const bool flawless = splitter_.flaws.empty();
    const char delimiter = dialect_.syntax.delimiter;
    std::size_t room = stage.room();
    chosen_.clear();
    for (; row < end; ++row) {
      const std::uint32_t first = first_cells[row];
      const char start = text_[separators[first] + 1U];
      const bool regular =
          flawless && first_cells[row + 1] - first == width && start > ' ' && start != delimiter;
      if (!regular && !is_readable(static_cast<std::uint32_t>(row))) [[unlikely]] {
        continue;
      }
      std::size_t bytes = fixed_bytes_;
      for (const std::size_t column : text_columns_) {
        bytes += separators[first + column + 1] - separators[first + column] - 1;
      }
      if (bytes > room && !(stage.empty() && chosen_.empty())) {
        break;
      }
      room -= std::min(room, bytes);
      chosen_.push_back({static_cast<std::uint32_t>(row), first});
    }
    return row;
  }

  // Bad rows are rare, so the others are simply read once more without them.
  void read_chosen() {
    for (std::size_t known = faults_.size(); !chosen_.empty(); known = faults_.size()) {
      std::byte* rows = nullptr;
      for (std::size_t i = 0; i < cells_.size(); ++i) {
        const Cell& cell = cells_[i];
        if (cell.stride != 0 && (i == 0 || cells_[i - 1].column != cell.column)) {
          rows = stage.extend(cell.column, chosen_.size() * cell.stride);
          std::memset(rows, 0, chosen_.size() * cell.stride);
        }
        cell.stride != 0 ? read_flat(i, rows + cell.offset) : read_text(i);
      }
      if (faults_.size() == known) {
        return stage.commit(chosen_.size());
      }
      stage.roll_back();
      std::sort(faults_.begin(), faults_.end());
      std::erase_if(chosen_, [this](Chosen chosen) {
        return std::ranges::binary_search(faults_, chosen.row, {}, &Fault::row);
      });
    }
  }

  /// Calls `visit(i, cell)` for each chosen row. The cell has its quotes still.
  [[gnu::always_inline]] void for_each_cell(std::size_t column, auto visit) {
    const std::uint32_t* const separators = splitter_.separators() + column;
    const char* const text = text_.data();
    const Chosen* const chosen = chosen_.data();
    const bool may_end_row = column + 1 >= dialect_.names.size();
    for (std::size_t i = 0, count = chosen_.size(); i < count; ++i) {
      const std::uint32_t start = separators[chosen[i].first_cell] + 1U;
      std::size_t size = separators[chosen[i].first_cell + 1] - start;
      while (may_end_row && size != 0 && text[start + size - 1] == '\r') {
        --size;
      }
      visit(i, std::string_view(text + start, size));
    }
  }

  [[nodiscard]] bool is_learning_decimal() const {
    return learns_decimal_ && values_.decimal <= Decimal::likely_point;
  }

  void note(std::size_t chosen, std::size_t column, Problem problem) {
    faults_.push_back({chosen_[chosen].row, static_cast<std::uint32_t>(column), problem});
  }

  std::string_view text_of(std::string_view cell) {
    return unquoted(dialect_.padded ? trimmed(cell) : cell, scratch_);
  }

  void read_text(std::size_t index) {
    const Cell& cell = cells_[index];
    const std::size_t column = dialect_.columns[index];
    if (column == Dialect::kAbsent) {
      std::ranges::for_each(chosen_, [&](Chosen) { stage.add_end(cell.column, 0); });
      return;
    }
    const bool plain = all_utf8_ && !dialect_.padded;
    for_each_cell(column, [&](std::size_t i, std::string_view text) {
      if (!plain || text.data()[0] == '"' || text.data()[0] == ' ') [[unlikely]] {
        text = text_of(text);
        if (!all_utf8_ && !is_utf8(text)) {
          note(i, column, kNotUtf8);
        }
      }
      if (!cell.optional()) [[likely]] {
        return stage.add_text(cell.column, text);
      }
      stage.add_end(cell.column, text.empty() ? 0 : 1);
      if (!text.empty()) {
        stage.add_text(cell.column + 1, text);
      }
    });
  }

  [[gnu::noinline]] bool read_any(std::size_t index, std::size_t chosen, std::string_view text,
                                  std::byte* to) {
    const ValueType& type = types_[index];
    const bool letters = type.kind == ValueType::Kind::letters;
    text = text_of(text);
    if (is_learning_decimal() && type.kind <= ValueType::Kind::real) {
      values_.decimal = std::max(values_.decimal, decimal_shown_by(text));
    }
    const Problem problem = letters && !is_utf8(text) ? kNotUtf8 : values_.parse(type, text, to);
    if (cells_[index].optional() &&
        (letters ? text.empty()
                 : problem != nullptr && (is_missing(text) || folded_name(text) == "nan"))) {
      std::memset(to, 0, type.bytes);
      return false;
    }
    if (problem != nullptr) {
      note(chosen, dialect_.columns[index], problem);
    }
    return true;
  }

  void read_flat(std::size_t index, std::byte* first) {
    const Cell& cell = cells_[index];
    const ValueType type = types_[index];
    const auto read_with = [&, stride = cell.stride,
                            tag = cell.optional() ? cell.whole->parts[0].offset : 0,
                            offset = cell.optional() ? cell.value->offset : 0](auto quickly) {
      for_each_cell(dialect_.columns[index], [&](std::size_t i, std::string_view text) {
        std::byte* const to = first + i * stride;
        const bool quoted = text.size() >= 2 && text.front() == '"' && text.back() == '"';
        const bool present =
            quickly(quoted ? text.substr(1, text.size() - 2) : text, to + offset) ||
            read_any(index, i, text, to + offset);
        if (tag != 0) {
          to[tag] = std::byte{present};
        }
      });
    };
    if (dialect_.columns[index] == Dialect::kAbsent) {
      return;
    }
    if (type.kind == ValueType::Kind::whole) {
      read_with([&type](std::string_view text, std::byte* to) {
        std::int64_t value = 0;
        return parse_digits(text.data(), text.size(), value) && type.whole.store(value, to);
      });
    } else if (type.kind == ValueType::Kind::real) {
      read_with([&](std::string_view text, std::byte* to) {
        return !is_learning_decimal() && values_.parse_plain_real(text, type.bytes, to);
      });
    } else {
      read_with([&](std::string_view text, std::byte* to) {
        return type.kind != ValueType::Kind::letters && values_.parse(type, text, to) == nullptr;
      });
    }
  }

  void report(RowSink& sink) {
    std::sort(faults_.begin(), faults_.end());
    faults_.erase(std::unique(faults_.begin(), faults_.end()), faults_.end());
    for (const Fault& fault : faults_) {
      const SplitRow row(text_, splitter_, fault.row);
      // Files that were joined repeat their header, and some end with an old end-of-file mark.
      if (row.is_blank(0, true) || row.whole() == "\x1A" ||
          (options_.header && row.whole().ends_with(dialect_.header) &&
           folded_name(row.whole()) == folded_name(dialect_.header))) {
        continue;
      }
      const std::size_t start = splitter_.row_start(fault.row);
      line += count_lines(text_.substr(counted_bytes_, start - counted_bytes_),
                          dialect_.syntax.newline);
      counted_bytes_ = start;
      if (fault.problem == nullptr) {
        sink.reject(file, line, "",
                    fmt::format("{} has {} cells, where {} are expected", quoted_start(row.whole()),
                                row.size(), dialect_.names.size()),
                    row.whole());
      } else {
        const bool named =
            fault.column < dialect_.names.size() && !dialect_.names[fault.column].empty();
        sink.reject(file, line,
                    named ? dialect_.names[fault.column] : std::to_string(fault.column + 1),
                    quoted_start(row.cell(fault.column)) + ' ' + fault.problem, row.whole());
      }
    }
    faults_.clear();
  }

  static constexpr Problem kNotUtf8 =
      "is not UTF-8: convert the file, as with `iconv -f WINDOWS-1252 -t UTF-8`";

  Schema schema_;
  CsvOptions options_;
  std::vector<Cell> cells_;
  std::vector<ValueType> types_;
  std::size_t fixed_bytes_ = 0;  // Of each row in the stage.
  ValueParser values_;

  Dialect dialect_;
  std::vector<std::size_t> text_columns_;
  bool learns_decimal_ = false;  // A pipe's first rows may have been too few to show it.

  std::string_view text_;
  Splitter splitter_;
  bool all_utf8_ = true;
  std::size_t counted_bytes_ = 0;  // `line` is that of this place in the text.
  std::vector<Chosen> chosen_;
  std::vector<Fault> faults_;
  std::string scratch_;
};

}  // namespace

std::unique_ptr<RowParser> make_parser(const Schema& schema, const CsvOptions& options,
                                       Pool& pool) {
  return std::make_unique<CsvParser>(schema, options, pool);
}

}  // namespace millrace::detail
