// What a fabric carries: a header, a short note, and a body that may be read in place.
#pragma once

#include <millrace/containers/pool.hpp>
#include <millrace/support/function_ref.hpp>

#include <cstdint>
#include <span>

namespace millrace {

/// The limit on a message's note. A note's size is a multiple of 8.
inline constexpr std::size_t kMaxNoteBytes = 528;

/// Where a message belongs. The fabric gives no meaning to `tag`.
struct Header {
  std::uint32_t channel = 0;  ///< From `Fabric::open_channel`.
  std::uint32_t tag = 0;      ///< The sender's to choose.
  std::uint32_t source = 0;   ///< The sender's index, filled in by the fabric.
};

/// An arrived message, valid for the call that it is passed to. Its parts are aligned to 8 bytes.
class Message {
 public:
  /// A message whose body lies in a buffer.
  Message(std::span<const std::byte> note, Buffer body)
      : note_(note), body_(body.bytes()), buffer_(std::move(body)) {}
  /// A message whose body lies in the fabric's own memory, and is copied to `pool` if it is taken.
  Message(std::span<const std::byte> note, std::span<const std::byte> body, Pool& pool)
      : note_(note), body_(body), pool_(&pool) {}

  /// The note that was sent with it.
  [[nodiscard]] std::span<const std::byte> note() const { return note_; }
  /// The body, where it lies.
  [[nodiscard]] std::span<const std::byte> body() const { return body_; }
  /// The body, to keep. It goes back to its sender when the last copy is dropped. Call it once.
  Buffer take() { return pool_ != nullptr ? pool_->copy(body_) : std::move(buffer_); }

 private:
  std::span<const std::byte> note_;
  std::span<const std::byte> body_;
  Buffer buffer_;
  Pool* pool_ = nullptr;
};

/// What `Fabric::receive` does with each message.
using ReceiveAction = FunctionRef<void(const Header&, Message&)>;

namespace detail {

/// A message that waits in its worker's own memory.
struct HeldMessage {
  Header header;
  Buffer note;
  Buffer body;

  static HeldMessage of(const Header& header, Message& message, Pool& pool) {
    return {header, pool.copy(message.note()), message.take()};
  }
  void deliver(ReceiveAction action) && {
    Message message(note.bytes(), std::move(body));
    action(header, message);
  }
};

}  // namespace detail
}  // namespace millrace
