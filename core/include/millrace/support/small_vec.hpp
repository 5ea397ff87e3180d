// A vector for lists that mostly have one item: a graph has several for each operator.
#pragma once

#include <millrace/support/arena.hpp>

#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace millrace::detail {

/// Holds up to `Inline` items in itself, and more in the arena.
template <class T, std::uint32_t Inline = 1>
class SmallVec {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  using value_type = T;

  SmallVec() = default;
  explicit SmallVec(std::span<const T> items) { assign(items); }
  explicit SmallVec(const T& item) { push_back(item); }
  SmallVec(const SmallVec& other) { assign(other); }
  SmallVec(SmallVec&& other) noexcept { take(other); }
  SmallVec& operator=(const SmallVec& other) {
    if (this != &other) {
      assign(other);
    }
    return *this;
  }
  SmallVec& operator=(SmallVec&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }
  ~SmallVec() { release(); }

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] T* data() { return spilled() ? storage_.outside : storage_.inside; }
  [[nodiscard]] const T* data() const { return spilled() ? storage_.outside : storage_.inside; }
  [[nodiscard]] T* begin() { return data(); }
  [[nodiscard]] T* end() { return data() + size_; }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] const T* end() const { return data() + size_; }
  T& operator[](std::size_t index) { return data()[index]; }
  const T& operator[](std::size_t index) const { return data()[index]; }

  /// For one that has never held more than `Inline` items: the first, with no look at where it is.
  [[nodiscard]] const T& inner() const { return storage_.inside[0]; }
  void set_inner(const T& item, bool present) {
    storage_.inside[0] = item;
    size_ = present ? 1 : 0;
  }

  void clear() { size_ = 0; }
  /// New items are uninitialised.
  void resize(std::size_t size) {
    if (size > capacity_) [[unlikely]] {
      grow(size);
    }
    size_ = static_cast<std::uint32_t>(size);
  }
  void push_back(T item) {
    resize(size_ + 1);
    data()[size_ - 1] = item;
  }
  void assign(std::span<const T> items) {
    resize(items.size());
    if (items.size() == 1) [[likely]] {
      data()[0] = items[0];
    } else if (!items.empty()) {
      std::memcpy(static_cast<void*>(data()), items.data(), items.size_bytes());
    }
  }

 private:
  union Storage {
    Storage() : outside(nullptr) {}
    T inside[Inline];
    T* outside;
  };

  [[nodiscard]] bool spilled() const { return capacity_ > Inline; }
  void take(SmallVec& other) {
    storage_ = other.storage_;
    size_ = std::exchange(other.size_, 0);
    capacity_ = std::exchange(other.capacity_, Inline);
  }
  void release() {
    if (spilled()) [[unlikely]] {
      ArenaAllocator<T>().deallocate(storage_.outside, capacity_);
    }
  }
  [[gnu::noinline]] void grow(std::size_t size) {
    const std::size_t capacity = std::bit_ceil(size);
    T* items = ArenaAllocator<T>().allocate(capacity);
    std::memcpy(static_cast<void*>(items), data(), size_ * sizeof(T));
    release();
    storage_.outside = items;
    capacity_ = static_cast<std::uint32_t>(capacity);
  }

  Storage storage_;
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = Inline;
};

}  // namespace millrace::detail
