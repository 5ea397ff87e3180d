#include <millrace/arrow/import.hpp>
#include <millrace/containers/scalars.hpp>
#include <millrace/support/printable.hpp>

#include <fmt/core.h>
#include <numeric>

namespace millrace::detail {
namespace {

template <std::size_t Bytes>
void spread_as(const std::byte* from, std::size_t count, std::byte* to, std::size_t stride) {
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(to + i * stride, from + i * Bytes, Bytes);
  }
}

/// For each field, the number of its column.
std::vector<std::size_t> match_columns(const ArrowSource& source, const ArrowType& type,
                                       std::span<const Schema> fields) {
  const std::vector<ArrowType>& columns = type.children;
  if (columns.size() != fields.size()) {
    source.refuse(
        fmt::format("has {} columns, and the record {} fields", columns.size(), fields.size()));
  }
  std::vector<std::size_t> in_order(fields.size());
  std::iota(in_order.begin(), in_order.end(), 0);
  std::vector<std::size_t> by_name;
  for (const Schema& field : fields) {
    const auto named = std::ranges::find(columns, field.name, &ArrowType::name);
    by_name.push_back(static_cast<std::size_t>(named - columns.begin()));
  }
  if (std::ranges::is_permutation(by_name, in_order)) {
    return by_name;
  }
  for (const std::size_t i : in_order) {
    if (!fields[i].name.empty() && fields[i].name != columns[i].name &&
        by_name[i] != columns.size()) {
      source.refuse(
          fmt::format("has '{}' in another place than the record, and other names that "
                      "differ: give all columns their fields' names",
                      printable(fields[i].name)));
    }
  }
  return in_order;
}

}  // namespace

/// One array, and the part of the record that it fills.
struct ArrowImporter::Node {
  using Kind = Schema::Kind;
  using From = ArrowSource::Kind;

  /// Where flat values go. It is null while they are only checked.
  struct Slots {
    std::byte* first;
    std::size_t stride;

    [[nodiscard]] Slots from(std::size_t row, std::size_t offset = 0) const {
      return {first != nullptr ? first + row * stride + offset : nullptr, stride};
    }
  };

  Node(const ArrowType& type, std::string path, const Schema& of, std::size_t first_column,
       Columns& all)
      : source(type, std::move(path)),
        whole(of),
        value(inside_optional(of) != nullptr ? *inside_optional(of) : of),
        column(first_column + (of.kind == Kind::optional ? 1 : 0)),
        columns(all) {
    if (source.kind == From::dictionary) {
      children.emplace_back(type.dictionary[0], source.path, whole, first_column, all);
    } else if (source.path.empty() && source.kind == From::record && type.children.size() == 1 &&
               !is_struct(of)) {
      unwraps = true;
      children.emplace_back(type.children[0], path_of(type.children[0]), whole, first_column, all);
    } else if (!connect(type)) {
      source.refuse(
          fmt::format("has the Arrow format '{}', which does not go into a field of type {}{}",
                      printable(type.format), value.text(), value.names()));
    }
  }

  [[nodiscard]] std::string path_of(const ArrowType& child) const {
    return (source.path.empty() ? "" : source.path + '.') + (child.name.empty() ? "?" : child.name);
  }

  bool connect(const ArrowType& type) {
    const auto add_children = [&](std::span<const Schema> parts, std::size_t next) {
      children.reserve(parts.size());
      for (std::size_t i = 0; i < parts.size(); ++i) {
        const ArrowType& child = type.children[order.empty() ? i : order[i]];
        children.emplace_back(child, path_of(child), parts[i], next, columns);
        next += column_count(parts[i]);
      }
      return true;
    };
    switch (source.kind) {
      case From::boolean:
        return value.kind == Kind::boolean;
      case From::scalar:
        conversion = ScalarConversion::between(source.scalar, value);
        return conversion.has_value();
      case From::text:
        return value.kind == Kind::string || is_fixed_text(value);
      case From::list:
        return (value.kind == Kind::list || value.kind == Kind::flat_array) &&
               add_children(value.parts, column + 1);
      case From::record:
        order = is_struct(value) ? match_columns(source, type, value.parts) : order;
        return is_struct(value) && add_children(value.parts, column);
      case From::choice:
        return (value.kind == Kind::variant || value.kind == Kind::flat_variant) &&
               alternatives_of(value).size() == type.children.size() &&
               add_children(alternatives_of(value), column + 1);
      default:
        return &value != &whole;
    }
  }

  std::byte* take(std::size_t at, std::size_t bytes) const {
    const std::size_t before = std::exchange(columns.sizes[at], columns.sizes[at] + bytes);
    return columns.writing ? columns.starts[at] + before : nullptr;
  }
  [[nodiscard]] std::uint32_t* take_ends(std::size_t at, std::size_t count) const {
    return reinterpret_cast<std::uint32_t*>(take(at, count * sizeof(std::uint32_t)));
  }
  [[nodiscard]] Slots take_slots(std::size_t count, std::size_t bytes) const {
    std::byte* const first = take(column, count * bytes);
    const bool all_written = conversion && bytes == value.bytes;
    if (first != nullptr && !all_written) {
      std::memset(first, 0, count * bytes);
    }
    return {first, bytes};
  }

  /// Adds rows to its columns.
  void append(const ArrowArray* array, Run rows) {
    if (whole.flat()) {
      return place(array, rows, take_slots(rows.count, whole.bytes));
    }
    for_each_run(array, rows, [&](Run run, bool present) {
      if (present && source.kind == From::dictionary) {
        for (std::size_t row = run.first; row != run.first + run.count; ++row) {
          children[0].append(array->dictionary, {source.entry(*array, row), 1});
        }
        return;
      }
      if (present && unwraps) {
        return children[0].append(array->children[0], within(*array, run));
      }
      if (std::uint32_t* ends = &value != &whole ? take_ends(column - 1, run.count) : nullptr) {
        present ? std::iota(ends, ends + run.count, ends[-1] + 1)
                : void(std::fill_n(ends, run.count, ends[-1]));
      }
      if (present) {
        append_values(*array, run);
      }
    });
  }

  /// Puts rows into a flat value's place, which holds zeros.
  void place(const ArrowArray* array, Run rows, Slots slots) {
    for_each_run(array, rows, [&](Run run, bool present) {
      const Slots own = slots.from(run.first - rows.first);
      if (present && source.kind == From::dictionary) {
        for (std::size_t i = 0; i < run.count; ++i) {
          children[0].place(array->dictionary, {source.entry(*array, run.first + i), 1},
                            own.from(i));
        }
      } else if (present && unwraps) {
        children[0].place(array->children[0], within(*array, run), own);
      } else if (present) {
        for (std::size_t i = 0; &value != &whole && own.first != nullptr && i < run.count; ++i) {
          *own.from(i, whole.parts[0].offset).first = std::byte{1};
        }
        place_values(*array, run, own.from(0, &value != &whole ? value.offset : 0));
      }
    });
  }

  void for_each_run(const ArrowArray* array, Run rows, auto visit) const {
    source.check(array, rows);
    while (rows.count != 0) {
      bool present = false;
      const std::size_t count = source.alike(*array, rows, present);
      if (!present && &value == &whole) {
        source.refuse("has a null, and its field is not optional");
      }
      visit(Run{rows.first, count}, present);
      rows = {rows.first + count, rows.count - count};
    }
  }

  /// A struct's offset counts for its children too.
  static Run within(const ArrowArray& array, Run rows) {
    return {static_cast<std::size_t>(array.offset) + rows.first, rows.count};
  }

  void append_values(const ArrowArray& array, Run rows) {
    if (value.flat()) {
      place_values(array, rows, take_slots(rows.count, value.bytes));
    } else if (source.kind == From::record) {
      for (std::size_t i = 0; i < children.size(); ++i) {
        children[i].append(array.children[order[i]], within(array, rows));
      }
    } else if (source.kind == From::choice) {
      for (std::size_t row = rows.first; row != rows.first + rows.count; ++row) {
        const auto [tag, at] = source.member(array, row);
        if (std::byte* slot = take(column, sizeof(VariantSlot))) {
          ::new (slot) VariantSlot{static_cast<std::uint32_t>(tag), children[tag].chosen++};
        }
        children[tag].append(array.children[tag], {at, 1});
      }
    } else if (source.has_views()) {
      std::uint32_t* const ends = take_ends(column, rows.count);
      for (std::size_t i = 0; i < rows.count; ++i) {
        const std::string_view text = source.text(array, rows.first + i);
        if (std::byte* letters = take(column + 1, text.size())) {
          std::memcpy(letters, text.data(), text.size());
          ends[i] = static_cast<std::uint32_t>(columns.sizes[column + 1]);
        }
      }
    } else {
      const Run items = source.items(array, rows);
      if (std::uint32_t* ends = take_ends(column, rows.count)) {
        source.write_ends(array, rows, ends[-1], ends);
      }
      if (source.kind == From::list) {
        children[0].append(array.children[0], items);
      } else if (std::byte* letters = take(column + 1, items.count);
                 letters != nullptr && items.count != 0) {
        std::memcpy(letters, static_cast<const std::byte*>(array.buffers[2]) + items.first,
                    items.count);
      }
    }
  }

  void place_values(const ArrowArray& array, Run rows, Slots slots) {
    if (source.kind == From::scalar) {
      return place_scalars(source.value(array, rows.first), rows.count, slots);
    }
    if (source.kind == From::record) {
      for (std::size_t i = 0; i < children.size(); ++i) {
        children[i].place(array.children[order[i]], within(array, rows),
                          slots.from(0, value.parts[i].offset));
      }
      return;
    }
    for (std::size_t i = 0; i < rows.count; ++i) {
      place_one(array, rows.first + i, slots.from(i));
    }
  }

  void place_one(const ArrowArray& array, std::size_t row, Slots slot) {
    if (source.kind == From::choice) {
      const auto [tag, at] = source.member(array, row);
      if (slot.first != nullptr) {
        slot.first[value.parts[0].offset] = static_cast<std::byte>(tag);
      }
      children[tag].place(array.children[tag], {at, 1}, slot.from(0, value.parts[tag + 1].offset));
    } else if (source.kind == From::list) {
      const Run items = source.items(array, {row, 1});
      const std::size_t item_bytes = value.parts[0].bytes;
      if (items.count != value.bytes / item_bytes) {
        source.refuse(fmt::format("has a list of {} items for an array of {}", items.count,
                                  value.bytes / item_bytes));
      }
      children[0].place(array.children[0], items, {slot.first, item_bytes});
    } else if (source.kind == From::text) {
      const std::string_view text = source.text(array, row);
      if (text.size() > value.bytes) {
        source.refuse(
            fmt::format("has a text of {} bytes for a field of {}", text.size(), value.bytes));
      }
      if (slot.first != nullptr) {
        std::memcpy(slot.first, text.data(), text.size());
      }
    } else if (slot.first != nullptr) {
      *slot.first = static_cast<std::byte>(ArrowSource::bit(array, 1, row));
    }
  }

  void place_scalars(const std::byte* from, std::size_t count, Slots slots) const {
    const std::size_t bytes = source.scalar.bytes;
    if (conversion->copies() && slots.first == nullptr) {
      return;
    }
    if (conversion->copies() && slots.stride == bytes) {
      std::memcpy(slots.first, from, count * bytes);
    } else if (conversion->copies() && (bytes == 8 || bytes == 4)) {
      (bytes == 8 ? spread_as<8> : spread_as<4>)(from, count, slots.first, slots.stride);
    } else {
      std::array<std::byte, sizeof(Wide)> nowhere;
      for (std::size_t i = 0; i < count; ++i) {
        if (!conversion->convert(from + i * bytes,
                                 slots.first != nullptr ? slots.from(i).first : nowhere.data())) {
          source.refuse(fmt::format("has a value that a field of type {}{} cannot hold exactly",
                                    value.text(), value.names()));
        }
      }
    }
  }

  void restart() {
    chosen = 0;
    std::ranges::for_each(children, &Node::restart);
  }

  ArrowSource source;
  const Schema& whole;
  const Schema& value;  // Without the optional around it, if there is one.
  std::size_t column;   // The value's first. An optional in columns has the one before.
  Columns& columns;
  std::vector<Node> children;
  std::vector<std::size_t> order;  // Of a struct's columns.
  std::optional<ScalarConversion> conversion;
  std::uint32_t chosen = 0;  // How often a variant has had this alternative.
  bool unwraps = false;      // It is a record batch, and the record is its only column.
};

ArrowImporter::ArrowImporter(const ArrowType& type, Schema schema)
    : schema_(std::move(schema)),
      placer_(schema_),
      columns_{std::vector<std::size_t>(placer_.columns()),
               std::vector<std::byte*>(placer_.columns())} {
  const bool wraps = type.format != "+s" && is_struct(schema_) && schema_.parts.size() == 1;
  if (wraps && schema_.flat() && schema_.bytes != schema_.parts[0].bytes) {
    fail("an Arrow array that is no struct does not go into a struct with padding");
  }
  root_ = std::make_unique<Node>(type, "", wraps ? schema_.parts[0] : schema_, 0, columns_);
}

ArrowImporter::~ArrowImporter() = default;

std::size_t ArrowImporter::measure(const ArrowArray& array, Run rows) {
  columns_.writing = false;
  std::ranges::fill(columns_.sizes, 0);
  root_->append(&array, rows);
  return placer_.bytes(columns_.sizes);
}

std::pair<ArrowImporter::Run, std::size_t> ArrowImporter::measure_some(const ArrowArray& array,
                                                                       std::size_t first,
                                                                       std::size_t most_bytes) {
  const std::size_t left = static_cast<std::size_t>(array.length) - first;
  // The guess is from the last batch's rows, so this mostly measures once.
  for (bool may_grow = true;; may_grow = false) {
    const Run rows{first, std::min(left, rows_that_fit_)};
    const std::size_t bytes = measure(array, rows);
    rows_that_fit_ = std::max<std::size_t>(
        1, static_cast<std::size_t>(Wide{rows.count} * (most_bytes - most_bytes / 16) /
                                    std::max<std::size_t>(bytes, 1)));
    const bool too_few = may_grow && rows.count != left && rows_that_fit_ > 2 * rows.count;
    if ((bytes <= most_bytes && !too_few) || (rows.count == 1 && !too_few)) {
      return {rows, bytes};
    }
  }
}

void ArrowImporter::write(const ArrowArray& array, Run rows, std::byte* to) {
  placer_.place(columns_.sizes, to, columns_.starts.data());
  columns_.writing = true;
  std::ranges::fill(columns_.sizes, 0);
  root_->restart();
  root_->append(&array, rows);
}

RawBatch BatchConverter::convert(const RawBatch& batch, LooseBytes& into) {
  const ArrowArray& shown = image_.show(batch);
  const std::size_t bytes = importer_.measure(shown, {0, batch.count});
  if (bytes > kMaxBufferBytes) {
    fail("a batch would be over the limit of 2 GiB in this program's type");
  }
  importer_.write(shown, {0, batch.count}, into.room(bytes));
  return {into.data(), bytes, batch.count};
}

}  // namespace millrace::detail
