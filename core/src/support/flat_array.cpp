#include <millrace/support/flat_array.hpp>

#include <algorithm>
#include <cstring>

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

void ByteArray::grow(std::size_t item_bytes) {
  const std::size_t bytes = std::bit_ceil(std::max({2 * bytes_, item_bytes, std::size_t{32}}));
  void* const data = arena_allocate(bytes);
  if (data_ != nullptr) {
    std::memcpy(data, data_, size_ * item_bytes);
    arena_free(data_, bytes_);
  }
  data_ = data;
  bytes_ = bytes;
  capacity_ = bytes / item_bytes;
}

}  // namespace millrace::detail
