// The steps that sweeping and attaching share. Those that write need the control lock.
#pragma once

#include "streams/file.hpp"

namespace millrace::detail::streams {

/// Calls `visit(index, entry, control)` for each lane that is not free.
template <class Visit>
void for_each_lane(StreamFile& file, Visit&& visit) {
  for (std::size_t i = 0, lanes = file.lanes(); i < lanes; ++i) {
    if (const LaneEntry entry = file.entry(i); entry.state != LaneEntry::kFree) {
      visit(i, entry, file.control(i, entry.offset));
    }
  }
}

inline void set_readers(LaneControl& lane, std::uint64_t seats) {
  const std::uint64_t changes = (lane.readers >> kSeats) + 1;
  Machine::store(lane.readers, changes << kSeats | seats, std::memory_order_seq_cst);  // SYNC seats
}

inline void copy_cursor(const SeatCursor& from, SeatCursor& to) {
  to.beyond = from.beyond;
  to.frontier = 0;
  set_relaxed(to.pinned, 0);
  set_released(to.position, from.position);
}

/// Wakes everyone who is attached, to look at the seats again.
void announce(StreamFile& file);

/// Frees the seat of a subscriber that has gone.
void unseat_subscriber(StreamFile& file, std::size_t seat);

/// Starts a new era, in which a dead publisher's seat is vacant and its lanes are superseded.
void clear_away(StreamFile& file, std::size_t publisher);

}  // namespace millrace::detail::streams
