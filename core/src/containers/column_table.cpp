#include <millrace/containers/column_table.hpp>

namespace millrace::detail {
namespace {

/// Appends to the columns of `schema` from `column` on, and moves past them.
void append_columns_of(const Schema& schema, const RawBatch& batch, std::size_t& column,
                       std::span<std::byte* const> starts, std::span<std::size_t> filled) {
  using Kind = Schema::Kind;
  const auto take = [&] {
    const ColumnExtent extent = extent_of(batch, column);
    std::byte* const to = starts[column] + filled[column];
    std::memcpy(to, batch.data + extent.offset, extent.bytes);
    filled[column++] += extent.bytes;
    return std::span(reinterpret_cast<std::uint32_t*>(to), extent.bytes / sizeof(std::uint32_t));
  };
  if (schema.flat()) {
    take();
    return;
  }
  if (schema.kind == Kind::variant) {
    std::array<std::uint32_t, Schema::kMaxAlternatives> before;
    for (std::size_t tag = 0, first = column + 1; tag < schema.parts.size(); ++tag) {
      std::size_t stride = 0;
      for_each_column(schema.parts[tag],
                      [&](const Schema& item) { stride = stride != 0 ? stride : item.bytes; });
      before[tag] = static_cast<std::uint32_t>(filled[first] / stride);
      first += column_count(schema.parts[tag]);
    }
    const auto slots = take();
    for (std::size_t at = 0; at < slots.size(); at += 2) {
      slots[at + 1] += before[slots[at]];
    }
  } else if (schema.kind != Kind::columns_struct) {
    const auto ends = take();
    const std::uint32_t before = ends.data()[-1];
    for (std::uint32_t& end : ends) {
      end += before;
    }
  }
  if (schema.kind == Kind::string) {
    take();
  }
  for (const Schema& part : schema.parts) {
    append_columns_of(part, batch, column, starts, filled);
  }
}

}  // namespace

// A schema's text has no alignments, but a type's alignment always divides its size.
ColumnPlacer::ColumnPlacer(const Schema& schema) : flat_(schema.flat()) {
  for_each_column(schema, [this](const Schema& item) {
    alignments_.push_back(std::clamp<std::size_t>(item.bytes & -item.bytes, 8, kMostAlignment));
  });
}

std::size_t ColumnPlacer::start_after(std::size_t end, std::size_t column) const {
  return (end + kLeadBytes + alignments_[column] - 1) & -alignments_[column];
}

std::size_t ColumnPlacer::bytes(std::span<const std::size_t> sizes) const {
  if (flat_) {
    return sizes[0];
  }
  std::size_t end = columns() * sizeof(ColumnExtent);
  for (std::size_t column = 0; column < columns(); ++column) {
    end = start_after(end, column) + sizes[column];
  }
  return end;
}

void ColumnPlacer::place(std::span<const std::size_t> sizes, std::byte* batch,
                         std::byte** starts) const {
  starts[0] = batch;
  std::size_t end = columns() * sizeof(ColumnExtent);
  for (std::size_t column = 0; !flat_ && column < columns(); ++column) {
    const ColumnExtent extent{static_cast<std::uint32_t>(start_after(end, column)),
                              static_cast<std::uint32_t>(sizes[column])};
    std::memcpy(batch + column * sizeof(extent), &extent, sizeof(extent));
    std::memset(batch + end, 0, extent.offset - end);
    starts[column] = batch + extent.offset;
    end = std::size_t{extent.offset} + extent.bytes;
  }
}

void LooseBytes::Free::operator()(std::byte* data) const {
  ::operator delete(data, std::align_val_t{kMostAlignment});
}

std::byte* LooseBytes::room(std::size_t bytes) {
  if (bytes > capacity_ || !data_) {
    const std::size_t capacity = std::max(bytes, capacity_ + capacity_ / 2);
    data_.reset(
        static_cast<std::byte*>(::operator new(capacity, std::align_val_t{kMostAlignment})));
    capacity_ = capacity;
  }
  return data_.get();
}

RawBatch concatenate_batches(const Schema& schema, std::span<const RawBatch> batches,
                             LooseBytes& into) {
  const ColumnPlacer placer(schema);
  std::vector<std::size_t> sizes(placer.columns());
  RawBatch all;
  for (const RawBatch& batch : batches) {
    all.count += batch.count;
    for (std::size_t column = 0; column < sizes.size(); ++column) {
      sizes[column] += schema.flat() ? batch.bytes : extent_of(batch, column).bytes;
    }
  }
  all.bytes = placer.bytes(sizes);
  std::vector<std::byte*> starts(sizes.size());
  placer.place(sizes, into.room(all.bytes), starts.data());
  all.data = into.data();
  std::ranges::fill(sizes, 0);
  for (const RawBatch& batch : batches) {
    if (std::size_t column = 0; schema.flat()) {
      starts[0] = std::copy_n(batch.data, batch.bytes, starts[0]);
    } else {
      append_columns_of(schema, batch, column, starts, sizes);
    }
  }
  return all;
}

}  // namespace millrace::detail
