#include <millrace/support/flat_array.hpp>

#include <algorithm>

namespace millrace::detail {

ByteArray::ByteArray(ByteArray&& other) noexcept { *this = std::move(other); }

ByteArray& ByteArray::operator=(ByteArray&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  std::swap(capacity_, other.capacity_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

ByteArray::~ByteArray() {
  if (data_ != nullptr) {
    arena_free(data_, bytes_);
  }
}

void ByteArray::grow(std::size_t item_bytes, std::size_t more) {
  const std::size_t bytes =
      std::bit_ceil(std::max({2 * bytes_, (size_ + more) * item_bytes, std::size_t{32}}));
  data_ = arena_grow(data_, bytes_, size_ * item_bytes, bytes);
  bytes_ = bytes;
  capacity_ = bytes / item_bytes;
}

}  // namespace millrace::detail
