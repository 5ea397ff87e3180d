#include <millrace/containers/column_table.hpp>

#include <fmt/core.h>

namespace millrace::detail {
namespace {

bool aligned_to(const std::byte* data, std::size_t alignment) {
  return reinterpret_cast<std::uintptr_t>(data) % alignment == 0;
}

/// Walks the columns in order. Each says how many values the ones inside it must hold.
class ColumnChecker {
 public:
  ColumnChecker(const RawBatch& batch, std::size_t table_bytes)
      : batch_(batch), end_(table_bytes) {}

  void check(const Schema& schema, std::size_t count) {
    switch (schema.kind) {
      case Schema::Kind::string:
        take(offsets(count, UINT32_MAX), 1, 1);
        break;
      case Schema::Kind::list:
        check(schema.parts[0], offsets(count, UINT32_MAX));
        break;
      case Schema::Kind::optional:
        check(schema.parts[0], offsets(count, 1));
        break;
      case Schema::Kind::variant:
        alternatives(schema, count);
        break;
      case Schema::Kind::columns_struct:
        for (const Schema& field : schema.parts) {
          check(field, count);
        }
        break;
      default:
        // A capture aligns to no more, and no instruction needs more.
        take(count, schema.bytes, std::min<std::size_t>(schema.alignment, kCacheLineBytes));
    }
  }

 private:
  void require(bool holds, const char* problem) const {
    if (!holds) [[unlikely]] {
      fail(fmt::format("bad batch: column {} {}", taken_ - 1, problem));
    }
  }

  const std::byte* take(std::size_t count, std::size_t stride, std::size_t alignment) {
    const ColumnExtent extent = extent_of(batch_, taken_++);
    require(extent.offset >= end_ + kLeadBytes, "overlaps what comes before it");
    end_ = std::size_t{extent.offset} + extent.bytes;
    require(end_ <= batch_.bytes, "ends outside the batch");
    require(extent.bytes == count * stride, "has the wrong number of values");
    require(aligned_to(batch_.data + extent.offset, alignment), "is not aligned");
    return batch_.data + extent.offset;
  }

  /// Returns the number of items.
  std::size_t offsets(std::size_t count, std::uint32_t longest) {
    const std::byte* ends = take(count, sizeof(std::uint32_t), alignof(std::uint32_t));
    auto previous = load<std::uint32_t>(ends - kLeadBytes);
    require(previous == 0, "has offsets that do not start at zero");
    bool good = true;
    for (std::size_t i = 0; i < count; ++i) {
      const auto end = load<std::uint32_t>(ends + i * sizeof(std::uint32_t));
      good &= end >= previous && end - previous <= longest;
      previous = end;
    }
    require(good, "has an offset that is out of range");
    return previous;
  }

  void alternatives(const Schema& schema, std::size_t count) {
    const std::byte* slots = take(count, sizeof(VariantSlot), alignof(VariantSlot));
    std::array<std::uint32_t, Schema::kMaxAlternatives> seen{};
    require(schema.parts.size() <= seen.size(), "has more than 254 alternatives");
    for (std::size_t i = 0; i < count; ++i) {
      const auto slot = load<VariantSlot>(slots + i * sizeof(VariantSlot));
      require(slot.tag < schema.parts.size(), "names an alternative that does not exist");
      require(slot.index == seen[slot.tag]++, "has a variant's values out of order");
    }
    for (std::size_t tag = 0; tag < schema.parts.size(); ++tag) {
      check(schema.parts[tag], seen[tag]);
    }
  }

  const RawBatch& batch_;
  std::size_t end_;
  std::size_t taken_ = 0;
};

bool has_tags(const Schema& schema) {
  return schema.kind == Schema::Kind::boolean || schema.kind == Schema::Kind::flat_variant ||
         (schema.kind != Schema::Kind::opaque && std::ranges::any_of(schema.parts, has_tags));
}

/// Checks `count` flat values that lie `stride` apart.
void check_tags(const Schema& schema, const std::byte* first, std::size_t count,
                std::size_t stride) {
  if (count == 0 || !has_tags(schema)) {
    return;
  }
  if (schema.kind == Schema::Kind::flat_struct) {
    for (const Schema& field : schema.parts) {
      check_tags(field, first + field.offset, count, stride);
    }
    return;
  }
  for (std::size_t i = 0; i < count; ++i) {
    const std::byte* value = first + i * stride;
    if (schema.kind == Schema::Kind::boolean) {
      if (*value > std::byte{1}) {
        fail("bad batch: a bool is neither 0 nor 1");
      }
    } else if (schema.kind == Schema::Kind::flat_array) {
      const Schema& item = schema.parts[0];
      check_tags(item, value, schema.bytes / item.bytes, item.bytes);
    } else {
      const auto tag = load<std::uint8_t>(value + schema.parts[0].offset);
      const std::size_t part = schema.kind == Schema::Kind::flat_variant ? tag + 1U : tag;
      if (part >= schema.parts.size()) {
        fail("bad batch: an optional or variant has a tag that is out of range");
      }
      if (part != 0) {
        check_tags(schema.parts[part], value + schema.parts[part].offset, 1, 0);
      }
    }
  }
}

}  // namespace

void validate_batch(const Schema& schema, const RawBatch& batch) {
  // Every record takes a byte, and the bound keeps all later products within 64 bits.
  if (batch.bytes > kMaxBufferBytes || batch.count > batch.bytes ||
      (schema.flat() && batch.count * schema.bytes != batch.bytes)) {
    fail(fmt::format("bad batch: {} bytes are not {} records", batch.bytes, batch.count));
  }
  if (batch.count == 0) {
    return;
  }
  if (!aligned_to(batch.data, schema.flat() ? schema.alignment : alignof(ColumnExtent))) {
    fail("bad batch: it is not aligned");
  }
  if (!schema.flat()) {
    const std::size_t table_bytes = column_count(schema) * sizeof(ColumnExtent);
    if (table_bytes > batch.bytes) {
      fail("bad batch: it is shorter than its column table");
    }
    ColumnChecker(batch, table_bytes).check(schema, batch.count);
  }
}

void validate_values(const Schema& schema, const RawBatch& batch) {
  if (schema.flat()) {
    check_tags(schema, batch.data, batch.count, schema.bytes);
  } else if (batch.count != 0) {
    std::size_t column = 0;
    for_each_column(schema, [&](const Schema& item) {
      const ColumnExtent extent = extent_of(batch, column++);
      check_tags(item, batch.data + extent.offset, extent.bytes / item.bytes, item.bytes);
    });
  }
}

}  // namespace millrace::detail
