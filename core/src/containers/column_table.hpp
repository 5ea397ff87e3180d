// The columns of a schema, in the order of codec.hpp.
#pragma once

#include <millrace/containers/untyped.hpp>

namespace millrace::detail {

/// Before each column lies the zero that starts its offsets.
inline constexpr std::size_t kLeadBytes = sizeof(std::uint32_t);

/// One entry of a variant's first column.
struct VariantSlot {
  std::uint32_t tag;
  std::uint32_t index;
};

/// Calls `visit` with the flat value that each column holds.
template <class Visit>
void for_each_column(const Schema& schema, Visit&& visit) {
  static const Schema offset{Schema::Kind::unsigned_integer, sizeof(std::uint32_t)};
  static const Schema slot{Schema::Kind::opaque, sizeof(VariantSlot)};
  static const Schema character{Schema::Kind::character, 1};
  if (schema.flat()) {
    visit(schema);
    return;
  }
  if (schema.kind != Schema::Kind::columns_struct) {
    visit(schema.kind == Schema::Kind::variant ? slot : offset);
  }
  if (schema.kind == Schema::Kind::string) {
    visit(character);
  }
  for (const Schema& part : schema.parts) {
    for_each_column(part, visit);
  }
}

inline std::size_t column_count(const Schema& schema) {
  std::size_t count = 0;
  for_each_column(schema, [&](const Schema&) { ++count; });
  return count;
}

inline ColumnExtent extent_of(const RawBatch& batch, std::size_t column) {
  return load<ColumnExtent>(batch.data + column * sizeof(ColumnExtent));
}

}  // namespace millrace::detail
