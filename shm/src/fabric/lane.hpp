// Messages over a ring: the frames that they become, and the two ends that write and read them.
//
// A small body travels in the ring. A larger one is lent: the ring carries its address, and the
// ring that runs the other way is its return ring. A body that the receiver cannot reach travels in
// pieces. Receivers always drain their rings, so a dry pool makes a sender slower but never stuck.
#pragma once

#include <millrace/containers/bytes.hpp>
#include <millrace/fabric/message.hpp>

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

/// The writing end. What does not fit waits here, in order.
class Outlet {
 public:
  Outlet() = default;
  explicit Outlet(RingWriter<> ring) : ring_(ring) {}

  /// Sends a copy of `body`. If it has to wait, `owner` keeps it, or else a copy from `pool`.
  void send(FrameKind kind, const Header& header, std::span<const std::byte> note,
            std::span<const std::byte> body, Buffer owner, Pool& pool) {
    std::size_t sent = 0;
    if (!backlog_.empty() || !write(kind, header, note, body, sent)) [[unlikely]] {
      backlog_.push(
          {kind, {header, pool.copy(note), owner ? std::move(owner) : pool.copy(body)}, sent});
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

  bool write(FrameKind kind, const Header& header, std::span<const std::byte> note,
             std::span<const std::byte> body, std::size_t& sent);

  RingWriter<> ring_;
  Fifo<Waiting> backlog_;
  Vec<std::uint64_t> returns_;
};

/// The reading end.
struct Inlet {
  /// Adds a piece, and returns the body once it is whole.
  Buffer assemble(std::span<const std::byte> piece, Pool& pool);

  RingReader<> ring;
  Buffer partial;
};

}  // namespace millrace::detail
