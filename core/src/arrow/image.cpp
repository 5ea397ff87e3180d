#include <millrace/arrow/image.hpp>
#include <millrace/containers/scalars.hpp>
#include <millrace/support/printable.hpp>

#include <fmt/core.h>

namespace millrace::detail {
namespace {

/// Where an array has no value: in place of its number in the batch's column.
constexpr std::int32_t kHole = -1;
/// What the columns of a batch without records are.
alignas(16) constexpr std::array<std::byte, 32> kNoValues{};

/// Flat values that lie `stride` apart.
struct Strided {
  const std::byte* first;
  std::size_t stride;

  const std::byte* operator[](std::size_t index) const { return first + index * stride; }
  [[nodiscard]] Strided part(const Schema& field) const { return {first + field.offset, stride}; }
};

template <class T>
T* scratch_of(LooseBytes& memory, std::size_t count) {
  return reinterpret_cast<T*>(memory.room(count * sizeof(T)));
}

/// Returns how many bits are set.
std::size_t pack_bits(std::byte* to, std::size_t count, auto is_set) {
  std::size_t set = 0;
  for (std::size_t first = 0; first < count; first += 8) {
    unsigned bits = 0;
    for (std::size_t i = first; i < std::min(first + 8, count); ++i) {
      bits |= (is_set(i) ? 1U : 0U) << (i - first);
    }
    to[first / 8] = static_cast<std::byte>(bits);
    set += static_cast<std::size_t>(std::popcount(bits));
  }
  return set;
}

template <std::size_t Bytes>
void close_up_as(Strided from, std::size_t count, std::byte* to) {
#pragma GCC unroll 4
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(to + i * Bytes, from[i], Bytes);
  }
}

/// The same values side by side.
const std::byte* close_up(Strided from, std::size_t bytes, std::size_t count, LooseBytes& memory) {
  if (from.stride == bytes) {
    return from.first;
  }
  std::byte* const to = memory.room(count * bytes);
  if (bytes == 8 || bytes == 4) {
    (bytes == 8 ? close_up_as<8> : close_up_as<4>)(from, count, to);
    return to;
  }
  for (std::size_t i = 0; i < count; ++i) {
    std::memcpy(to + i * bytes, from[i], bytes);
  }
  return to;
}

struct HandedArray {
  std::shared_ptr<const void> owner;
  std::vector<ArrowOwner<ArrowArray>> children;
  std::vector<ArrowArray*> pointers;
};

}  // namespace

struct ArrowImage::Node {
  using Kind = Schema::Kind;

  /// With no schema, it is the struct around a record that is none.
  Node(const Schema* of, const ArrowType& type, std::size_t& next_column) : name(type.name) {
    if (of != nullptr && inside_optional(*of) != nullptr) {
      optional = std::exchange(of, inside_optional(*of));
      next_column += optional->flat() ? 0 : 1;
    }
    schema = of;
    column = next_column;
    array.buffers = buffers.data();
    array.n_buffers = type.format == "u" || type.format == "z"       ? 3
                      : type.format == "+l" || type.format[0] != '+' ? 2
                                                                     : 1;
    if (of == nullptr) {
      return;
    }
    next_column += of->kind == Kind::string ? 2 : of->kind == Kind::columns_struct ? 0 : 1;
    std::size_t no_column = 0;
    const auto parts = of->kind == Kind::flat_variant ? alternatives_of(*of) : of->parts;
    for (std::size_t i = 0; i < type.children.size(); ++i) {
      add_child(parts[i], type.children[i], of->flat() ? no_column : next_column);
    }
    if (const auto shown = scalar_with_format(type.format); shown && is_whole(*of)) {
      conversion = ScalarConversion::between(*of, *shown);
      shown_bytes = shown->bytes;
    }
  }

  void add_child(const Schema& of, const ArrowType& type, std::size_t& next_column) {
    pointers.push_back(
        &children.emplace_back(std::make_unique<Node>(&of, type, next_column))->array);
    array.n_children = std::ssize(pointers);
    array.children = pointers.data();
  }

  void start(std::size_t count) {
    array.length = static_cast<std::int64_t>(count);
    array.null_count = 0;
    buffers[0] = nullptr;
  }

  void mark_nulls(std::size_t count, auto is_present) {
    const std::size_t nulls = count - pack_bits(validity.room(count / 8 + 1), count, is_present);
    array.null_count = static_cast<std::int64_t>(nulls);
    buffers[0] = nulls != 0 ? validity.data() : nullptr;
  }

  /// `count` values of `bytes`, with zeros where `find(i)` gives null.
  Strided gather(std::size_t bytes, std::size_t count, LooseBytes& memory, auto find) {
    std::byte* const to = memory.room(count * bytes);
    for (std::size_t i = 0; i < count; ++i) {
      const std::byte* const from = find(i);
      from != nullptr ? std::memcpy(to + i * bytes, from, bytes)
                      : std::memset(to + i * bytes, 0, bytes);
    }
    return {to, bytes};
  }

  void show_flat(Strided values, std::size_t count) {
    start(count);
    if (optional != nullptr) {
      const auto present = [tags = values.part(optional->parts[0])](std::size_t i) {
        return *tags[i] != std::byte{0};
      };
      mark_nulls(count, present);
      values = values.part(*schema);
      if (array.null_count != 0) {
        values = gather(schema->bytes, count, unwrapped,
                        [&](std::size_t i) { return present(i) ? values[i] : nullptr; });
      }
    }
    show_flat_values(values, count);
  }

  void show_flat_values(Strided values, std::size_t count) {
    if (schema->kind == Kind::flat_struct) {
      for (std::size_t i = 0; i < children.size(); ++i) {
        children[i]->show_flat(values.part(schema->parts[i]), count);
      }
    } else if (is_fixed_text(*schema)) {
      show_fixed_text(values, count);
    } else if (schema->kind == Kind::flat_array) {
      const std::size_t item_bytes = schema->parts[0].bytes;
      children[0]->show_flat({close_up(values, schema->bytes, count, converted), item_bytes},
                             count * (schema->bytes / item_bytes));
    } else if (schema->kind == Kind::flat_variant) {
      const std::byte* const tags = close_up(values.part(schema->parts[0]), 1, count, converted);
      buffers[0] = tags;
      for (std::size_t tag = 0; tag < children.size(); ++tag) {
        const Schema& part = schema->parts[tag + 1];
        const auto find = [&](std::size_t i) {
          return static_cast<std::size_t>(tags[i]) == tag ? values.part(part)[i] : nullptr;
        };
        children[tag]->show_flat(gather(part.bytes, count, children[tag]->picked, find), count);
      }
    } else if (schema->kind == Kind::boolean) {
      pack_bits(converted.room(count / 8 + 1), count,
                [values](std::size_t i) { return *values[i] != std::byte{0}; });
      buffers[1] = converted.data();
    } else if (conversion && !conversion->copies()) {
      std::byte* const to = converted.room(count * shown_bytes);
      for (std::size_t i = 0; i < count; ++i) {
        if (!conversion->convert(values[i], to + i * shown_bytes)) {
          fail(fmt::format("field '{}' has a time that is out of Arrow's range", printable(name)));
        }
      }
      buffers[1] = to;
    } else {
      buffers[1] = close_up(values, schema->bytes, count, converted);
    }
  }

  void show_fixed_text(Strided values, std::size_t count) {
    auto* const ends = scratch_of<std::int32_t>(offsets, count + 1);
    char* const letters = scratch_of<char>(converted, count * schema->bytes);
    ends[0] = 0;
    for (std::size_t i = 0; i < count; ++i) {
      const std::string_view text(reinterpret_cast<const char*>(values[i]), schema->bytes);
      const std::size_t size = text.copy(letters + ends[i], text.find_last_not_of('\0') + 1);
      ends[i + 1] = ends[i] + static_cast<std::int32_t>(size);
    }
    buffers[1] = ends;
    buffers[2] = letters;
  }

  /// Shows the values that `picks` numbers, in rising order, or else the first `count`.
  void show(const RawBatch& batch, const std::int32_t* picks, std::size_t count) {
    const auto data = [&](std::size_t at) {
      return batch.count != 0 ? batch.data + extent_of(batch, at).offset : &kNoValues[16];
    };
    const auto ends_in = [&](std::size_t at) {
      return reinterpret_cast<const std::int32_t*>(data(at));
    };
    const auto pick = [&](std::size_t i) {
      return picks != nullptr ? picks[i] : static_cast<std::int32_t>(i);
    };
    const auto flat_values = [&](std::size_t bytes) {
      const Strided all{data(column), bytes};
      return picks == nullptr ? all : gather(bytes, count, picked, [&](std::size_t i) {
        return picks[i] != kHole ? all[static_cast<std::size_t>(picks[i])] : nullptr;
      });
    };
    if (optional != nullptr && optional->flat()) {
      return show_flat(flat_values(optional->bytes), count);
    }
    start(count);
    if (optional != nullptr &&
        (picks != nullptr || ends_in(column - 1)[array.length - 1] != array.length)) {
      const std::int32_t* const ends = ends_in(column - 1);
      auto* const present = scratch_of<std::int32_t>(unwrapped, count);
      for (std::size_t i = 0; i < count; ++i) {
        const std::int32_t at = pick(i);
        present[i] = at != kHole && ends[at] != ends[at - 1] ? ends[at - 1] : kHole;
      }
      mark_nulls(count, [present](std::size_t i) { return present[i] != kHole; });
      picks = present;
    }

    if (schema->flat()) {
      show_flat_values(flat_values(schema->bytes), count);
    } else if (schema->kind == Kind::columns_struct) {
      for (const auto& child : children) {
        child->show(batch, picks, count);
      }
    } else if (schema->kind == Kind::variant) {
      const auto* const slots = reinterpret_cast<const VariantSlot*>(data(column));
      auto* const tags = scratch_of<std::uint8_t>(converted, count);
      auto* const own = scratch_of<std::int32_t>(offsets, count);
      for (std::size_t tag = 0; tag < children.size(); ++tag) {
        for (std::size_t i = 0; i < count; ++i) {
          const VariantSlot slot = pick(i) != kHole ? slots[pick(i)] : VariantSlot{0, ~0U};
          tags[i] = static_cast<std::uint8_t>(slot.tag);
          own[i] = slot.tag == tag ? static_cast<std::int32_t>(slot.index) : kHole;
        }
        children[tag]->show(batch, own, count);
      }
      buffers[0] = tags;
    } else {
      const std::int32_t* starts = ends_in(column) - 1;
      if (picks != nullptr) {
        auto* const spread = scratch_of<std::int32_t>(offsets, count + 1);
        spread[0] = 0;
        for (std::size_t i = 0; i < count; ++i) {
          spread[i + 1] = picks[i] != kHole ? starts[picks[i] + 1] : spread[i];
        }
        starts = spread;
      }
      buffers[1] = starts;
      if (schema->kind == Kind::string) {
        buffers[2] = data(column + 1);
      } else {
        children[0]->show(batch, nullptr, static_cast<std::size_t>(starts[count]));
      }
    }
  }

  std::string name;
  const Schema* schema = nullptr;
  const Schema* optional = nullptr;  // Around it.
  std::size_t column = 0;            // Its first. An optional in columns has the one before.
  std::optional<ScalarConversion> conversion;
  std::size_t shown_bytes = 0;
  std::vector<std::unique_ptr<Node>> children;

  ArrowArray array{};
  std::array<const void*, 3> buffers{};
  std::vector<ArrowArray*> pointers;
  LooseBytes picked;
  LooseBytes unwrapped;
  LooseBytes validity;
  LooseBytes offsets;
  LooseBytes converted;
};

ArrowImage::ArrowImage(const Schema& schema, const ArrowType& type) {
  std::size_t column = 0;
  root_ = std::make_unique<Node>(is_struct(schema) ? &schema : nullptr, type, column);
  if (!is_struct(schema)) {
    root_->add_child(schema, type.children[0], column);
  }
}

ArrowImage::~ArrowImage() = default;

const ArrowArray& ArrowImage::show(const RawBatch& batch) {
  root_->start(batch.count);
  Node& record = root_->schema != nullptr ? *root_ : *root_->children[0];
  if (const Schema& whole = record.optional != nullptr ? *record.optional : *record.schema;
      whole.flat()) {
    record.show_flat({batch.count != 0 ? batch.data : kNoValues.data(), whole.bytes}, batch.count);
  } else {
    record.show(batch, nullptr, batch.count);
  }
  return root_->array;
}

void hand_over(const ArrowArray& shown, const std::shared_ptr<const void>& owner, ArrowArray& out) {
  const auto children = static_cast<std::size_t>(shown.n_children);
  auto own = std::make_unique<HandedArray>(
      HandedArray{owner, std::vector<ArrowOwner<ArrowArray>>(children)});
  own->pointers.reserve(children);
  for (std::size_t i = 0; i < children; ++i) {
    hand_over(*shown.children[i], owner, *own->pointers.emplace_back(&own->children[i]));
  }
  out = shown;
  out.children = own->pointers.data();
  out.release = [](ArrowArray* spent) {
    delete static_cast<HandedArray*>(spent->private_data);
    spent->release = nullptr;
  };
  out.private_data = own.release();
}

}  // namespace millrace::detail
