// A group's status segment: a header and a slot for each worker, reserved and mapped.
//
// After them come the notes, which exist only once someone has asked. They are written with pwrite
// and never mapped, so a full file system gives an error there, not SIGBUS.
//
// A watcher sets each slot's `asked`, adds to `asks` and `bell`, and wakes the attendants: the one
// thread in each worker process that is no worker. An attendant wakes its workers and notes which
// operator each is in; a worker writes its report at the end of its next step.
#pragma once

#include <millrace/scheduling/vitals.hpp>

#include <millrace/fabric/machine.hpp>

#include <array>
#include <climits>
#include <string_view>

namespace millrace::detail {

inline constexpr std::string_view kGroupPrefix = "millrace.group.";
inline constexpr std::uint64_t kStatusMagic = 0x7461'7473'6c6c'696d;  // "millstat"
inline constexpr std::uint32_t kStatusVersion = 1;
/// Taken last by the owner and never by a collector, so it means that the group runs.
inline constexpr std::uint32_t kRunningLock = 1;

struct alignas(kApartBytes) StatusHeader {
  // The first two stay where they are in every version.
  std::uint64_t magic;  // Stored last.
  std::uint32_t version;
  std::uint32_t workers;
  std::uint32_t processes;
  std::uint32_t pid;
  std::uint16_t pinned;        // Each worker stays on its one CPU.
  std::uint16_t first_worker;  // Its number in a group that spans ranks.
  std::uint32_t report_bytes;
  std::uint64_t memory_bytes;
  std::int64_t started_unix_s;
  std::uint32_t asks;
  std::uint32_t bell;  // The futex that attendants sleep on.
  std::array<char, 200> command;
};
static_assert(sizeof(StatusHeader) == 256);

/// Has one writer. `sequence` is odd while it writes.
struct NoteHead {
  std::uint32_t sequence;
  std::uint32_t bytes;  // Zero if there was no room for it.
};

struct alignas(kApartBytes) StatusSlot {
  Vitals vitals;
  alignas(kApartBytes) NoteHead report;
  NoteHead whereabouts;
  std::uint32_t process;
  std::uint32_t pid;
  std::int32_t cpu;  // Or -1, like `node`.
  std::int32_t node;
  std::uint64_t resident_bytes;  // Of its process.
  std::uint32_t asks_attended;
};
static_assert(sizeof(StatusSlot) == 256);

/// A report is this, and then entries, up to the first whose kind the reader does not know. The
/// whereabouts are one entry.
struct ReportTotals {
  std::int64_t time_ns;
  std::uint64_t used_bytes;
  std::uint64_t spare_bytes;
  std::uint64_t recycled;
  std::uint64_t fresh;
  std::uint64_t messages_sent;
  std::uint64_t bytes_sent;
  std::uint64_t records;  // Taken in by all operators, also those that have ended.
  std::uint64_t queued_bytes;
  std::uint64_t put_off_bytes;
  std::uint64_t over_credit_bytes;
  std::uint64_t operators;  // If fewer entries follow, the rest did not fit.
};
static_assert(sizeof(ReportTotals) == 96);

/// Its four texts follow it: dataflow, name, file, and a frontier, a time or a state's name. A
/// named state has its entries in `records` and its memory in `queued_bytes`. Late records are
/// counted in `records` too.
struct ReportEntry {
  enum class Kind : std::uint8_t { operator_state, held_here, held_elsewhere, named_state, late };

  Kind kind;
  std::uint8_t hold;  // A `Hold::Kind`.
  std::uint8_t blocked;
  std::uint8_t unused;
  std::uint32_t line;
  std::uint64_t number;
  std::uint64_t records;
  std::uint64_t runs;
  std::uint64_t queued_bytes;
  std::uint64_t put_off_bytes;
  std::uint64_t over_credit_bytes;
  std::array<std::uint16_t, 4> text_bytes;
};
static_assert(sizeof(ReportEntry) == 64);

/// Longer names are cut in reports, traces and drawings.
inline constexpr std::size_t kLongestNameBytes = 200;
inline constexpr std::size_t kWhereaboutsBytes = 1024;
inline constexpr std::size_t kLargestReportBytes = std::size_t{1} << 20;
inline constexpr std::size_t kAllNotesBytes = std::size_t{32} << 20;

constexpr std::size_t status_bytes(std::size_t workers) {
  return sizeof(StatusHeader) + workers * sizeof(StatusSlot);
}

/// Where a worker's whereabouts are. Its report follows them.
constexpr std::size_t notes_offset(std::size_t workers, std::size_t report_bytes,
                                   std::size_t worker) {
  return status_bytes(workers) + worker * (kWhereaboutsBytes + report_bytes);
}

inline StatusSlot* slots_after(StatusHeader* header) {
  return reinterpret_cast<StatusSlot*>(header + 1);
}

inline void wake_attendants(StatusHeader& header) {
  Machine::fetch_add(header.bell, 1, std::memory_order_release);  // SYNC attendant-called
  ::syscall(SYS_futex, &header.bell, FUTEX_WAKE, INT_MAX);
}

}  // namespace millrace::detail
