#include <millrace/arrow/source.hpp>
#include <millrace/containers/scalars.hpp>
#include <millrace/error.hpp>
#include <millrace/support/printable.hpp>

#include <fmt/core.h>
#include <charconv>

namespace millrace::detail {
namespace {

// Keeps the products of rows and widths within 64 bits.
constexpr std::int64_t kMostArrowRows = std::int64_t{1} << 33;

template <class Offset>
bool offsets_rise(const std::byte* first, std::size_t count) {
  unsigned falls = load<Offset>(first) < 0 ? 1 : 0;
  for (std::size_t i = 0; i < count; ++i) {
    falls |=
        load<Offset>(first + (i + 1) * sizeof(Offset)) < load<Offset>(first + i * sizeof(Offset));
  }
  return falls == 0;
}

template <class Offset>
void rebase_offsets(const std::byte* first, std::size_t count, std::uint32_t before,
                    std::uint32_t* ends) {
  const std::uint32_t shift = before - static_cast<std::uint32_t>(load<Offset>(first));
  for (std::size_t i = 0; i < count; ++i) {
    ends[i] = static_cast<std::uint32_t>(load<Offset>(first + (i + 1) * sizeof(Offset))) + shift;
  }
}

}  // namespace

ArrowSource::ArrowSource(const ArrowType& type, std::string column)
    : path(std::move(column)), children_(std::ssize(type.children)) {
  const std::string& format = type.format;
  const char* const end = format.data() + format.size();
  const auto shape = [this](Kind own, std::int64_t buffers, std::size_t width = 0) {
    kind = own;
    buffers_ = buffers;
    width_ = width;
  };
  if (std::optional<Schema> value = scalar_with_format(format)) {
    scalar = std::move(*value);
    shape(type.dictionary.empty() ? Kind::scalar : Kind::dictionary, 2, scalar.bytes);
    if (kind == Kind::dictionary && !is_whole(scalar)) {
      refuse("is a dictionary whose indices are not integers");
    }
  } else if (format == "b") {
    shape(Kind::boolean, 2);
  } else if (format == "u" || format == "z" || format == "U" || format == "Z") {
    shape(Kind::text, 3, format == "u" || format == "z" ? 4 : 8);
  } else if (format == "vu" || format == "vz") {
    shape(Kind::text, 3, kViewBytes);
  } else if ((format == "+l" || format == "+m" || format == "+L") && children_ == 1) {
    shape(Kind::list, 2, format == "+L" ? 8 : 4);
  } else if (format.starts_with("+w:") && children_ == 1 &&
             std::from_chars(format.data() + 3, end, fixed_items_).ptr == end &&
             fixed_items_ < 1U << 30) {
    shape(Kind::list, 1);
  } else if (format == "+s") {
    shape(Kind::record, 1);
  } else if (format.starts_with("+ud:") || format.starts_with("+us:")) {
    shape(Kind::choice, format[2] == 'd' ? 2 : 1, sizeof(std::int32_t));
    for (const char* at = format.data() + 3; at < end;) {
      at = std::from_chars(at + 1, end, type_ids_.emplace_back(-1)).ptr;
    }
    if (std::ssize(type_ids_) != children_) {
      refuse("is a union whose type ids do not match its children");
    }
  } else if (format != "n") {
    refuse(fmt::format("has the Arrow format '{}', which is not supported", printable(format)));
  }
}

void ArrowSource::refuse(std::string_view problem) const {
  fail(path.empty() ? fmt::format("an Arrow batch {}", problem)
                    : fmt::format("column '{}' {}", printable(path), problem));
}

void ArrowSource::check(const ArrowArray* array, Run rows) const {
  if (array == nullptr || array->offset < 0 || array->length < 0 ||
      array->offset > kMostArrowRows || array->length > kMostArrowRows) {
    refuse("is missing, or has an offset or a length that is out of range");
  }
  if (const auto length = static_cast<std::size_t>(array->length);
      rows.first > length || rows.count > length - rows.first) {
    refuse("is shorter than an offset, an index or its parent says");
  }
  const bool buffers_fit = kind == Kind::null || (has_views() ? array->n_buffers >= buffers_
                                                              : array->n_buffers == buffers_);
  if (!buffers_fit || array->n_children != children_ ||
      (buffers_ != 0 && array->buffers == nullptr) ||
      (children_ != 0 && array->children == nullptr)) {
    refuse("does not have the buffers and children of its type");
  }
  if (rows.count != 0 && ((buffers_ >= 2 && array->buffers[1] == nullptr) ||
                          (buffers_ != 0 && array->buffers[0] == nullptr &&
                           (kind == Kind::choice || array->null_count > 0)))) {
    refuse("lacks a buffer");
  }
}

std::size_t ArrowSource::alike(const ArrowArray& array, Run rows, bool& present) const {
  present = kind != Kind::null;
  if (!present || kind == Kind::choice || array.null_count == 0 || array.buffers[0] == nullptr) {
    return rows.count;
  }
  present = bit(array, 0, rows.first);
  std::size_t count = 1;
  while (count < rows.count && bit(array, 0, rows.first + count) == present) {
    ++count;
  }
  return count;
}

ArrowSource::Run ArrowSource::items(const ArrowArray& array, Run rows) const {
  if (width_ == 0) {
    return {(static_cast<std::size_t>(array.offset) + rows.first) * fixed_items_,
            rows.count * fixed_items_};
  }
  if (!(width_ == 4 ? offsets_rise<std::int32_t>
                    : offsets_rise<std::int64_t>)(value(array, rows.first), rows.count)) {
    refuse("has offsets that are negative, or fall");
  }
  const auto start = [&](std::size_t row) -> std::size_t {
    return width_ == 4 ? load<std::uint32_t>(value(array, row))
                       : load<std::uint64_t>(value(array, row));
  };
  const Run found{start(rows.first), start(rows.first + rows.count) - start(rows.first)};
  if (kind == Kind::text && found.count != 0 && array.buffers[2] == nullptr) {
    refuse("lacks a buffer");
  }
  return found;
}

void ArrowSource::write_ends(const ArrowArray& array, Run rows, std::uint32_t before,
                             std::uint32_t* ends) const {
  if (width_ != 0) {
    return (width_ == 4
                ? rebase_offsets<std::int32_t>
                : rebase_offsets<std::int64_t>)(value(array, rows.first), rows.count, before, ends);
  }
  for (std::size_t i = 0; i < rows.count; ++i) {
    ends[i] = before += static_cast<std::uint32_t>(fixed_items_);
  }
}

std::string_view ArrowSource::text(const ArrowArray& array, std::size_t row) const {
  if (!has_views()) {
    const Run letters = items(array, {row, 1});
    return letters.count == 0
               ? ""
               : std::string_view(static_cast<const char*>(array.buffers[2]) + letters.first,
                                  letters.count);
  }
  // A view is a length and then up to 12 letters, or else 4 letters, a buffer and an offset.
  const std::byte* const view = value(array, row);
  const auto [size, prefix, buffer, offset] = load<std::array<std::int32_t, 4>>(view);
  if (size >= 0 && size <= 12) {
    return {reinterpret_cast<const char*>(view) + 4, static_cast<std::size_t>(size)};
  }
  const auto* const sizes = static_cast<const std::int64_t*>(array.buffers[array.n_buffers - 1]);
  if (size < 0 || offset < 0 || buffer < 0 || buffer >= array.n_buffers - 3 || sizes == nullptr ||
      std::int64_t{offset} + size > sizes[buffer] || array.buffers[2 + buffer] == nullptr) {
    refuse("has a string view that lies outside its buffers");
  }
  return {static_cast<const char*>(array.buffers[2 + buffer]) + offset,
          static_cast<std::size_t>(size)};
}

std::size_t ArrowSource::entry(const ArrowArray& array, std::size_t row) const {
  return static_cast<std::size_t>(WholeType(scalar).load(value(array, row)));
}

std::pair<std::size_t, std::size_t> ArrowSource::member(const ArrowArray& array,
                                                        std::size_t row) const {
  const std::size_t at = static_cast<std::size_t>(array.offset) + row;
  const auto found =
      std::ranges::find(type_ids_, static_cast<const std::uint8_t*>(array.buffers[0])[at]);
  if (found == type_ids_.end()) {
    refuse("has a type id that its union lacks");
  }
  return {static_cast<std::size_t>(found - type_ids_.begin()),
          buffers_ == 2 ? load<std::uint32_t>(value(array, row)) : at};
}

}  // namespace millrace::detail
