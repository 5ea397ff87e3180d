// A lock-free ring of frames with any number of readers, each of which sees all.
//
// A frame fills whole 64-byte slots, and its first word is a stamp that names its position. A
// reader polls that word, so a small frame costs one cache line and no separate index. Positions
// are 64-bit counts of slots that only grow, and wrap harmlessly.
//
// A reader publishes its position only when it crosses a quarter of the ring. A frame is at most a
// quarter long, so a writer that finds no room has over a quarter still unread: a crossing is sure
// to follow, and that is when the reader looks whether the writer must be woken.
//
// Several writers can share a ring. They claim their slots by moving a common tail, and readers
// stop at a frame that is claimed and not yet stamped. No such writer knows when the slot after its
// frame is free to clear, so either the frames have one slot, or the only reader wipes them.
#pragma once

#include <millrace/fabric/machine.hpp>

#include <algorithm>
#include <cstddef>
#include <span>

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
extern "C" void AnnotateIgnoreWritesBegin(const char* file, int line);
extern "C" void AnnotateIgnoreWritesEnd(const char* file, int line);
#endif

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

/// The position of a shared ring's next frame.
struct alignas(kApartBytes) SharedTail {
  std::uint64_t claimed;
};

/// How far both ends fetch ahead while frames follow each other closely.
inline constexpr std::size_t kSlotsAheadInBurst = 8;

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
  /// `slots` has a power of two of at least 8, zeroed. All `readers` start at `position`. Writers
  /// that share the ring share a `tail` too, which starts there as well.
  RingWriter(std::span<Slot> slots, std::span<ReadPosition> readers, std::uint64_t position = 0,
             SharedTail* tail = nullptr)
      : slots_(slots), readers_(readers), position_(position), slowest_(position), tail_(tail) {}

  [[nodiscard]] std::size_t max_content_bytes() const { return slots_.size() / 4 * 64 - 8; }

  /// Room for a frame's contents, or null if the ring is too full. `publish` must follow.
  [[gnu::always_inline]] std::byte* claim(std::size_t bytes) {
    const std::uint64_t length = slots_for(bytes);
    const std::uint64_t start = position_ & (slots_.size() - 1);
    if (tail_ == nullptr && start + length <= slots_.size() &&
        position_ - slowest_ + length < slots_.size()) [[likely]] {
      return slots_[start].contents();
    }
    return claim_slots(length);
  }

  void prefetch(std::size_t ahead) { __builtin_prefetch(&at(position_ + ahead), 1); }

  void publish(std::size_t bytes, std::uint8_t kind, std::uint8_t extra) {
    Slot& slot = at(position_);
    slot.bytes = static_cast<std::uint16_t>(bytes);
    slot.kind = kind;
    slot.extra = extra;
    stamp(slots_for(bytes));
  }

 private:
  Slot& at(std::uint64_t position) { return slots_[position & (slots_.size() - 1)]; }

  [[gnu::noinline]] std::byte* claim_slots(std::uint64_t length) {
    std::uint64_t skip = 0;
    if (tail_ != nullptr) {
      position_ = M::load(tail_->claimed, std::memory_order_relaxed);
    }
    do {
      const std::uint64_t to_end = slots_.size() - (position_ & (slots_.size() - 1));
      skip = length > to_end ? to_end : 0;
      // One more, for the slot that `stamp` may have to clear.
      if (!has_room(skip + length + 1)) {
        return nullptr;
      }
    } while (tail_ != nullptr &&
             !M::compare_exchange(tail_->claimed, position_, position_ + skip + length));
#ifdef __SANITIZE_THREAD__
    // Writers of one slot are ordered through its reader, which TSan cannot see in another process.
    if (tail_ != nullptr) {
      __tsan_acquire(tail_);
    }
#endif
    if (skip != 0) [[unlikely]] {
      at(position_).kind = 0;
      stamp(skip);
    }
    return at(position_).contents();
  }

  bool has_room(std::uint64_t slots) {
    if (position_ - slowest_ + slots <= slots_.size()) [[likely]] {
      return true;
    }
    return has_room_by_now(slots);
  }

  [[gnu::noinline]] bool has_room_by_now(std::uint64_t slots) {
    // Readers may be past a shared tail that has moved on since it was read.
    std::int64_t unread = 0;
    for (ReadPosition& reader : readers_) {
      const std::uint64_t read =
          M::load(reader.position, std::memory_order_acquire);  // SYNC slot-read
      unread = std::max(unread, static_cast<std::int64_t>(position_ - read));
    }
    slowest_ = position_ - static_cast<std::uint64_t>(unread);
    return static_cast<std::uint64_t>(unread) + slots <= slots_.size();
  }

  void stamp(std::uint64_t length) {
    // Old contents in the next slot could look like its stamp.
    std::uint32_t& next = at(position_ + length).stamp;
    if (tail_ == nullptr &&
        M::load(next, std::memory_order_relaxed) == stamp_for(position_ + length)) [[unlikely]] {
      M::store(next, 0, std::memory_order_relaxed);
    }
#ifdef __SANITIZE_THREAD__
    // The stamp follows that release, so TSan keeps its ordering and forgets the write itself.
    if (tail_ != nullptr) {
      __tsan_release(tail_);
      AnnotateIgnoreWritesBegin(__FILE__, __LINE__);
    }
#endif
    M::store(at(position_).stamp, stamp_for(position_),
             std::memory_order_release);  // SYNC slot-filled
#ifdef __SANITIZE_THREAD__
    if (tail_ != nullptr) {
      AnnotateIgnoreWritesEnd(__FILE__, __LINE__);
    }
#endif
    position_ += length;
  }

  std::span<Slot> slots_;
  std::span<ReadPosition> readers_;
  std::uint64_t position_ = 0;
  std::uint64_t slowest_ = 0;
  SharedTail* tail_ = nullptr;
};

template <class M = Machine>
class RingReader {
 public:
  RingReader() = default;
  RingReader(std::span<Slot> slots, ReadPosition& published, std::uint64_t position = 0)
      : slots_(slots), published_(&published) {
    move_to(position);
  }

  /// The next frame, which may be one of kind 0, or null.
  [[nodiscard]] Slot* peek() const {
    const std::uint32_t stamp =
        M::load(next_->stamp, std::memory_order_acquire);  // SYNC slot-filled
    return stamp == stamp_for(position_) ? next_ : nullptr;
  }
  /// The same for a later one, in a ring whose frames all have one slot.
  [[nodiscard]] Slot* peek_at(std::size_t ahead) const {
    Slot& slot = slots_[(position_ + ahead) & (slots_.size() - 1)];
    const std::uint32_t stamp = M::load(slot.stamp, std::memory_order_acquire);  // SYNC slot-filled
    return stamp == stamp_for(position_ + ahead) ? &slot : nullptr;
  }

  void prefetch() const { __builtin_prefetch(next_); }
  void prefetch(std::size_t ahead) const {
    __builtin_prefetch(&slots_[(position_ + ahead) & (slots_.size() - 1)]);
  }

  /// For the only reader of a shared ring, before `pop`: leaves nothing that looks like a stamp.
  void wipe(const Slot& frame) const {
    const std::size_t first = position_ & (slots_.size() - 1);
    const std::size_t end = frame.kind == 0 ? slots_.size() : first + slots_for(frame.bytes);
    for (std::size_t slot = first + 1; slot < end; ++slot) {
      M::store(slots_[slot].stamp, 0, std::memory_order_relaxed);
    }
  }

  /// Moves past the frame that `peek` gave. Returns whether that made room for the writer.
  bool pop(const Slot& frame) {
    const std::uint64_t before = position_;
    move_to(position_ + (frame.kind == 0 ? slots_.size() - (position_ & (slots_.size() - 1))
                                         : slots_for(frame.bytes)));
    if ((before ^ position_) < slots_.size() / 4) {
      return false;
    }
    M::store(published_->position, position_, std::memory_order_release);  // SYNC slot-read
    return true;
  }

 private:
  void move_to(std::uint64_t position) {
    position_ = position;
    next_ = &slots_[position & (slots_.size() - 1)];
  }

  std::span<Slot> slots_;
  Slot* next_ = nullptr;
  ReadPosition* published_ = nullptr;
  std::uint64_t position_ = 0;
};

}  // namespace millrace::detail
