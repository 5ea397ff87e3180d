#include "links.hpp"

#include <millrace/simd/bytes.hpp>

#include <algorithm>
#include <climits>

namespace millrace::detail {
namespace {

constexpr std::size_t kLargestInlineBytes = 2048;
constexpr int kReceivesPerLook = 64;
// MPI calls a small send finished once it has a copy, however many the receiver has left unread.
// So some packets are sent synchronously, and those behind one count as unfinished.
constexpr std::uint64_t kPacketsPerSynchronous = 32;
constexpr std::size_t kCongestedPackets = 4 * kPacketsPerSynchronous;

/// The note follows, and then the body unless it went ahead, padded to 8 bytes.
struct LinkFrame {
  std::uint32_t channel;
  std::uint32_t tag;
  std::uint32_t inline_bytes;
  std::uint16_t note_bytes;
  std::uint8_t kind;
  bool body_went_ahead;

  [[nodiscard]] std::size_t bytes() const {
    return sizeof(LinkFrame) + note_bytes + (std::size_t{inline_bytes} + 7) / 8 * 8;
  }
};
static_assert(sizeof(LinkFrame) == 16);

// Few bytes take no pooled buffer. A worker with spares sleeps only until it may trim them, and so
// the packets that look for a stall would keep putting it off.
Buffer room_for(Pool& pool, std::size_t bytes) {
  static constexpr std::array<std::byte, kSmallBytes> kZeros{};
  Buffer buffer = bytes <= kSmallBytes ? pool.copy(kZeros) : pool.acquire(bytes);
  buffer.resize(0);
  return buffer;
}

}  // namespace

bool Links::Transfer::finished() {
  int done = 1;
  if (request != MPI_REQUEST_NULL) {
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
  }
  return done != 0;
}

Links::Links(const Roster& roster, std::size_t index, Pool& pool)
    : roster_(roster), index_(index), pool_(pool), links_(roster.workers()) {}

void Links::send(std::size_t to, std::uint8_t kind, const Header& header,
                 std::span<const std::byte> note, std::span<const std::byte> body, Buffer owner) {
  if (body.size() > INT_MAX) {
    fail("a record of 2 GiB cannot be sent to another rank; split it");
  }
  Link& link = links_[to];
  if (!std::exchange(link.in_sending, true)) {
    sending_.push_back(to);
  }
  const bool goes_ahead = body.size() > kLargestInlineBytes;
  if (goes_ahead) {
    start_send(to, owner ? std::move(owner) : pool_.copy(body), false);
    body = {};
  }
  const LinkFrame frame{header.channel,
                        header.tag,
                        static_cast<std::uint32_t>(body.size()),
                        static_cast<std::uint16_t>(note.size()),
                        kind,
                        goes_ahead};
  if (link.packet.size() + frame.bytes() > kBufferBytes) {
    send_packet(to);
  }
  if (const std::size_t bytes = link.packet.size() + frame.bytes();
      bytes > link.packet.capacity()) {
    Buffer larger = room_for(pool_, bytes);
    std::copy_n(link.packet.data(), link.packet.size(), larger.data());
    larger.resize(link.packet.size());
    link.packet = std::move(larger);
  }
  std::byte* at = link.packet.data() + link.packet.size();
  link.packet.resize(link.packet.size() + frame.bytes());
  std::memcpy(at, &frame, sizeof(frame));
  at = std::copy(note.begin(), note.end(), at + sizeof(frame));
  at = std::copy(body.begin(), body.end(), at);
  std::fill(at, link.packet.data() + link.packet.size(), std::byte{0});
}

void Links::send_packet(std::size_t to) {
  ++links_[to].unfinished_packets;
  start_send(to, std::move(links_[to].packet), true);
}

// The tag has the sender's place in its rank, and says which of the two a message is.
void Links::start_send(std::size_t to, Buffer buffer, bool is_packet) {
  Link& link = links_[to];
  Transfer& send = link.sends.push({MPI_REQUEST_NULL, std::move(buffer), is_packet});
  const bool synchronous = is_packet && ++link.packets_sent % kPacketsPerSynchronous == 0;
  (synchronous ? MPI_Issend : MPI_Isend)(
      send.buffer.data(), static_cast<int>(send.buffer.size()), MPI_BYTE,
      static_cast<int>(roster_.rank_of(to)),
      static_cast<int>(2 * roster_.place_of(index_) + (is_packet ? 1 : 0)), roster_.inbox_of(to),
      &send.request);
}

bool Links::flush() {
  bool any_finished = false;
  congested_ = false;
  std::erase_if(sending_, [&](std::size_t to) {
    Link& link = links_[to];
    if (link.packet) {
      send_packet(to);
    }
    while (!link.sends.empty() && link.sends.front().finished()) {
      link.unfinished_packets -= link.sends.pop().is_packet ? 1 : 0;
      any_finished = true;
    }
    congested_ |= link.unfinished_packets >= kCongestedPackets;
    link.in_sending = !link.sends.empty();
    return !link.in_sending;
  });
  return any_finished;
}

bool Links::look() {
  for (int i = 0; i < kReceivesPerLook; ++i) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, roster_.inbox_of(index_), &found, &message, &status);
    if (found == 0) {
      break;
    }
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    const std::size_t from = roster_.worker_at(status.MPI_SOURCE, status.MPI_TAG / 2);
    Link& link = links_[from];
    Transfer& receive =
        link.receives.push({MPI_REQUEST_NULL, room_for(pool_, bytes), status.MPI_TAG % 2 == 1});
    receive.buffer.resize(bytes);
    MPI_Imrecv(receive.buffer.data(), bytes, MPI_BYTE, &message, &receive.request);
    if (!std::exchange(link.in_receiving, true)) {
      receiving_.push_back(from);
    }
  }
  return std::ranges::any_of(receiving_, [this](std::size_t from) {
    return !links_[from].receives.empty() && links_[from].receives.front().finished();
  });
}

void Links::deliver(Action action) {
  for (const std::size_t from : receiving_) {
    Link& link = links_[from];
    while (!link.receives.empty() && link.receives.front().finished()) {
      if (link.receives.front().is_packet) {
        deliver_frame(from, action);
      } else {
        link.bodies.push(link.receives.pop().buffer);
      }
    }
  }
  std::erase_if(receiving_, [this](std::size_t from) {
    return !(links_[from].in_receiving = !links_[from].receives.empty());
  });
}

// It moves past the frame first, since `action` may throw.
void Links::deliver_frame(std::size_t from, Action action) {
  Link& link = links_[from];
  const Buffer packet = link.receives.front().buffer;
  const auto rest = packet.bytes().subspan(link.read_bytes);
  const auto frame = load<LinkFrame>(rest.data());
  link.read_bytes += frame.bytes();
  if (link.read_bytes == packet.size()) {
    link.read_bytes = 0;
    link.receives.pop();
  }
  const auto note = rest.subspan(sizeof(frame), frame.note_bytes);
  const auto body = rest.subspan(sizeof(frame) + note.size(), frame.inline_bytes);
  Message message =
      frame.body_went_ahead ? Message(note, link.bodies.pop()) : Message(note, body, pool_);
  action(frame.kind, {frame.channel, frame.tag, static_cast<std::uint32_t>(from)}, message);
}

}  // namespace millrace::detail
