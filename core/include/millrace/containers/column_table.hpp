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

/// Lays out batches whose columns' sizes are known beforehand. A flat record has one column.
class ColumnPlacer {
 public:
  explicit ColumnPlacer(const Schema& schema);

  [[nodiscard]] std::size_t columns() const { return alignments_.size(); }
  /// The size of such a batch.
  [[nodiscard]] std::size_t bytes(std::span<const std::size_t> sizes) const;
  /// Writes all of it but the columns, and says where those start.
  void place(std::span<const std::size_t> sizes, std::byte* batch, std::byte** starts) const;

 private:
  [[nodiscard]] std::size_t start_after(std::size_t end, std::size_t column) const;

  bool flat_;
  std::vector<std::size_t> alignments_;
};

/// Memory for a batch that belongs to no thread.
class LooseBytes {
 public:
  /// Room for at least `bytes`. What it held may be lost.
  std::byte* room(std::size_t bytes);
  [[nodiscard]] std::byte* data() const { return data_.get(); }

 private:
  struct Free {
    void operator()(std::byte* data) const;
  };
  std::unique_ptr<std::byte, Free> data_;
  std::size_t capacity_ = 0;
};

/// Copies checked batches into one. Together they must be under 2 GiB.
RawBatch concatenate_batches(const Schema& schema, std::span<const RawBatch> batches,
                             LooseBytes& into);

}  // namespace millrace::detail
