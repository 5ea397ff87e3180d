#include "text/names.hpp"

#include <millrace/arrow/types.hpp>
#include <millrace/containers/column_table.hpp>
#include <millrace/containers/scalars.hpp>

#include <fmt/core.h>

namespace millrace::detail {
namespace {

std::string joined(const std::string& outer, const std::string& inner) {
  return outer.empty() ? inner : outer + '.' + inner;
}

/// Takes the rename of `path` out, if there is one.
std::string renamed(Renames& renames, const std::string& path, std::string otherwise) {
  const auto found = std::ranges::find(renames, path, &Renames::value_type::first);
  if (found != renames.end()) {
    otherwise = std::move(found->second);
    renames.erase(found);
  }
  return otherwise;
}

void check_all_used(const Renames& renames) {
  if (!renames.empty()) {
    fail(fmt::format(
        "the option `names` has the field '{}', which the record lacks, or has it twice",
        renames[0].first));
  }
}

void name_parts(Schema& schema, const std::string& path, Renames& renames) {
  for (std::size_t i = 0; i < schema.parts.size(); ++i) {
    Schema& part = schema.parts[i];
    std::string own = path;
    if (is_struct(schema)) {
      part.name = part.name.empty() ? fmt::format("f{}", i) : part.name;
      own = joined(path, part.name);
      part.name = renamed(renames, own, part.name);
    }
    name_parts(part, own, renames);
  }
}

void spread(Cell at, std::vector<Cell>& cells) {
  const Schema& schema = *at.whole;
  at.stride = at.stride != 0 ? at.stride : schema.bytes;
  if (!is_struct(schema)) {
    at.name = at.name.empty() ? "value" : at.name;
    at.value = inside_optional(schema) != nullptr ? inside_optional(schema) : &schema;
    if (!is_plain(*at.value)) {
      fail(fmt::format("field '{}' is a {}, which no cell of a CSV file can hold: use JSON Lines",
                       at.name, schema.text()));
    }
    cells.push_back(std::move(at));
    return;
  }
  for (std::size_t i = 0; i < schema.parts.size(); ++i) {
    const Schema& part = schema.parts[i];
    spread({joined(at.name, part.name.empty() ? fmt::format("f{}", i) : part.name), &part, nullptr,
            at.column, at.offset + part.offset, at.stride},
           cells);
    at.column += schema.flat() ? 0 : column_count(part);
  }
}

}  // namespace

bool is_plain(const Schema& value) {
  return value.kind == Schema::Kind::boolean || value.kind == Schema::Kind::string ||
         is_fixed_text(value) ||
         ((is_whole(value) || value.kind == Schema::Kind::floating) && value.bytes <= 8);
}

Schema with_names(Schema schema, const Renames& renames) {
  Renames unused = renames;
  name_parts(schema, "", unused);
  check_all_used(unused);
  return schema;
}

std::vector<Cell> cells_of(const Schema& schema, const Renames& renames) {
  std::vector<Cell> cells;
  spread({"", &schema, nullptr, 0, 0, 0}, cells);
  if (cells.empty()) {
    fail("a record without fields has no columns");
  }
  Renames unused = renames;
  for (Cell& cell : cells) {
    cell.name = renamed(unused, cell.name, cell.name);
  }
  check_all_used(unused);
  return cells;
}

void fold_name(std::string_view name, std::string& folded) {
  folded.clear();
  for (; !name.empty(); name.remove_prefix(1)) {
    const char letter = name[0];
    if (name.starts_with("\xC2\xA0") || name.starts_with("\xEF\xBB\xBF")) {
      name.remove_prefix(letter == '\xC2' ? 1 : 2);  // A no-break space, or a byte-order mark.
    } else if (letter >= 'A' && letter <= 'Z') {
      folded += static_cast<char>(letter - 'A' + 'a');
    } else if ((letter >= 'a' && letter <= 'z') || (letter >= '0' && letter <= '9') ||
               (letter & 0x80) != 0) {
      folded += letter;
    }
  }
}

std::string folded_name(std::string_view name) {
  std::string folded;
  fold_name(name, folded);
  return folded;
}

}  // namespace millrace::detail
