// Records as JSON, by their schema. Boost.JSON writes the `millrace` command's documents; it would
// build a tree for each record, and could not be given bytes that are not UTF-8.
#pragma once

#include <millrace/containers/untyped.hpp>

namespace millrace::detail {

enum class Structs : std::uint8_t {
  as_arrays,
  as_objects,  // If their fields' names are known. Dates and time points are then ISO 8601.
};

/// Appends record `index` as JSON on one line. Lists and tuples are arrays, an absent value is
/// `null`, a variant is `{"ALTERNATIVE":value}` and an opaque value is a string of hex digits.
/// NaN and the infinities are strings, and bytes that are not UTF-8 become U+FFFD. The batch must
/// have passed `validate_batch`.
void append_json(std::string& out, const Schema& schema, const RawBatch& batch, std::size_t index,
                 Structs structs = Structs::as_arrays);

}  // namespace millrace::detail
