#include "streams/roster.hpp"
#include "streams/seats.hpp"
#include "streams/waiting.hpp"

#include <millrace/containers/hash.hpp>

#include <millrace/arrow/import.hpp>

#include <fmt/core.h>
#include <algorithm>
#include <bit>
#include <random>

namespace millrace::detail::streams {
namespace {

constexpr std::size_t kBufferStepBytes = 4096;  // No call to the kernel needs it to be a page.
constexpr std::size_t kFewestBuffers = 4;
constexpr Timeout kLeaveTimeout = std::chrono::seconds(2);

void check_range(std::string_view option, std::size_t value, std::size_t least, std::size_t most) {
  if (value < least || value > most) {
    fail(fmt::format("a stream's {} must be from {} to {}, not {}", option, least, most, value));
  }
}

LaneEntry plan_lane(const Schema& schema, const PublishOptions& options) {
  check_range("subscribers", options.subscribers, 0, kSeats - 1);
  check_range("publishers", options.publishers, 1, kMaxPublishers);
  check_range("index", options.index.value_or(0), 0, options.publishers - 1);
  check_range("memory_bytes", options.memory_bytes, kFewestBuffers * kBufferBytes,
              std::size_t{32} << 30);
  check_range("largest_bytes", options.largest_bytes, 1, kMaxBufferBytes);
  check_range("record size", schema.bytes, 0, kMaxBufferBytes);
  LaneEntry plan{};
  plan.buffer_bytes = round_up(
      std::max({kBufferBytes, std::size_t{schema.bytes}, options.memory_bytes / (kMaxBuffers - 1)}),
      kBufferStepBytes);
  plan.buffers = static_cast<std::uint32_t>(
      1 + std::clamp(options.memory_bytes / plan.buffer_bytes, kFewestBuffers, kMaxBuffers - 1));
  // The extra steps hold a large record's column table, and keep buffers out of step in the TLB.
  plan.stride = round_up(std::max(plan.buffer_bytes, options.largest_bytes), kPartBytes) +
                9 * kBufferStepBytes;
  return plan;
}

/// A publisher whose types are Arrow's takes any layout that holds them, and a subscriber converts
/// what such a publisher has laid out. Returns whether this is one of those cases.
bool agree_to_convert(StreamFile& file, const Schema& schema, bool publishes) {
  const Schema theirs = file.schema();
  const Schema& from = publishes ? schema : theirs;
  if (from.meaning != kFromArrow) {
    return false;
  }
  try {
    const BatchConverter possible(from, publishes ? theirs : schema);
  } catch (const Error& error) {
    file.refuse(fmt::format("carries {}, and this program's record is {}: {}{}", theirs.text(),
                            schema.text(), error.what(), names_of_both(theirs, schema)));
  }
  return true;
}

// The names are the first publisher's, and until it comes the first subscriber's.
void agree_on_schema(StreamFile& file, const Schema& schema, bool publishes) {
  const std::string own = schema.text();
  const std::string theirs = file.schema_text();
  if (own.size() > kMaxSchemaBytes) {
    file.refuse(
        fmt::format("cannot carry a record whose schema is over {} bytes", kMaxSchemaBytes));
  }
  if (schema.meaning == kFromArrow && schema.names().size() > kMaxNamesBytes) {
    file.refuse(fmt::format("cannot carry over {} bytes of column names", kMaxNamesBytes));
  }
  if (!theirs.empty() && agree_to_convert(file, schema, publishes)) {
    return;
  }
  if (own == theirs) {
    warn_of_swapped_fields(fmt::format("stream \"{}\"", file.name()), file.schema(), schema);
  }
  if (theirs.empty() || (own == theirs && publishes && file.publishers() == 0)) {
    file.set_field_names(schema.names());
  }
  if (theirs.empty()) {
    std::copy(own.begin(), own.end(), file.header().schema.begin());
    set_released(file.header().schema_bytes, static_cast<std::uint32_t>(own.size()));
  } else if (own != theirs) {
    file.refuse(fmt::format(
        "carries {}, but this program's record is {}. Use one type on both sides; `millrace rm {}` "
        "removes a stream that is left over{}",
        theirs, own, file.name(), names_of_both(file.schema(), schema)));
  }
}

std::size_t choose_publisher_seat(StreamFile& file, const PublishOptions& options) {
  if (const std::size_t stated = file.publishers(); stated != 0 && stated != options.publishers) {
    file.refuse(fmt::format("has {} as its number of publishers, but this program states {}",
                            stated, options.publishers));
  }
  const std::size_t first = options.index.value_or(0);
  const std::size_t end = options.index ? first + 1 : options.publishers;
  bool ended = true;
  for (const std::uint32_t wanted : {PublisherSeat::kDead, PublisherSeat::kVacant}) {
    for (std::size_t i = first; i < end; ++i) {
      const std::uint32_t state = file.header().publisher[i].state;
      if (state == wanted) {
        return i;
      }
      ended = ended && state == PublisherSeat::kEnded;
    }
  }
  if (ended) {
    file.refuse(fmt::format("has ended and is not yet read. Read it, or run `millrace rm {}`",
                            file.name()));
  }
  file.refuse("already has a live publisher. Stop it, use another name, or state more publishers");
}

/// The seat whose lane has that origin. The seat that a stranger asks for is no longer kept for a
/// publisher that is away.
std::optional<std::size_t> seat_to_go_on_in(StreamFile& file, const PublishOptions& options,
                                            std::uint64_t origin) {
  std::optional<std::size_t> found;
  for_each_lane(file, [&](std::size_t, const LaneEntry& entry, LaneControl& lane) {
    PublisherSeat& seat = file.header().publisher[entry.publisher];
    if (entry.state != LaneEntry::kCurrent || lane.origin == 0 || seat.lanes != 1 ||
        seat.state == PublisherSeat::kVacant || file.held(kPublisherLocks + entry.publisher)) {
      return;
    }
    if (lane.origin == origin) {
      found = entry.publisher;
    } else if (seat.state == PublisherSeat::kTaken &&
               (options.publishers == 1 || options.index == entry.publisher)) {
      seat.resume = lane.frontier;
      seat.death_reported = 0;
      set_released(seat.state, PublisherSeat::kDead);
    }
  });
  return found;
}

// Finds free entries, and gives each a zeroed place in the file. They stay free until committed.
std::vector<std::size_t> reserve_lanes(StreamFile& file, const LaneEntry& plan, std::size_t count) {
  StreamHeader& header = file.header();
  std::vector<std::size_t> lanes;
  std::vector<std::pair<std::size_t, std::size_t>> taken;
  for (std::size_t i = 0, used = file.lanes(); i < kMaxLanes; ++i) {
    const LaneEntry entry = i < used ? file.entry(i) : LaneEntry{};
    if (entry.state != LaneEntry::kFree) {
      taken.emplace_back(entry.offset, entry.offset + lane_bytes(entry));
    } else if (lanes.size() < count) {
      lanes.push_back(i);
    }
  }
  if (lanes.size() < count) {
    file.refuse(fmt::format("cannot have more than {} publishing workers", kMaxLanes));
  }
  file.check_space(count * (kBuffersOffset + plan.buffers * plan.buffer_bytes));

  const std::size_t bytes = count * lane_bytes(plan);
  std::size_t start = kHeaderBytes;
  std::sort(taken.begin(), taken.end());
  for (const auto& [begin, end] : taken) {
    start = start + bytes <= begin ? start : std::max(start, end);
  }
  file.resize(std::max(start + bytes, static_cast<std::size_t>(file.status().st_size)));
  file.discard(start, bytes);
  try {
    for (std::size_t i = 0; i < count; ++i) {
      LaneEntry& entry = header.lane[lanes[i]] = plan;
      entry.worker = static_cast<std::uint32_t>(i);
      entry.offset = start + i * lane_bytes(plan);
      // Each worker reserves its own buffers, so that they come from its own node.
      file.reserve(entry.offset, kBuffersOffset);
    }
  } catch (const Error&) {
    file.discard(start, bytes);
    throw;
  }
  return lanes;
}

std::uint64_t present_subscribers(const StreamHeader& header) {
  std::uint64_t seats = 0;
  for (std::size_t i = 1; i < kSeats; ++i) {
    const SubscriberSeat& seat = header.subscriber[i];
    seats |= seat.state == SubscriberSeat::kTaken && (seat.era == header.era || seat.token != 0)
                 ? bit(i)
                 : 0;
  }
  return seats;
}

// Its predecessor's, or else one that remembers no one.
std::size_t choose_subscriber_seat(StreamFile& file, std::uint64_t id) {
  const auto rank = [&](const SubscriberSeat& seat) {
    if (seat.state == SubscriberSeat::kLeft) {
      return seat.id == id ? 0 : 2;
    }
    return seat.state == SubscriberSeat::kFree ? 1 : 3;
  };
  const auto& seats = file.header().subscriber;
  const auto* best = std::min_element(seats.begin() + 1, seats.end(),
                                      [&](auto& a, auto& b) { return rank(a) < rank(b); });
  if (rank(*best) == 3) {
    file.refuse(fmt::format("cannot have more than {} subscribers", kSeats - 1));
  }
  return static_cast<std::size_t>(best - seats.begin());
}

/// The seat that is kept for this subscriber. One that was kept for other checkpoints is given up.
/// It sets `replaces` for one that seems meant to return, but has no token.
std::optional<std::size_t> seat_to_return_to(StreamFile& file, std::uint64_t id,
                                             std::uint32_t token, bool& replaces) {
  for (std::size_t i = 1; i < kSeats; ++i) {
    const SubscriberSeat& seat = file.header().subscriber[i];
    if (seat.state != SubscriberSeat::kTaken || seat.token == 0 || seat.id != id) {
      continue;
    }
    if (token == 0) {
      if (!file.held(kSubscriberLocks + i)) {
        replaces = true;
        warn(
            fmt::format("stream \"{}\" keeps records for a subscriber with this id that takes "
                        "checkpoints or acknowledges, and stands still once it is full. This "
                        "program does neither, so it does not take that one's place",
                        file.name()));
      }
      continue;
    }
    if (file.held(kSubscriberLocks + i)) {
      file.refuse(
          "has a live subscriber with this id that acknowledges or takes checkpoints. Give each an "
          "id of its own");
    }
    // While it attaches, its start is the last time.
    if (seat.token == token && seat.reached == kLastTime && seat.start != kLastTime) {
      return i;
    }
    unseat_subscriber(file, i);
  }
  return std::nullopt;
}

void return_to_lanes(StreamFile& file, std::size_t seat) {
  for_each_lane(file, [seat](std::size_t, const LaneEntry& entry, LaneControl& lane) {
    SeatCursor& cursor = lane.cursor[seat];
    set_relaxed(cursor.pinned, 0);
    set_relaxed(cursor.frontier, 0);
    if (entry.state == LaneEntry::kSuperseded && cursor.done != 0) {
      set_readers(lane, seats_of(lane.readers) & ~bit(seat));
    }
  });
}

/// Where a subscriber goes on from, if a publisher has died since its predecessor attached.
///
/// With one publisher, its lane shows that. With several, one may be far ahead of the time that
/// another has yet to send, or to send again, so the usual start would skip that one's records.
std::optional<Epoch> resumed_time(const StreamFile& file, std::uint64_t id) {
  const StreamHeader& header = file.header();
  const auto rank = [=](const SubscriberSeat& seat) {
    return std::tuple(seat.state == SubscriberSeat::kLeft, seat.id == id, seat.era);
  };
  const SubscriberSeat& last = *std::ranges::max_element(header.subscriber, {}, rank);
  const bool died =
      last.era != header.era ||
      std::ranges::count(header.publisher, PublisherSeat::kDead, &PublisherSeat::state) != 0;
  if (file.publishers() < 2 || last.state != SubscriberSeat::kLeft || !died) {
    return std::nullopt;
  }
  return std::max(last.start, last.reached);
}

// Returns a time that is after every batch that the seat will not get.
Epoch enter_lane(LaneControl& lane, std::size_t seat) {
  SeatCursor& cursor = lane.cursor[seat];
  std::uint64_t seats = seats_of(lane.readers) | bit(seat);
  if ((seats & bit(kKeeper)) != 0) {
    copy_cursor(lane.cursor[kKeeper], cursor);
    set_relaxed(lane.deserted, 0);
    if (static_cast<std::uint32_t>(std::popcount(seats)) > lane.wanted) {
      seats &= ~bit(kKeeper);
    }
    set_readers(lane, seats);
    return cursor.beyond;
  }
  // A publisher that does not see the seat yet frees nothing past the head that is read below.
  copy_cursor({.position = acquired(lane.head), .beyond = acquired(lane.beyond)}, cursor);
  set_readers(lane, seats);
  Machine::fence(std::memory_order_seq_cst);  // SYNC seats
  copy_cursor({.position = acquired(lane.head), .beyond = acquired(lane.beyond)}, cursor);
  return cursor.beyond;
}

}  // namespace

void Membership::attach(std::string_view name, std::string_view group, Timeout timeout,
                        FunctionRef<void()> take_seat) {
  for (const Instant deadline = deadline_after(timeout);;) {
    file_ = std::make_unique<StreamFile>(name, StreamFile::Open::create, group);
    const ControlLock lock(*file_, deadline - now());
    if (!lock) {
      file_->refuse(
          "is locked by a program that stopped while it was attaching. Resume or end that program");
    }
    if (!file_->removed()) {
      if (!file_->map_header()) {
        file_->initialise();
      } else if (sweep(*file_); spent(*file_)) {
        file_->unlink_or_empty();
      }
    }
    if (file_->removed()) {
      continue;
    }
    ticket_.inode = file_->status().st_ino;
    // First, so that the others look again even if this program is killed half-way.
    announce(*file_);
    try {
      take_seat();
    } catch (const Error&) {
      if (spent(*file_)) {
        file_->try_unlink();
      }
      throw;
    }
    ticket_.era = file_->header().era;
    return;
  }
}

Membership::Membership(std::string_view name, const Schema& schema, const PublishOptions& options,
                       std::size_t workers, const Lineage& lineage) {
  LaneEntry plan = plan_lane(schema, options);
  attach(name, options.unix_group, options.attach_timeout, [&] {
    StreamFile& file = *file_;
    StreamHeader& header = file.header();
    agree_on_schema(file, schema, true);
    if (const std::optional<std::size_t> own = seat_to_go_on_in(file, options, lineage.origin)) {
      ticket_.seat = *own;
      ticket_.returned = true;
      if (PublisherSeat& seat = header.publisher[*own]; seat.state != PublisherSeat::kEnded) {
        file.hold(*(lock_ = kPublisherLocks + *own));
        set_released(seat.state, PublisherSeat::kTaken);
      }
      return;
    }
    const std::size_t index = choose_publisher_seat(file, options);
    PublisherSeat& seat = header.publisher[index];
    if (lineage.origin != 0 && seat.resume != 0) {
      file.refuse(
          fmt::format("was begun by another publisher, which died. A publisher with "
                      "checkpoints cannot go on from that: run `millrace rm {}`",
                      file.name()));
    }
    if (seat.state == PublisherSeat::kDead) {
      clear_away(file, index);
    }
    seat.lost_file = 0;
    plan.publisher = static_cast<std::uint32_t>(index);
    const std::vector<std::size_t> lanes = reserve_lanes(file, plan, workers);

    file.hold(*(lock_ = kPublisherLocks + index));
    ticket_.seat = index;
    ticket_.start.time = seat.resume;
    set_released(header.publishers, static_cast<std::uint32_t>(options.publishers));
    set_released(header.lanes,
                 static_cast<std::uint32_t>(std::max(file.lanes(), lanes.back() + 1)));
    // Until the last lane is ready, the count does not match, which stands for an early death.
    set_released(seat.lanes, static_cast<std::uint32_t>(workers + 1));
    set_released(seat.state, PublisherSeat::kTaken);
    const std::uint64_t present = present_subscribers(header);
    const bool enough = static_cast<std::size_t>(std::popcount(present)) >= options.subscribers;
    for (const std::size_t number : lanes) {
      LaneControl& lane = file.control(number, header.lane[number].offset);
      lane.frontier = seat.resume;
      lane.origin = lineage.origin;
      lane.first_number = lineage.first_number;
      lane.beyond = lane.cursor[kKeeper].beyond = lineage.beyond;
      lane.lost_beyond = lineage.beyond;
      lane.wanted = static_cast<std::uint32_t>(options.subscribers);
      set_readers(lane, enough ? present : present | bit(kKeeper));
      set_released(header.lane[number].state, LaneEntry::kCurrent);
    }
    set_released(seat.lanes, static_cast<std::uint32_t>(workers));
  });
}

Membership::Membership(std::string_view name, const Schema* schema, const SubscribeOptions& options,
                       std::uint32_t token) {
  token = token == 0 && options.acknowledges ? kReaderToken : token;
  attach(name, options.unix_group, options.attach_timeout, [&] {
    StreamFile& file = *file_;
    StreamHeader& header = file.header();
    if (schema != nullptr) {
      agree_on_schema(file, *schema, false);
    }
    const std::uint64_t id = millrace::hash(std::string_view(options.id));
    const std::optional<std::size_t> kept = seat_to_return_to(file, id, token, ticket_.restarted);
    const std::size_t index = kept ? *kept : choose_subscriber_seat(file, id);
    for (std::size_t i = 0; i < file.publishers(); ++i) {
      if (header.publisher[i].state == PublisherSeat::kDead &&
          header.publisher[i].death_reported != 0) {
        clear_away(file, i);
      }
    }
    SubscriberSeat& seat = header.subscriber[index];
    if (kept) {
      file.hold(*(lock_ = kSubscriberLocks + index));
      seat.era = header.era;
      return_to_lanes(file, index);
      ticket_.seat = index;
      ticket_.start = {seat.start, seat.start};
      ticket_.whole_from = seat.start;
      ticket_.returned = true;
      return;
    }
    std::optional<Epoch> resumed = resumed_time(file, id);
    const bool returns = seat.state == SubscriberSeat::kLeft && seat.id == id;
    Epoch completed = 0;
    if (returns) {
      completed = seat.reached > seat.start ? seat.reached : seat.inherited;
    }
    file.hold(*(lock_ = kSubscriberLocks + index));
    seat.inherited = completed;
    set_released(seat.start, kLastTime);
    set_released(seat.reached, kLastTime);
    seat.id = id;
    seat.token = token;
    if (token != 0) {
      header.tenancy[index] = static_cast<std::uint16_t>(std::random_device()());
    }
    ticket_.restarted |= returns;
    seat.era = header.era;
    set_released(seat.state, SubscriberSeat::kTaken);

    Epoch start = header.forgotten;
    for_each_lane(file, [&](std::size_t, const LaneEntry& entry, LaneControl& lane) {
      const Epoch cut = entry.state == LaneEntry::kSuperseded ? entry.cut : kLastTime;
      const bool inherits = !returns && (lane.readers & bit(kKeeper)) != 0;
      const std::uint64_t left_at = returns ? relaxed(lane.cursor[index].position) : 0;
      ticket_.remade |= lane.lost_beyond != 0 && (lane.readers & bit(kKeeper)) != 0;
      ticket_.restarted |= lane.deserted != 0 || ticket_.remade;
      start = std::max(start, std::min(enter_lane(lane, index), cut));
      if (!returns || relaxed(lane.cursor[index].position) != left_at) {
        lane.cursor[index].identity = 0;
      }
      lane.cursor[index].done = 0;
      if (!inherits && relaxed(lane.cursor[index].position) > left_at) {
        resumed.reset();  // Batches went by without it, so it is late like any other.
      }
    });
    ticket_.whole_from = start;
    start = std::min(start, resumed.value_or(kLastTime));
    set_released(seat.start, start);
    ticket_.seat = index;
    ticket_.start = {start, std::min(completed, start)};
  });
}

Membership::Membership(std::string_view name, std::string_view group, const Ticket& ticket,
                       std::size_t first_lock)
    : file_(std::make_unique<StreamFile>(name, StreamFile::Open::existing, group)),
      ticket_(ticket) {
  if (!file_->exists() || file_->status().st_ino != ticket.inode || !file_->map_header()) {
    file_->refuse("was removed while workers were attaching, or they are not on one host");
  }
  file_->hold(*(lock_ = first_lock + ticket.seat));
}

void Membership::leave() noexcept {
  if (!file_ || !lock_ || !file_->opened_here()) {
    return;
  }
  file_->unlock(*std::exchange(lock_, std::nullopt));
  try {
    if (const ControlLock lock(*file_, kLeaveTimeout); lock) {
      sweep(*file_);
      if (spent(*file_)) {
        file_->try_unlink();
      }
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
    // The seat is given up. What could not be tidied is left to the next sweep, or to `gc`.
  }
}

}  // namespace millrace::detail::streams
