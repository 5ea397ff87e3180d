// Buffers: counted references to bytes that go home when the last reference is dropped.
//
// A buffer and all its references belong to one thread. When a fabric lends the bytes to another
// worker, that worker gets a block of its own whose release sends them back.
#pragma once

#include <millrace/support/arena.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace millrace {

/// The size of a pooled buffer. Several fit in a core's L2 cache.
inline constexpr std::size_t kBufferBytes = std::size_t{32} << 10;
/// The largest buffer, and so the limit on one record with its column table.
inline constexpr std::size_t kMaxBufferBytes = std::size_t{2} << 30;

namespace detail {

/// Contents up to this size are copied rather than holding on to a pooled buffer.
inline constexpr std::size_t kSmallBytes = 448;

struct Block {
  std::byte* data = nullptr;
  std::uint32_t size = 0;
  std::uint32_t capacity = 0;
  std::uint32_t references = 1;
  std::uint16_t lender = 0;  // The worker whose bytes these are, if `borrowed`.
  bool borrowed = false;
  bool shared = false;       // Other workers may be reading the bytes.
  bool handed_over = false;  // Its other references will not be read through again.
  void (*release)(Block*) noexcept = nullptr;
  void* owner = nullptr;    // For `release`.
  std::uint64_t token = 0;  // For `release`.
  // Set when the bytes are C++ objects, which cannot be copied as bytes.
  void (*destroy)(std::byte*, std::size_t) noexcept = nullptr;
};
static_assert(sizeof(Block) <= kCacheLineBytes);

}  // namespace detail

/// Bytes aligned to a cache line. Copies share them; the last one returns them to their pool.
class Buffer {
 public:
  Buffer() = default;
  /// @private Takes over one reference to `block`.
  explicit Buffer(detail::Block* block) : block_(block) {}
  Buffer(const Buffer& other) : block_(other.block_) {
    if (block_ != nullptr) {
      ++block_->references;
    }
  }
  Buffer(Buffer&& other) noexcept : block_(other.detach()) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(block_, other.block_);
    return *this;
  }
  ~Buffer() {
    if (block_ != nullptr && --block_->references == 0) {
      block_->release(block_);
    }
  }

  /// Whether it refers to any bytes.
  explicit operator bool() const { return block_ != nullptr; }
  /// The first byte, or null.
  [[nodiscard]] std::byte* data() const { return block_ != nullptr ? block_->data : nullptr; }
  /// The number of bytes in use.
  [[nodiscard]] std::size_t size() const { return block_ != nullptr ? block_->size : 0; }
  /// The number of bytes that it has room for.
  [[nodiscard]] std::size_t capacity() const { return block_ != nullptr ? block_->capacity : 0; }
  /// The bytes in use.
  [[nodiscard]] std::span<const std::byte> bytes() const { return {data(), size()}; }
  /// Says how many bytes are in use: at most `capacity()`.
  void resize(std::size_t bytes) { block_->size = static_cast<std::uint32_t>(bytes); }
  /// Whether it holds C++ objects, which may travel only by pointer, within one process.
  [[nodiscard]] bool holds_objects() const {
    return block_ != nullptr && block_->destroy != nullptr;
  }

  /// @private For fabrics.
  [[nodiscard]] detail::Block* block() const { return block_; }
  /// @private For fabrics: the block together with this reference.
  [[nodiscard]] detail::Block* detach() { return std::exchange(block_, nullptr); }

 private:
  detail::Block* block_ = nullptr;
};

/// Where builders get their buffers.
class BufferSource {
 public:
  /// An empty buffer of at least `bytes`. Throws past `kMaxBufferBytes`.
  virtual Buffer acquire(std::size_t bytes) = 0;

 protected:
  ~BufferSource() = default;
};

}  // namespace millrace
