#include <millrace/containers/filler.hpp>
#include <millrace/support/small_vec.hpp>

namespace millrace::detail {

FillerCore::~FillerCore() {
  if (buffer_ && columns_ == nullptr) {
    buffer_.resize(static_cast<std::size_t>(array.at - array.begin));  // Its objects are destroyed.
  }
}

[[gnu::noinline]] void FillerCore::open_columnar(BufferSource& source) {
  SmallVec<std::size_t, 16> nothing;
  nothing.resize(layout_->columns);
  std::ranges::fill(nothing, 0);
  buffer_ =
      open_columns(source, {columns_, layout_->columns}, nothing.data(), used_, layout_->alignment);
}

inline void FillerCore::span_buffer(std::size_t used) {
  const Block& block = *buffer_.block();
  array = {block.data, block.data + used,
           block.data + (block.capacity - block.capacity % layout_->stride)};
}

void FillerCore::open(BufferSource& source) {
  if (buffer_) {
    return;
  }
  if (columns_ != nullptr) {
    return open_columnar(source);
  }
  buffer_ = source.acquire(layout_->stride);
  if (layout_->destroy != nullptr) {
    buffer_.block()->destroy = layout_->destroy;
  }
  span_buffer(0);
}

void FillerCore::move_into(Buffer buffer) {
  const auto used = static_cast<std::size_t>(array.at - array.begin);
  if (used != 0) {
    std::memcpy(buffer.data(), array.begin, used);
  }
  buffer_ = std::move(buffer);
  span_buffer(used);
}

void FillerCore::renew(BufferSource& source, FunctionRef<void(Sealed)> ship,
                       const std::size_t* need) {
  if (columns_ == nullptr && !buffer_) {
    return open(source);
  }
  replace_buffer(source, ship, need);
}

[[gnu::noinline]] void FillerCore::replace_buffer(BufferSource& source,
                                                  FunctionRef<void(Sealed)> ship,
                                                  const std::size_t* need) {
  // Shipping runs other code, which may in turn give records to this filler.
  while (!empty()) {
    ship(seal());
  }
  if (columns_ != nullptr) {
    buffer_ = open_columns(source, {columns_, layout_->columns}, need, used_, layout_->alignment);
  } else {
    open(source);
  }
}

Sealed FillerCore::seal() {
  if (!buffer_) {
    return {};
  }
  const Cursor& first = columns_ != nullptr ? *columns_ : array;
  const auto bytes = static_cast<std::uint32_t>(first.at - first.begin);
  if (columns_ != nullptr) {
    seal_columns(buffer_, {columns_, layout_->columns}, used_, layout_->alignment);
  } else {
    buffer_.resize(bytes);
    array = {};
  }
  return {std::move(buffer_), bytes / layout_->stride};
}

}  // namespace millrace::detail
