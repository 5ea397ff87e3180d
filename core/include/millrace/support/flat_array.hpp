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
  [[nodiscard]] bool empty() const { return size_ == 0; }
  void clear() { size_ = 0; }
  /// `size` is at most the present one.
  void truncate(std::size_t size) { size_ = size; }

 protected:
  void grow(std::size_t item_bytes, std::size_t more = 1);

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
  /// Appends `count` items that the caller must write, and returns the first.
  T* extend(std::size_t count) {
    if (capacity_ - size_ < count) [[unlikely]] {
      grow(sizeof(T), count);
    }
    return data() + std::exchange(size_, size_ + count);
  }
  /// Removes the last item, which must exist, and returns it.
  T pop() { return data()[--size_]; }
  [[nodiscard]] T* data() const { return static_cast<T*>(data_); }
  T& operator[](std::size_t index) { return static_cast<T*>(data_)[index]; }
  const T& operator[](std::size_t index) const { return static_cast<const T*>(data_)[index]; }
};

/// The lighter of the two that can hold a `T`.
template <class T>
using Array = std::conditional_t<std::is_trivially_copy_constructible_v<T> &&
                                     std::is_trivially_destructible_v<T>,
                                 FlatArray<T>, Vec<T>>;

}  // namespace millrace::detail
