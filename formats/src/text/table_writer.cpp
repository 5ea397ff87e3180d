#include "text/compression.hpp"
#include "text/names.hpp"

#include <millrace/arrow/types.hpp>
#include <millrace/containers/column_table.hpp>
#include <millrace/containers/scalars.hpp>
#include <millrace/formats/write.hpp>
#include <millrace/json/records.hpp>

#include <charconv>

namespace millrace::detail {
namespace {

// With one more row, a piece mostly still fits in a pooled buffer.
constexpr std::size_t kTextPieceBytes = kBufferBytes / 4 * 3;

class CsvFormatter {
 public:
  CsvFormatter(const Schema& schema, const CsvWriteOptions& options)
      : flat_(schema.flat()),
        cells_(cells_of(schema, options.names)),
        options_(options),
        special_{options.delimiter, '"', '\n', '\r'} {
    if (options.delimiter == 0 || (options.delimiter & 0x80) != 0 ||
        std::ranges::count(special_, options.delimiter) != 1) {
      fail("a delimiter is an ASCII character other than a quote or a line ending");
    }
    if (options.decimal != '.' && options.decimal != ',') {
      fail("the option decimal is '.' or ','");
    }
  }

  void append_start(std::string& out) const {
    out += options_.byte_order_mark ? "\xEF\xBB\xBF" : "";
    if (options_.header) {
      append_cells(out, [&](const Cell& cell) { append_text(out, cell.name, true); });
    }
  }

  void append_row(std::string& out, const RawBatch& batch, std::size_t row) {
    append_cells(out, [&](const Cell& cell) {
      const auto column = [&](std::size_t more) {
        return batch.data + (flat_ ? 0 : extent_of(batch, cell.column + more).offset);
      };
      const auto ends = [&](std::size_t more, std::size_t index) {
        return load<std::array<std::uint32_t, 2>>(column(more) + index * sizeof(std::uint32_t) -
                                                  kLeadBytes);
      };
      if (cell.stride != 0) {
        const std::byte* const value = column(0) + row * cell.stride + cell.offset;
        if (!cell.optional() || value[cell.whole->parts[0].offset] != std::byte{0}) {
          append_flat(out, *cell.value, value + (cell.optional() ? cell.value->offset : 0));
        }
      } else if (const auto own = ends(0, row); !cell.optional() || own[0] != own[1]) {
        const auto [first, end] = cell.optional() ? ends(1, own[0]) : own;
        append_text(
            out,
            {reinterpret_cast<const char*>(column(cell.optional() ? 2 : 1)) + first, end - first},
            true);
      }
    });
  }

 private:
  void append_cells(std::string& out, auto append) const {
    const std::size_t start = out.size();
    for (const Cell& cell : cells_) {
      append(cell);
      out += options_.delimiter;
    }
    out.pop_back();
    if (out.size() - start < cells_.size()) {
      out.insert(start, "\"\"");  // Or it would be skipped as a blank row.
    }
    out += options_.crlf ? "\r\n" : "\n";
  }

  void append_text(std::string& out, std::string_view text, bool is_users) const {
    const bool guarded =
        is_users && options_.guard_formulas && !text.empty() &&
        std::string_view("=+-@\t\r\n")
                .find(text[std::min(text.find_first_not_of(' '), text.size() - 1)]) != text.npos;
    // Readers drop spaces around cells, and a spreadsheet may split at another delimiter.
    const bool quoted =
        guarded || text.starts_with(' ') || text.ends_with(' ') ||
        std::ranges::any_of(text, [this](char letter) {
          return std::ranges::count(special_, letter) != 0 || letter == '\t' || letter == ';';
        });
    if (!quoted) {
      out += text;
      return;
    }
    out += guarded ? "\"'" : "\"";
    for (const char letter : text) {
      out.append(letter == '"' ? 2 : 1, letter);
    }
    out += '"';
  }

  void append_flat(std::string& out, const Schema& schema, const std::byte* value) {
    if (is_fixed_text(schema)) {
      const std::string_view text(reinterpret_cast<const char*>(value), schema.bytes);
      return append_text(out, text.substr(0, text.find_last_not_of('\0') + 1), true);
    }
    scratch_.clear();
    if (schema.kind == Schema::Kind::boolean) {
      scratch_ = *value != std::byte{0} ? "true" : "false";
    } else if (schema.meaning.empty() || !append_iso_time(scratch_, schema, value)) {
      std::array<char, 32> digits;
      const auto write = [&](auto number) {
        scratch_.assign(digits.data(), std::to_chars(digits.begin(), digits.end(), number).ptr);
      };
      if (schema.kind == Schema::Kind::floating) {
        schema.bytes == sizeof(float) ? write(load<float>(value)) : write(load<double>(value));
        std::ranges::replace(scratch_, '.', options_.decimal);
      } else if (const Wide whole = WholeType(schema).load(value); whole < 0) {
        write(static_cast<std::int64_t>(whole));
      } else {
        write(static_cast<std::uint64_t>(whole));
      }
    }
    append_text(out, scratch_, false);
  }

  bool flat_;
  std::vector<Cell> cells_;
  CsvWriteOptions options_;
  std::array<char, 4> special_;
  std::string scratch_;
};

}  // namespace

struct TableWriter::State {
  State(Schema own, const std::string& path)
      : schema(std::move(own)), deflater(Deflater::for_path(path)) {
    text.reserve(2 * kBufferBytes);
  }
  [[nodiscard]] std::string_view piece() const { return deflater ? deflater->deflate(text) : text; }

  Schema schema;
  std::unique_ptr<Deflater> deflater;
  std::optional<CsvFormatter> csv;
  std::string text;
};

TableWriter::TableWriter(const Schema& schema, const std::string& path,
                         const CsvWriteOptions& options)
    : state_(new State(schema, path)) {
  state_->csv.emplace(state_->schema, options);
}

TableWriter::TableWriter(const Schema& schema, const std::string& path,
                         const JsonWriteOptions& options)
    : state_(new State(with_names(schema, options.names), path)) {}

TableWriter::TableWriter(TableWriter&&) noexcept = default;
TableWriter::~TableWriter() = default;

std::string_view TableWriter::start() {
  state_->text.clear();
  if (state_->csv) {
    state_->csv->append_start(state_->text);
  }
  return state_->piece();
}

std::string_view TableWriter::rows(const RawBatch& batch, std::size_t& next) {
  State& state = *state_;
  for (state.text.clear(); next != batch.count && state.text.size() < kTextPieceBytes; ++next) {
    if (state.csv) {
      state.csv->append_row(state.text, batch, next);
    } else {
      append_json(state.text, state.schema, batch, next, Structs::as_objects);
      state.text += '\n';
    }
  }
  return state.piece();
}

}  // namespace millrace::detail
