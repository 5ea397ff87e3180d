#include "streams/roster.hpp"

#include "streams/waiting.hpp"

#include <algorithm>
#include <bit>

#include "streams/seats.hpp"

#include <millrace/containers/hash.hpp>

namespace millrace::detail::streams {
namespace {

bool all_publishers_ended(const StreamFile& file) {
  const auto seats = std::span(file.header().publisher).first(file.publishers());
  return !seats.empty() && std::all_of(seats.begin(), seats.end(), [](PublisherSeat& seat) {
    return relaxed(seat.state) == PublisherSeat::kEnded;
  });
}

bool drained(LaneControl& lane, std::size_t seat) {
  return acquired(lane.cursor[seat].position) >= acquired(lane.head);
}

bool read_to_the_end(StreamFile& file, std::size_t seat) {
  bool read = file.publishers() != 0;
  for (std::size_t i = 0; i < file.publishers(); ++i) {
    read = read && standing_of(file, i).state == PublisherSeat::kEnded;
  }
  for_each_lane(file, [&](std::size_t, const LaneEntry&, LaneControl& lane) {
    read = read && ((lane.readers & bit(seat)) == 0 || drained(lane, seat));
  });
  return read;
}

// A dead publisher's lanes stay until the times that it completed have been read.
void retire_lanes(StreamFile& file) {
  StreamHeader& header = file.header();
  for_each_lane(file, [&](std::size_t index, const LaneEntry& entry, LaneControl& lane) {
    LaneEntry& shared = header.lane[index];
    const PublisherSeat& owner = header.publisher[entry.publisher];
    if (entry.state == LaneEntry::kCurrent) {
      if (owner.state != PublisherSeat::kVacant) {
        return;
      }
      shared.cut = owner.resume;
      shared.era = header.era;
      set_released(shared.state, LaneEntry::kSuperseded);
    }
    const std::uint32_t seats = seats_of(lane.readers);
    if (seats == 0 || (seats == bit(kKeeper) && drained(lane, kKeeper))) {
      header.forgotten = std::max(header.forgotten, std::min(lane.beyond, shared.cut));
      set_released(shared.state, LaneEntry::kFree);
      file.discard(entry.offset, lane_bytes(entry));
    }
  });
}

}  // namespace

// If it was a lane's last reader, the keeper takes its place.
void unseat_subscriber(StreamFile& file, std::size_t seat) {
  const bool finished = read_to_the_end(file, seat);
  SubscriberSeat& own = file.header().subscriber[seat];
  Epoch completed = awaited_time(file).value_or(kLastTime);
  if (own.era != file.header().era) {
    completed = own.halt;
  }
  for_each_lane(file, [&](std::size_t, const LaneEntry&, LaneControl& lane) {
    if ((lane.readers & bit(seat)) != 0) {
      completed = std::min(completed, relaxed(lane.cursor[seat].frontier));
    }
  });
  // A sweep that was killed half-way saw more lanes than this one.
  set_released(own.reached, std::min(own.reached, completed));

  for_each_lane(file, [&](std::size_t, const LaneEntry&, LaneControl& lane) {
    if ((lane.readers & bit(seat)) == 0) {
      return;
    }
    std::uint64_t others = seats_of(lane.readers) & ~bit(seat);
    if (finished) {
      lane.wanted -= (others & bit(kKeeper)) != 0 && lane.wanted > 1 ? 1 : 0;
      lane.deserted = 0;
    } else if (others == 0 && lane.wanted != 0) {
      copy_cursor(lane.cursor[seat], lane.cursor[kKeeper]);
      lane.wanted = 1;
      set_relaxed(lane.deserted, 1);
      others = bit(kKeeper);
    }
    set_readers(lane, others);
  });
  set_released(own.state, SubscriberSeat::kLeft);
}

void announce(StreamFile& file) {
  Machine::fetch_add(file.header().generation, 1, std::memory_order_seq_cst);
  wake_sleepers(file.header().news_futex);
  wake_sleepers(file.header().room_futex);
}

Standing standing_of(StreamFile& file, std::size_t publisher) {
  PublisherSeat& seat = file.header().publisher[publisher];
  const std::uint32_t state = acquired(seat.state);
  if (state > PublisherSeat::kDead) {
    file.damaged("a publisher's state is unknown");
  }
  if (state != PublisherSeat::kTaken) {
    return {state, relaxed(seat.resume)};
  }
  // The lock is tested first, since a publisher closes its lanes before it lets go.
  const bool alive = file.held(kPublisherLocks + publisher);
  std::size_t lanes = 0;
  bool returns = false;
  std::optional<Epoch> frontier;
  for_each_lane(file, [&](std::size_t, const LaneEntry& entry, LaneControl& lane) {
    if (entry.state == LaneEntry::kCurrent && entry.publisher == publisher) {
      ++lanes;
      returns = relaxed(lane.origin) != 0;
      if (acquired(lane.closed) != LaneControl::kClosed) {
        frontier = std::min(frontier.value_or(kLastTime), acquired(lane.frontier));
      }
    }
  });
  if (lanes != relaxed(seat.lanes)) {
    frontier = relaxed(seat.resume);
    returns = false;
  }
  if (!frontier) {
    return {PublisherSeat::kEnded, kLastTime};
  }
  return {alive || returns ? PublisherSeat::kTaken : PublisherSeat::kDead, *frontier};
}

void sweep(StreamFile& file) {
  StreamHeader& header = file.header();
  bool changed = false;
  for (std::size_t i = 0; i < file.publishers(); ++i) {
    PublisherSeat& seat = header.publisher[i];
    if (const Standing standing = standing_of(file, i); standing.state != seat.state) {
      seat.resume = standing.frontier;
      seat.death_reported = 0;
      set_released(seat.state, standing.state);
      changed = true;
    }
  }
  // Those that read to the end go last, or one that died before them would seem the last reader,
  // and the stream would be kept for a successor.
  for (const bool finished_too : {false, true}) {
    for (std::size_t i = 1; i < kSeats; ++i) {
      if (header.subscriber[i].state == SubscriberSeat::kTaken && header.subscriber[i].token == 0 &&
          !file.held(kSubscriberLocks + i) && (finished_too || !read_to_the_end(file, i))) {
        unseat_subscriber(file, i);
        changed = true;
      }
    }
  }
  retire_lanes(file);
  if (changed) {
    announce(file);
  }
}

void clear_away(StreamFile& file, std::size_t publisher) {
  StreamHeader& header = file.header();
  const Epoch halt = awaited_time(file).value_or(0);
  for (SubscriberSeat& seat : header.subscriber) {
    if (seat.era == header.era) {
      seat.halt = halt;
    }
  }
  set_released(header.era, header.era + 1);
  set_released(header.publisher[publisher].state, PublisherSeat::kVacant);
  retire_lanes(file);
}

bool publisher_missing(const StreamFile& file) {
  for (std::size_t i = 0; i < kMaxPublishers; ++i) {
    if (relaxed(file.header().publisher[i].state) == PublisherSeat::kTaken &&
        !file.held(kPublisherLocks + i)) {
      return true;
    }
  }
  return false;
}

bool subscriber_missing(const StreamFile& file) {
  for (std::size_t i = 1; i < kSeats; ++i) {
    if (relaxed(file.header().subscriber[i].state) == SubscriberSeat::kTaken &&
        relaxed(file.header().subscriber[i].token) == 0 && !file.held(kSubscriberLocks + i)) {
      return true;
    }
  }
  return false;
}

std::optional<Epoch> awaited_time(const StreamFile& file) {
  const std::size_t publishers = file.publishers();
  if (publishers == 0) {
    return 0;
  }
  std::optional<Epoch> time;
  for (const PublisherSeat& seat : std::span(file.header().publisher).first(publishers)) {
    if (seat.state == PublisherSeat::kVacant || seat.state == PublisherSeat::kDead) {
      time = std::min(time.value_or(kLastTime), seat.resume);
    }
  }
  return time;
}

bool spent(StreamFile& file) {
  if (file.any_seat_held()) {
    return false;
  }
  bool kept = false;
  for_each_lane(file, [&](std::size_t, const LaneEntry&, LaneControl& lane) {
    kept = kept || seats_of(lane.readers) != 0;
  });
  return file.publishers() == 0 || (!kept && all_publishers_ended(file));
}

bool awaits_return(StreamFile& file) {
  bool awaits = std::ranges::any_of(file.header().subscriber, [](SubscriberSeat& seat) {
    return relaxed(seat.state) == SubscriberSeat::kTaken && relaxed(seat.token) != 0;
  });
  for_each_lane(file, [&](std::size_t, const LaneEntry& entry, LaneControl& lane) {
    awaits = awaits || (entry.state == LaneEntry::kCurrent && relaxed(lane.origin) != 0);
  });
  return awaits;
}

void release_seat(std::string_view name, const SubscribeOptions& options, std::uint32_t token,
                  bool has_read_all) {
  StreamFile file(name, StreamFile::Open::existing, options.unix_group);
  if (!file.exists()) {
    return;
  }
  const ControlLock lock(file, options.attach_timeout);
  if (!lock || file.removed() || !file.map_header()) {
    return;
  }
  for (std::size_t i = 1; i < kSeats; ++i) {
    if (SubscriberSeat& seat = file.header().subscriber[i];
        seat.state == SubscriberSeat::kTaken && seat.token == token &&
        seat.id == millrace::hash(std::string_view(options.id))) {
      if (has_read_all) {
        for_each_lane(file, [i](std::size_t, const LaneEntry&, LaneControl& lane) {
          set_released(lane.cursor[i].position, acquired(lane.head));
        });
      }
      set_released(seat.token, 0);
    }
  }
  sweep(file);
  if (spent(file)) {
    file.try_unlink();
  }
}

void note_death_reported(StreamFile& file) {
  bool kept = false;
  for_each_lane(file, [&](std::size_t, const LaneEntry&, LaneControl& lane) {
    kept = kept || (relaxed(lane.readers) & bit(kKeeper)) != 0;
  });
  for (PublisherSeat& seat : file.header().publisher) {
    if (!kept && relaxed(seat.state) == PublisherSeat::kDead) {
      set_relaxed(seat.death_reported, 1);
    }
  }
}

}  // namespace millrace::detail::streams
