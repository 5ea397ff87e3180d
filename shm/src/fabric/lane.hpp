// Messages over a ring: the frames that they become, and the two ends that write and read them.
//
// A small body travels in the ring. A larger one is lent: the ring carries its address, and the
// ring that runs the other way is its return ring. A body that the receiver cannot reach travels in
// pieces. Receivers always drain their rings, so a dry pool makes a sender slower but never stuck.
#pragma once

#include <millrace/fabric/message.hpp>
#include <millrace/simd/bytes.hpp>

#include "fabric/ring.hpp"

namespace millrace::detail {

/// The contents of all but `returns` are the channel, the tag, the note, and then:
enum class FrameKind : std::uint8_t {
  skip = 0,
  whole,    // the body;
  piece,    // the body's size as 64 bits, and the next part of it;
  loan,     // a `LoanSlip`.
  returns,  // Tokens of loans that are over.
};

/// The upper bits of a frame's kind say which of the ring's writers it is from.
inline constexpr unsigned kFrameKindBits = 3;
inline FrameKind kind_of(const Slot& frame) {
  return static_cast<FrameKind>(frame.kind & ((1U << kFrameKindBits) - 1));
}

struct LoanSlip {
  std::uint64_t token;
  std::uint64_t address;
  std::uint32_t bytes;
  std::uint8_t shared;
  std::uint8_t holds_objects;
  std::uint16_t unused;
};
static_assert(sizeof(LoanSlip) == 24);

inline constexpr std::size_t kRouteBytes = 8;

/// The parts of a frame that carries a message.
struct Parcel {
  Header header;
  std::span<const std::byte> note;
  std::span<const std::byte> rest;

  static Parcel of(Slot& frame, std::size_t source) {
    const std::span<const std::byte> contents(frame.contents(), frame.bytes);
    const auto note = contents.subspan(kRouteBytes, std::size_t{frame.extra} * 8);
    return {{load<std::uint32_t>(contents.data()), load<std::uint32_t>(contents.data() + 4),
             static_cast<std::uint32_t>(source)},
            note,
            contents.subspan(kRouteBytes + note.size())};
  }
};

/// The writing end. What does not fit waits here, in order.
class Outlet {
 public:
  Outlet() = default;
  explicit Outlet(RingWriter<> ring, std::uint8_t writer = 0) : ring_(ring), writer_(writer) {}

  /// Sends a copy of `body`. If it has to wait, `owner` keeps it, or else a copy from `pool`.
  [[gnu::always_inline]] void send(FrameKind kind, const Header& header,
                                   std::span<const std::byte> note, std::span<const std::byte> body,
                                   Buffer owner, Pool& pool) {
    const std::size_t bytes = kRouteBytes + note.size() + body.size();
    const bool in_one = backlog_.empty() && bytes <= ring_.max_content_bytes();
    if (std::byte* to = in_one ? ring_.claim(bytes) : nullptr) [[likely]] {
      append(start_frame(to, header, note), body);
      publish(bytes, kind, note.size());
    } else {
      send_slowly(kind, header, note, body, std::move(owner), pool);
    }
  }

  void give_back(std::uint64_t token) { returns_.push_back(token); }

  /// Writes what waits, returns first. Returns whether any of it went.
  bool drain();
  [[nodiscard]] bool backlogged() const { return !backlog_.empty() || !returns_.empty(); }

 private:
  struct Waiting {
    FrameKind kind;
    HeldMessage message;
    std::size_t sent;
  };

  static std::byte* append(std::byte* to, std::span<const std::byte> bytes) {
    // A few words that were just written are read fastest as words.
    if (const std::size_t size = bytes.size(); size % 8 == 0 && size <= 48) {
#pragma GCC unroll 6
      for (std::size_t at = 0; at < 48; at += 8) {
        if (at == size) {
          break;
        }
        std::memcpy(to + at, bytes.data() + at, 8);
      }
    } else {
      std::memcpy(to, bytes.data(), size);
    }
    return to + bytes.size();
  }
  static std::byte* start_frame(std::byte* to, const Header& header,
                                std::span<const std::byte> note) {
    std::memcpy(to, &header.channel, sizeof(header.channel));
    std::memcpy(to + sizeof(header.channel), &header.tag, sizeof(header.tag));
    return append(to + kRouteBytes, note);
  }

  void publish(std::size_t bytes, FrameKind kind, std::size_t note_bytes) {
    ring_.publish(bytes,
                  static_cast<std::uint8_t>(writer_ << kFrameKindBits | static_cast<int>(kind)),
                  static_cast<std::uint8_t>(note_bytes / 8));
  }
  void send_slowly(FrameKind kind, const Header& header, std::span<const std::byte> note,
                   std::span<const std::byte> body, Buffer owner, Pool& pool);
  bool write(FrameKind kind, const Header& header, std::span<const std::byte> note,
             std::span<const std::byte> body, std::size_t& sent);

  RingWriter<> ring_;
  Fifo<Waiting> backlog_;
  Vec<std::uint64_t> returns_;
  std::uint8_t writer_ = 0;
};

/// Adds a piece to what has come of its body, and returns that once it is whole.
Buffer assemble(Buffer& partial, std::span<const std::byte> piece, Pool& pool);

}  // namespace millrace::detail
