// A growing array in the arena, for items that can be moved as bytes. Unlike a `Vec`, it is
// compiled once for all of them.
#pragma once

#include <millrace/support/arena.hpp>

#include <type_traits>

namespace millrace::detail {

class ByteArray {
 public:
  ByteArray() = default;
  ByteArray(ByteArray&& other) noexcept;
  ByteArray& operator=(ByteArray&& other) noexcept;
  ~ByteArray();

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t capacity() const { return capacity_; }
  void clear() { size_ = 0; }

 protected:
  void grow(std::size_t item_bytes);

  void* data_ = nullptr;
  std::size_t size_ = 0;
  std::size_t capacity_ = 0;

 private:
  std::size_t bytes_ = 0;
};

template <class T>
class FlatArray : public ByteArray {
 public:
  /// No argument may refer to one of its items.
  template <class... Args>
  void emplace_back(Args&&... args) {
    if (size_ == capacity_) [[unlikely]] {
      grow(sizeof(T));
    }
    ::new (static_cast<T*>(data_) + size_) T(static_cast<Args&&>(args)...);
    ++size_;
  }
  T& operator[](std::size_t index) { return static_cast<T*>(data_)[index]; }
  const T& operator[](std::size_t index) const { return static_cast<const T*>(data_)[index]; }
};

/// The lighter of the two that can hold a `T`.
template <class T>
using Array = std::conditional_t<std::is_trivially_copy_constructible_v<T> &&
                                     std::is_trivially_destructible_v<T>,
                                 FlatArray<T>, Vec<T>>;

}  // namespace millrace::detail
