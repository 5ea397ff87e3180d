// Fields by name.
#pragma once

#include <millrace/containers/schema.hpp>
#include <millrace/formats/options.hpp>

namespace millrace::detail {

/// `schema` with a name for each field of its structs and tuples: its own, `f0` and so on, or what
/// `renames` gives it. Throws `Error` if that names a field which does not exist.
Schema with_names(Schema schema, const Renames& renames);

/// What two names must share to be one: their letters and digits, in lower case if they are ASCII.
void fold_name(std::string_view name, std::string& folded);
std::string folded_name(std::string_view name);

/// One cell of a record whose nested structs are spread out.
struct Cell {
  std::string name;
  const Schema* whole;
  const Schema* value;  // Without the optional around it, if there is one.
  std::size_t column;   // Its first.
  std::size_t offset;   // If it is flat: within the values of that column,
  std::size_t stride;   // and their size.

  [[nodiscard]] bool optional() const { return whole != value; }
};

/// The cells point into `schema`. Throws `Error` if one is no number, bool, text or time.
std::vector<Cell> cells_of(const Schema& schema, const Renames& renames);

/// Whether a value can be written as one piece of text.
bool is_plain(const Schema& value);

}  // namespace millrace::detail
