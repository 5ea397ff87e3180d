// A lock-free ring of frames with one writer and any number of readers, each of which sees all.
//
// A frame fills whole 64-byte slots, and its first word is a stamp that names its position. A
// reader polls that word, so a small frame costs one cache line and no separate index. Positions
// are 64-bit counts of slots that only grow, and wrap harmlessly.
//
// A reader publishes its position only when it crosses a quarter of the ring. A frame is at most a
// quarter long, so a writer that finds no room has over a quarter still unread: a crossing is sure
// to follow, and that is when the reader looks whether the writer must be woken.
#pragma once

#include "fabric/machine.hpp"

#include <algorithm>
#include <cstddef>
#include <span>

namespace millrace::detail {

struct alignas(64) Slot {
  std::uint32_t stamp;
  std::uint16_t bytes;  // Of the contents, which start at `rest` and run on over following slots.
  std::uint8_t kind;    // 0 skips to the ring's start; the others are the user's.
  std::uint8_t extra;
  std::byte rest[56];

  std::byte* contents() { return reinterpret_cast<std::byte*>(this) + 8; }
};
static_assert(sizeof(Slot) == 64 && offsetof(Slot, rest) == 8);

struct alignas(kApartBytes) ReadPosition {
  std::uint64_t position;
};

constexpr std::uint64_t slots_for(std::size_t content_bytes) {
  return (content_bytes + 8 + 63) / 64;
}
/// Odd, so that fresh memory holds no frame.
constexpr std::uint32_t stamp_for(std::uint64_t position) {
  return static_cast<std::uint32_t>(position << 1 | 1);
}

template <class M = Machine>
class RingWriter {
 public:
  RingWriter() = default;
  /// `slots` has a power of two of at least 8, zeroed. All `readers` start at `position`.
  RingWriter(std::span<Slot> slots, std::span<ReadPosition> readers, std::uint64_t position = 0)
      : slots_(slots), readers_(readers), position_(position), slowest_(position) {}

  [[nodiscard]] std::size_t max_content_bytes() const { return slots_.size() / 4 * 64 - 8; }

  /// Room for a frame's contents, or null if the ring is too full. `publish` must follow.
  std::byte* claim(std::size_t bytes) {
    const std::uint64_t length = slots_for(bytes);
    const std::uint64_t to_end = slots_.size() - (position_ & (slots_.size() - 1));
    const std::uint64_t skip = length > to_end ? to_end : 0;
    // One more, for the slot that `stamp` may have to clear.
    if (!has_room(skip + length + 1)) {
      return nullptr;
    }
    if (skip != 0) [[unlikely]] {
      at(position_).kind = 0;
      stamp(skip);
    }
    return at(position_).contents();
  }

  void publish(std::size_t bytes, std::uint8_t kind, std::uint8_t extra) {
    Slot& slot = at(position_);
    slot.bytes = static_cast<std::uint16_t>(bytes);
    slot.kind = kind;
    slot.extra = extra;
    stamp(slots_for(bytes));
  }

 private:
  Slot& at(std::uint64_t position) { return slots_[position & (slots_.size() - 1)]; }

  bool has_room(std::uint64_t slots) {
    if (position_ - slowest_ + slots <= slots_.size()) [[likely]] {
      return true;
    }
    return has_room_by_now(slots);
  }

  [[gnu::noinline]] bool has_room_by_now(std::uint64_t slots) {
    std::uint64_t unread = 0;
    for (ReadPosition& reader : readers_) {
      unread = std::max(unread, position_ - M::load(reader.position,
                                                    std::memory_order_acquire));  // SYNC slot-read
    }
    slowest_ = position_ - unread;
    return unread + slots <= slots_.size();
  }

  void stamp(std::uint64_t length) {
    // Old contents in the next slot could look like its stamp.
    std::uint32_t& next = at(position_ + length).stamp;
    if (M::load(next, std::memory_order_relaxed) == stamp_for(position_ + length)) [[unlikely]] {
      M::store(next, 0, std::memory_order_relaxed);
    }
    M::store(at(position_).stamp, stamp_for(position_),
             std::memory_order_release);  // SYNC slot-filled
    position_ += length;
  }

  std::span<Slot> slots_;
  std::span<ReadPosition> readers_;
  std::uint64_t position_ = 0;
  std::uint64_t slowest_ = 0;
};

template <class M = Machine>
class RingReader {
 public:
  RingReader() = default;
  RingReader(std::span<Slot> slots, ReadPosition& published, std::uint64_t position = 0)
      : slots_(slots), published_(&published), position_(position) {}

  /// The next frame, which may be one of kind 0, or null.
  [[nodiscard]] Slot* peek() const {
    Slot& slot = slots_[position_ & (slots_.size() - 1)];
    const std::uint32_t stamp = M::load(slot.stamp, std::memory_order_acquire);  // SYNC slot-filled
    return stamp == stamp_for(position_) ? &slot : nullptr;
  }

  void prefetch() const { __builtin_prefetch(&slots_[position_ & (slots_.size() - 1)]); }

  /// Moves past the frame that `peek` gave. Returns whether that made room for the writer.
  bool pop(const Slot& frame) {
    const std::uint64_t before = position_;
    position_ += frame.kind == 0 ? slots_.size() - (position_ & (slots_.size() - 1))
                                 : slots_for(frame.bytes);
    if ((before ^ position_) < slots_.size() / 4) {
      return false;
    }
    M::store(published_->position, position_, std::memory_order_release);  // SYNC slot-read
    return true;
  }

 private:
  std::span<Slot> slots_;
  ReadPosition* published_ = nullptr;
  std::uint64_t position_ = 0;
};

}  // namespace millrace::detail
