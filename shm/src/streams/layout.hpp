// A named stream's file: a header, then one lane for each publishing worker. A lane is its control
// block, a ring of slots, and its buffers. The file is sparse; a buffer's pages exist as far as its
// publisher has reserved them.
//
// Every program has a seat in the header, and holds a file lock for as long as it lives. A
// publisher builds a batch in a buffer, describes it in the next slot, and stores that slot's stamp
// last. Each subscriber has a cursor in each lane, which it moves past the batches that it has
// released. Slots and buffers are used again once every cursor has passed them.
//
// Say that a publisher has sent batches 0 and 1 at time 4, has advanced to 5, and is killed while
// it builds batch 2. A subscriber finds two stamps and reads those batches. It finds no third, so
// the lane's frontier applies, and time 4 is complete. Then it finds the publisher's lock gone and
// the lane not closed, and reports that times before 5 are complete. A restarted publisher takes
// the same seat with a new lane, and resumes at 5.
//
// With checkpoints, a batch is sent only once a checkpoint holds it, and a cursor passes a batch
// only once one holds its effect. The words for that were zero in the first release, whose programs
// take such a publisher or subscriber for dead while it is away.
//
// This ring is not the fabric's. That one has a fixed set of readers which live and die together
// and trust each other, and may change with any build. Here readers come and go, may be of another
// release, and keep a slot until they have released its batch.
//
// The header and each lane's `readers`, `wanted` and `deserted` change only under the control lock.
// Any program may have written anything here, so a word of the header, a control block or a slot is
// copied and checked before it is used. Records are not copied: they are checked once and then read
// in place, which trusts the publisher not to rewrite a batch that it has sent.
#pragma once

#include <millrace/fabric/machine.hpp>

#include <millrace/progress/timestamp.hpp>

#include <array>
#include <cstddef>

namespace millrace::detail::streams {

inline constexpr std::uint64_t kMagic = 0x6d61'6572'7473'726d;  // "mrstream"
inline constexpr std::uint32_t kVersion = 2;

inline constexpr std::size_t kMaxNameBytes = 128;
inline constexpr std::size_t kMaxSchemaBytes = 16384;
inline constexpr std::size_t kMaxPublishers = 64;
inline constexpr std::size_t kMaxLanes = 1024;
inline constexpr std::size_t kMaxBuffers = 64;
inline constexpr std::size_t kSlots = 1024;
/// Parts of the file start at multiples of the largest page size in common use.
inline constexpr std::size_t kPartBytes = 65536;

/// Subscribers sit in seats 1 to 31. Seat 0 is a cursor that never moves: it keeps records for
/// subscribers that are yet to come.
inline constexpr std::size_t kSeats = 32;
inline constexpr std::size_t kKeeper = 0;

/// No subscriber keeps this buffer beyond its cursor, so a publisher can always go on.
inline constexpr std::uint32_t kSpareBuffer = 0;
/// The token of a subscriber that acknowledges by itself. Those of dataflows are even.
inline constexpr std::uint32_t kReaderToken = 1;
inline constexpr Epoch kLastTime = ~Epoch{0};

// The bytes of the file that are locked. These keep their meaning in all versions.
inline constexpr std::size_t kControlLock = 0;
inline constexpr std::size_t kPublisherLocks = 64;
inline constexpr std::size_t kSubscriberLocks = 128;
inline constexpr std::size_t kLocksEnd = 4096;

constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}
constexpr std::uint64_t bit(std::size_t index) { return std::uint64_t{1} << index; }

struct PublisherSeat {
  enum State : std::uint32_t { kVacant, kTaken, kEnded, kDead };
  std::uint32_t state;
  std::uint32_t lanes;
  std::uint32_t
      death_reported;       // A subscriber has reported its death, so the next waits for a restart.
  std::uint32_t lost_file;  // Its own file was removed, and it has said so in the new one.
  Epoch resume;             // Earlier times were completed by predecessors.
};

struct SubscriberSeat {
  enum State : std::uint32_t { kFree, kTaken, kLeft };
  std::uint32_t state;
  std::uint32_t token;  // Not zero if it acknowledges. Its seat then stays taken while it is away.
  std::uint64_t id;
  std::uint64_t era;  // When it attached. In a later era it only drains its lanes and fails.
  Epoch start;
  Epoch halt;       // Where its frontier stops, once the era has passed.
  Epoch reached;    // Its frontier when it left.
  Epoch inherited;  // What its predecessors completed, which stands if it never passed `start`.
};

struct LaneEntry {
  enum State : std::uint32_t { kFree, kCurrent, kSuperseded };
  std::uint32_t state;
  std::uint32_t publisher;
  std::uint32_t worker;
  std::uint32_t buffers;
  std::uint64_t offset;
  std::uint64_t stride;        // From one buffer to the next.
  std::uint64_t buffer_bytes;  // How much of each is always reserved.
  // Once superseded: subscribers of `era` and later skip times from `cut`, which are sent again.
  std::uint64_t era;
  Epoch cut;
};

struct StreamHeader {
  std::uint64_t magic;  // Stored last.
  std::uint32_t version;
  std::uint32_t schema_bytes;
  std::uint32_t publishers;  // Zero until the first has attached.
  std::uint32_t lanes;       // Entries past these are free.
  std::uint64_t era;         // Counts the dead publishers that were cleared away.
  Epoch forgotten;           // Lanes that were freed had only earlier times.
  // Drawn anew whenever a subscriber that acknowledges takes the seat, unless it returns to it.
  std::array<std::uint16_t, kSeats> tenancy;
  alignas(kApartBytes) std::uint32_t generation;  // Changes with seats and lanes.
  alignas(kApartBytes) std::uint32_t news_futex;
  alignas(kApartBytes) std::uint32_t room_futex;
  alignas(kApartBytes) std::array<PublisherSeat, kMaxPublishers> publisher;
  std::array<SubscriberSeat, kSeats> subscriber;
  std::array<LaneEntry, kMaxLanes> lane;
  std::array<char, kMaxSchemaBytes> schema;
};
static_assert(sizeof(StreamHeader) == 77568);
inline constexpr std::size_t kHeaderBytes = round_up(sizeof(StreamHeader), kPartBytes);
/// The rest of the header's part may hold `Schema::names`, up to a zero. Matching ignores them.
inline constexpr std::size_t kMaxNamesBytes = kHeaderBytes - sizeof(StreamHeader) - 1;

/// Written by one subscriber, for one lane.
struct alignas(kApartBytes) SeatCursor {
  std::uint64_t position;  // Batches before it are released.
  std::uint64_t pinned;    // Except for those in these buffers.
  Epoch beyond;            // After the time of every batch that it has received.
  Epoch frontier;
  // Only for a subscriber that acknowledges.
  std::uint64_t identity;  // What its checkpoints call the lane.
  std::uint64_t done;      // It has acknowledged all that it will ever get from the lane.
};

struct LaneControl {
  static constexpr std::uint32_t kClosed = 0x646e'6521;  // No flipped bit can fake an end.

  // Subscribers poll these. They apply once every batch in the ring has been received.
  alignas(kApartBytes) Epoch frontier;
  std::uint32_t closed;
  // One more than the position of a batch whose last string is a line that had no line feed.
  std::uint64_t unterminated;
  // Subscribers rarely read these, so that storing them costs the publisher nothing.
  alignas(kApartBytes) std::uint64_t head;  // One short if the publisher died in `send`.
  std::uint64_t tail;                       // Batches before it may have been overwritten.
  Epoch beyond;                             // After the time of every batch.
  std::uint64_t records;
  std::uint64_t starved;  // `head` plus `tail` plus one, when it last found no room.
  // Not zero if the publisher takes checkpoints. Its seat then stays taken while it is away, and
  // its successor goes on in this lane. Its batches have numbers: their positions plus
  // `first_number`.
  std::uint64_t origin;
  std::uint64_t first_number;
  Epoch lost_beyond;  // After the time of every batch before that one.
  // A bit for each seat whose cursor binds the publisher, and above those a count of changes.
  alignas(kApartBytes) std::uint64_t readers;
  std::uint32_t wanted;  // The keeper stays until there are this many others.
  std::uint32_t deserted;
  alignas(kApartBytes) std::uint32_t news_bell;
  alignas(kApartBytes) std::uint32_t room_bell;
  std::array<SeatCursor, kSeats> cursor;
};
static_assert(sizeof(LaneControl) == 37 * kApartBytes);
inline constexpr std::size_t kControlBytes = 8192;

/// One batch. Up to 32 bytes of records share the stamp's cache line, and up to 96 its pair.
struct alignas(kApartBytes) BatchSlot {
  static constexpr std::uint32_t kInline = 127;  // As a buffer's number: the slot itself.
  static constexpr unsigned kOffsetBits = 25;
  static constexpr std::size_t kOffsetUnit = 32;

  static constexpr std::uint32_t place_of(std::uint32_t buffer, std::size_t offset) {
    return buffer << kOffsetBits | static_cast<std::uint32_t>(offset / kOffsetUnit);
  }
  static constexpr std::uint32_t stamp_of(std::uint64_t position) {
    return static_cast<std::uint32_t>(position + 1);
  }

  std::uint32_t stamp;  // Stored last: it commits the batch.
  std::uint32_t place;
  std::uint32_t bytes;
  std::uint32_t count;
  Epoch time;
  Epoch frontier;  // The lane's, when the batch was sent.
  std::array<std::byte, 96> records;
};
static_assert(sizeof(BatchSlot) == kApartBytes);
inline constexpr std::size_t kBuffersOffset = kControlBytes + kSlots * sizeof(BatchSlot);

constexpr std::size_t lane_bytes(const LaneEntry& entry) {
  return round_up(kBuffersOffset + entry.buffers * entry.stride, kPartBytes);
}

template <class T>
T relaxed(T& word) {
  return Machine::load(word, std::memory_order_relaxed);
}
template <class T>
T acquired(T& word) {
  return Machine::load(word, std::memory_order_acquire);
}
template <class T>
void set_relaxed(T& word, std::type_identity_t<T> value) {
  Machine::store(word, value, std::memory_order_relaxed);
}
template <class T>
void set_released(T& word, std::type_identity_t<T> value) {
  Machine::store(word, value, std::memory_order_release);
}

/// The seats in a lane's `readers`.
constexpr std::uint32_t seats_of(std::uint64_t readers) {
  return static_cast<std::uint32_t>(readers);
}
constexpr Epoch time_after(Epoch time) { return time == kLastTime ? time : time + 1; }

}  // namespace millrace::detail::streams
