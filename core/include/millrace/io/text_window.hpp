// Bytes that were read and not yet handed on.
#pragma once

#include <cstdlib>
#include <cstring>
#include <new>
#include <span>
#include <string_view>
#include <utility>

namespace millrace::detail {

/// It grows by `realloc`, which moves pages rather than copy them, and touches none that it does
/// not need.
class TextWindow {
 public:
  /// This many bytes past its text can be read, though they mean nothing.
  static constexpr std::size_t kPaddingBytes = 128;

  explicit TextWindow(std::size_t usual_bytes) : usual_bytes_(usual_bytes) { reserve(usual_bytes); }
  TextWindow(const TextWindow&) = delete;
  TextWindow& operator=(const TextWindow&) = delete;
  ~TextWindow() { std::free(data_); }

  void swap(TextWindow& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(first_, other.first_);
    std::swap(end_, other.end_);
    std::swap(capacity_, other.capacity_);
  }

  [[nodiscard]] std::string_view text() const { return {data_ + first_, end_ - first_}; }
  /// Room after the text, which may move for it.
  std::span<char> room(std::size_t bytes) {
    if (end_ + bytes > capacity_ || first_ > end_ - first_) {
      std::memmove(data_, data_ + first_, end_ - first_);
      end_ -= std::exchange(first_, 0);
    }
    if (end_ + bytes > capacity_) {
      reserve(2 * (end_ + bytes));
    } else if (capacity_ > kKeptBytes + usual_bytes_ && end_ + bytes <= usual_bytes_) {
      reserve(usual_bytes_);
    }
    return {data_ + end_, bytes};
  }
  void filled(std::size_t bytes) { end_ += bytes; }
  void drop(std::size_t bytes) { first_ += bytes; }
  void clear() { first_ = end_ = 0; }

 private:
  // One that a long record has grown past this is given back afterwards.
  static constexpr std::size_t kKeptBytes = std::size_t{16} << 20;

  void reserve(std::size_t bytes) {
    void* const moved = std::realloc(data_, bytes + kPaddingBytes);
    if (moved == nullptr) {
      throw std::bad_alloc();
    }
    data_ = static_cast<char*>(moved);
    capacity_ = bytes;
  }

  std::size_t usual_bytes_;
  char* data_ = nullptr;
  std::size_t first_ = 0;
  std::size_t end_ = 0;
  std::size_t capacity_ = 0;
};

}  // namespace millrace::detail
