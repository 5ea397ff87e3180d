#include <millrace/containers/column_table.hpp>

namespace millrace::detail {
namespace {

/// Whether every byte of a flat value means something.
bool is_dense(const Schema& schema) {
  switch (schema.kind) {
    case Schema::Kind::flat_optional:
    case Schema::Kind::flat_variant:
      return false;
    case Schema::Kind::flat_array:
      return is_dense(schema.parts[0]);
    case Schema::Kind::flat_struct: {
      std::size_t covered = 0;
      for (const Schema& field : schema.parts) {
        covered += field.bytes;
      }
      return covered == schema.bytes && std::ranges::all_of(schema.parts, is_dense);
    }
    default:
      return true;
  }
}

template <std::size_t Bytes>
void copy_strided(const std::byte* from, std::byte* to, std::size_t count, std::size_t stride) {
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(to + i * stride, from + i * stride, Bytes);
  }
}

/// Copies all but the padding of `count` flat values that lie `stride` apart.
void copy_fields(const Schema& schema, const std::byte* from, std::byte* to, std::size_t count,
                 std::size_t stride) {
  const bool dense = is_dense(schema);
  if (dense && (schema.bytes == 4 || schema.bytes == 8)) {
    (schema.bytes == 4 ? copy_strided<4> : copy_strided<8>)(from, to, count, stride);
    return;
  }
  if (!dense && schema.kind == Schema::Kind::flat_struct) {
    for (const Schema& field : schema.parts) {
      copy_fields(field, from + field.offset, to + field.offset, count, stride);
    }
    return;
  }
  for (std::size_t at = 0; at < count * stride; at += stride) {
    if (dense) {
      std::memcpy(to + at, from + at, schema.bytes);
    } else if (schema.kind == Schema::Kind::flat_array) {
      const Schema& item = schema.parts[0];
      copy_fields(item, from + at, to + at, schema.bytes / item.bytes, item.bytes);
    } else {
      const std::size_t tag_at = at + schema.parts[0].offset;
      to[tag_at] = from[tag_at];
      const auto tag = load<std::uint8_t>(to + tag_at);
      const std::size_t part = schema.kind == Schema::Kind::flat_variant ? tag + 1U : tag;
      if (part != 0 && part < schema.parts.size()) {
        const Schema& held = schema.parts[part];
        copy_fields(held, from + at + held.offset, to + at + held.offset, 1, held.bytes);
      }
    }
  }
}

void copy_column(const Schema& item, const std::byte* from, std::byte* to, std::size_t bytes) {
  if (is_dense(item)) {
    std::memcpy(to, from, bytes);
  } else if (bytes != 0) {
    std::memset(to, 0, bytes);
    copy_fields(item, from, to, bytes / item.bytes, item.bytes);
  }
}

/// A schema's text has no alignments, but a type's alignment always divides its size.
std::size_t compact_offset(std::size_t end, const Schema& item, std::size_t most_alignment) {
  const std::size_t alignment =
      std::clamp<std::size_t>(item.bytes & -item.bytes, 8, most_alignment);
  return (end + kLeadBytes + alignment - 1) & ~(alignment - 1);
}

}  // namespace

std::size_t compacted_bytes(const Schema& schema, const RawBatch& batch,
                            std::size_t most_alignment) {
  if (schema.flat() || batch.count == 0) {
    return batch.count * schema.bytes;
  }
  std::size_t end = column_count(schema) * sizeof(ColumnExtent);
  std::size_t column = 0;
  for_each_column(schema, [&](const Schema& item) {
    end = compact_offset(end, item, most_alignment) + extent_of(batch, column++).bytes;
  });
  return end;
}

void compact_batch(const Schema& schema, const RawBatch& batch, std::byte* to,
                   std::size_t most_alignment) {
  if (batch.count == 0) {
    return;
  }
  if (schema.flat()) {
    copy_column(schema, batch.data, to, batch.count * schema.bytes);
    return;
  }
  std::size_t end = column_count(schema) * sizeof(ColumnExtent);
  std::size_t column = 0;
  for_each_column(schema, [&](const Schema& item) {
    const ColumnExtent from = extent_of(batch, column);
    const ColumnExtent extent{static_cast<std::uint32_t>(compact_offset(end, item, most_alignment)),
                              from.bytes};
    std::memcpy(to + column++ * sizeof(extent), &extent, sizeof(extent));
    std::memset(to + end, 0, extent.offset - end);
    copy_column(item, batch.data + from.offset, to + extent.offset, from.bytes);
    end = std::size_t{extent.offset} + extent.bytes;
  });
}

}  // namespace millrace::detail
