#include "streams/stream_reader.hpp"

#include "streams/seats.hpp"

#include <millrace/containers/untyped.hpp>

#include <fmt/core.h>
#include <algorithm>
#include <bit>

namespace millrace::detail {

using namespace streams;

namespace {

bool any_bytes_will_do(const Schema& schema) {
  using Kind = Schema::Kind;
  if (schema.kind == Kind::flat_struct || schema.kind == Kind::flat_array) {
    return std::all_of(schema.parts.begin(), schema.parts.end(), any_bytes_will_do);
  }
  return schema.bytes != 0 && schema.kind != Kind::boolean && schema.parts.empty();
}

// Polling this line too fetches the records together with their stamp, not after it.
const std::byte* guess_next_records(ReadLane& lane, std::uint32_t place, const RawBatch& last) {
  const LaneMemory& memory = lane.memory;
  const std::uint32_t buffer = place >> BatchSlot::kOffsetBits;
  if (buffer == BatchSlot::kInline) {
    const auto* slot = reinterpret_cast<const std::byte*>(&memory.slot(lane.next));
    return last.bytes > BatchSlot::kOffsetUnit ? slot + kCacheLineBytes : slot;
  }
  if (buffer != lane.last_buffer) {
    lane.followers[std::exchange(lane.last_buffer, buffer)] = static_cast<std::uint8_t>(buffer);
  }
  const auto end = round_up(
      static_cast<std::size_t>(last.data - memory.buffer(buffer)) + last.bytes, kApartBytes);
  if (end + last.bytes <= memory.entry.buffer_bytes) {
    return memory.buffer(buffer) + end;
  }
  return memory.buffer(lane.followers[buffer]);
}

bool has_progress(const ReadLane& lane) {
  LaneControl& control = lane.memory.control();
  return relaxed(control.closed) != 0 || relaxed(control.frontier) > lane.frontier || lane.cut;
}

}  // namespace

StreamReader::StreamReader(Membership membership, std::optional<RecordType> type,
                           const SubscribeOptions& options, std::size_t worker, std::size_t workers)
    : membership_(std::move(membership)),
      shared_generation_(&file().header().generation),
      generation_(relaxed(*shared_generation_) - 1),
      worker_(worker),
      workers_(workers),
      spin_(options.spin),
      frontier_(start().time),
      publisher_deadline_(deadline_after(options.publisher_timeout)),
      publisher_timeout_(options.publisher_timeout),
      token_(relaxed(file().header().subscriber[ticket().seat].token)) {
  if (type) {
    Schema theirs = file().schema();
    if (const bool from_arrow = std::exchange(theirs.meaning, "") == kFromArrow;
        from_arrow &&
        (theirs.text() != type->schema.text() || theirs.names() != type->schema.names())) {
      converter_ = std::make_unique<BatchConverter>(theirs, type->schema);
      type = {std::move(theirs)};
    }
    adopt_type(std::move(*type));
  }
  if (options.on_start) {
    options.on_start(start());
  }
}

void StreamReader::adopt_type(RecordType type) {
  plain_bytes_ = any_bytes_will_do(type.schema) ? type.schema.bytes : 0;
  type_ = std::move(type);
}

void StreamReader::add_lane(std::size_t index) {
  auto lane = std::make_unique<ReadLane>();
  lane->owner = this;
  lane->memory = file().map_lane(index);
  LaneControl& control = lane->memory.control();
  lane->cursor = &control.cursor[membership_.ticket().seat];
  lane->ringer = Ringer(control.room_bell, file().header().room_futex, index);
  lane->next = lane->released = relaxed(lane->cursor->position);
  lane->beyond = relaxed(lane->cursor->beyond);
  const LaneEntry& entry = lane->memory.entry;
  if (entry.state == LaneEntry::kSuperseded && entry.era <= membership_.ticket().era) {
    lane->cut = entry.cut;
  }
  lane->acknowledged = token_ != 0 ? lane->next : lane->acknowledged;
  if (on_lane) {
    on_lane(*lane);
  } else if (const Epoch lost = relaxed(control.lost_beyond); lost <= start().time) {
    // It misses nothing.
  } else if (token_ != 0) {
    membership_.start_at(lost);  // Its predecessor has acknowledged that much.
  } else {
    file().refuse(
        fmt::format("was lost and has been made anew, without some records of the times "
                    "before {}. Subscribe again to start from there",
                    lost));
  }
  lanes_.push_back(std::move(lane));
}

void StreamReader::rescan() {
  StreamFile& stream = file();
  // A subscription may still hold batches, whose fate depends on the other workers' lanes.
  if (broken_ || (ended_ && !on_lane)) {
    generation_ = relaxed(*shared_generation_);
    return;
  }
  const ControlLock lock(stream, kBriefly);
  if (!lock) {
    return;
  }
  sweep(stream);
  StreamHeader& header = stream.header();
  const Ticket& ticket = membership_.ticket();
  if (!type_ && stream.publishers() != 0) {
    adopt_type({stream.schema()});
  }
  std::bitset<kMaxLanes> known;
  for (const auto& lane : lanes_) {
    known.set(lane->memory.index);
  }
  std::size_t bound = 0;
  bool away = false;
  bound_.emplace();
  for_each_lane(stream, [&](std::size_t index, const LaneEntry& entry, LaneControl& control) {
    if ((control.readers & bit(ticket.seat)) == 0) {
      return;
    }
    bound += entry.state == LaneEntry::kCurrent ? 1 : 0;
    away = away || (entry.state == LaneEntry::kCurrent && control.origin != 0 &&
                    header.publisher[entry.publisher].state == PublisherSeat::kTaken &&
                    !stream.held(kPublisherLocks + entry.publisher));
    if (token_ != 0) {
      bound_->push_back(
          {&control, entry.publisher,
           entry.state == LaneEntry::kSuperseded ? std::optional(entry.cut) : std::nullopt});
    }
    if (index % workers_ == worker_ && !known[index]) {
      add_lane(index);
    }
  });
  // What a predecessor left comes before what its successor sends.
  const auto order = [](const std::unique_ptr<ReadLane>& lane) {
    return std::pair(lane->cut ? lane->memory.entry.era : kLastTime, lane->memory.index);
  };
  std::sort(lanes_.begin(), lanes_.end(), [&](auto& a, auto& b) { return order(a) < order(b); });
  turn_ = 0;

  const bool outlived = header.era != ticket.era;
  std::size_t stated = 0;
  broken_ = outlived;
  for (const PublisherSeat& seat : std::span(header.publisher).first(stream.publishers())) {
    broken_ = broken_ || seat.state == PublisherSeat::kDead;
    lost_file_ = lost_file_ || (seat.state == PublisherSeat::kDead && seat.lost_file != 0);
    stated += seat.state == PublisherSeat::kVacant ? 0 : seat.lanes;
  }
  if (!broken_ && bound != stated) {
    stream.damaged("a lane has lost its subscriber");
  }
  awaited_ = outlived ? header.subscriber[ticket.seat].halt : awaited_time(stream);
  note_absence(away);
  if (!awaited_ && !away) {
    publisher_deadline_ = Instant::max();
  } else if (!broken_ && stream.removed()) {
    broken_ = lost_file_ = true;
  }
  if (broken_) {
    for (const auto& lane : lanes_) {
      // Publishers that live on must not put the error off for ever.
      lane->limit = acquired(lane->memory.control().head) + 1;
    }
  }
  generation_ = relaxed(*shared_generation_);
  merge_frontiers();
}

void StreamReader::merge_frontiers() {
  Epoch least = awaited_.value_or(kLastTime);
  bool ended = !awaited_;
  for (const auto& lane : lanes_) {
    least = std::min(least, lane->frontier);
    ended = ended && lane->ended;
  }
  frontier_ = std::max(frontier_, least);
  ended_ = ended;
}

void StreamReader::move_frontier(ReadLane& lane, Epoch frontier) {
  lane.frontier = std::max(lane.frontier, frontier);
  set_relaxed(lane.cursor->frontier, lane.frontier);
  merge_frontiers();
}

// Applies a lane's progress, unless a batch was sent before it. Returns whether one was.
bool StreamReader::settle(ReadLane& lane) {
  LaneControl& control = lane.memory.control();
  const std::uint32_t closed = acquired(control.closed);  // SYNC lane-progress
  const Epoch frontier = acquired(control.frontier);      // SYNC lane-progress
  const std::uint64_t head = acquired(control.head);
  if (lane.memory.holds(lane.next)) {
    return true;
  }
  if (head > lane.next || head + 1 < lane.next ||
      (closed != 0 && (closed != LaneControl::kClosed || head != lane.next))) {
    file().damaged("a batch is missing");
  }
  lane.ended = closed != 0 || lane.cut;
  move_frontier(lane, lane.ended ? kLastTime : frontier);
  return false;
}

inline bool StreamReader::readable(ReadLane& lane) {
  if (lane.ended) {
    return false;
  }
  __builtin_prefetch(lane.expected);
  return (lane.memory.holds(lane.next) || (has_progress(lane) && settle(lane))) &&
         lane.next < lane.limit;
}

inline void StreamReader::check(const RawBatch& batch) const {
  if (batch.data == nullptr || batch.count == 0 ||
      (reinterpret_cast<std::uintptr_t>(batch.data) & (type_->alignment - 1)) != 0) [[unlikely]] {
    file().damaged("a batch lies outside its buffer");
  }
  if (batch.count * plain_bytes_ != batch.bytes || plain_bytes_ == 0) {
    try {
      validate_batch(type_->schema, batch);
      validate_values(type_->schema, batch);
    } catch (const Error& error) {
      file().damaged(error.what());
    }
  }
}

[[gnu::noinline]] RawBatch StreamReader::converted(const RawBatch& batch, const ReadLane& lane) {
  const auto free = std::ranges::find_if(converted_, [](const Converted& held) {
    return held.lane == nullptr || held.position < held.lane->released;
  });
  Converted& own = free != converted_.end() ? *free : converted_.emplace_back();
  own.lane = &lane;
  own.position = lane.next;
  try {
    return converter_->convert(batch, own.bytes);
  } catch (const Error& error) {
    own.lane = nullptr;
    file().refuse(fmt::format("has a batch that this program cannot take: {}", error.what()));
  }
}

inline bool StreamReader::take(ReadLane& lane, RawDelivery& delivery) {
  while (readable(lane)) {
    BatchSlot& slot = lane.memory.slot(lane.next);
    const std::uint32_t place = relaxed(slot.place);
    const std::size_t bytes = relaxed(slot.bytes);
    const Epoch time = relaxed(slot.time);
    const Epoch frontier = relaxed(slot.frontier);
    const RawBatch batch{lane.memory.locate(lane.next, place, bytes), bytes, relaxed(slot.count)};
    check(batch);
    if (time < std::max(frontier, lane.frontier)) [[unlikely]] {
      file().damaged("a batch has a time that was complete");
    }
    const bool wanted =
        time >= start().time && lane.next >= lane.first_wanted && (!lane.cut || time < *lane.cut);
    const RawBatch own = converter_ && wanted ? converted(batch, lane) : batch;
    if (frontier > lane.frontier) {
      move_frontier(lane, frontier);
    }
    if (time >= lane.beyond) {
      lane.beyond = time_after(time);
      set_relaxed(lane.cursor->beyond, lane.beyond);
    }
    const std::uint64_t position = lane.next++;
    lane.expected = guess_next_records(lane, place, batch);
    ++on_loan_;
    if (wanted) [[likely]] {
      delivery = {own, time, &lane, position};
      return true;
    }
    lane.acknowledged += token_ == kReaderToken && lane.acknowledged == position ? 1 : 0;
    release(lane, position);
  }
  return false;
}

bool StreamReader::poll(RawDelivery& delivery) {
  if (relaxed(*shared_generation_) != generation_) [[unlikely]] {
    rescan();
  }
  for (std::size_t left = lanes_.size(); left != 0; --left) {
    ReadLane& lane = *lanes_[turn_];
    const bool found = take(lane, delivery);
    if (!found || !lane.cut) {
      turn_ = turn_ + 1 == lanes_.size() ? 0 : turn_ + 1;
    }
    if (found) {
      return true;
    }
  }
  return false;
}

bool StreamReader::poll_same_time(RawDelivery& delivery, std::size_t most_bytes) {
  for (const auto& lane : lanes_) {
    if (!readable(*lane)) {
      continue;
    }
    if (lane->cut) {
      return false;  // What a predecessor left comes first, and not all of it is wanted.
    }
    BatchSlot& slot = lane->memory.slot(lane->next);
    if (relaxed(slot.time) == delivery.time && relaxed(slot.bytes) <= most_bytes) {
      return take(*lane, delivery);
    }
  }
  return false;
}

void StreamReader::release(ReadLane& lane, std::uint64_t position) noexcept {
  if (position != lane.released) {
    lane.released_early[position % kSlots] = true;
  } else {
    while (lane.released_early[++lane.released % kSlots]) {
      lane.released_early[lane.released % kSlots] = false;
    }
    set_released(lane.cursor->position,
                 std::min(lane.released, lane.acknowledged));  // SYNC batch-released
    lane.ringer.ring();
  }
  lane.owner->returned();
}

void StreamReader::returned() noexcept {
  if (--on_loan_ == 0 && disposed_) [[unlikely]] {
    delete this;
  }
}

void StreamReader::dispose() noexcept {
  if (!file().opened_here()) {
    return;  // Its thread was not forked, and its seat is the parent's.
  }
  descriptor_.reset();
  disposed_ = true;
  ++on_loan_;
  returned();
}

bool StreamReader::misses_publisher() const {
  return publisher_missing(file()) || (awaited_ && file().removed());
}

void StreamReader::tend(Instant time) {
  if (time < next_tending_ || broken_) {
    return;
  }
  next_tending_ = time + kLivenessInterval;
  if (misses_publisher() || time >= publisher_deadline_) {
    rescan();
  }
  if (time >= publisher_deadline_ && !broken_) {
    file().refuse(
        "did not get its publishers within publisher_timeout. Check its name, and start them");
  }
  check_starvation(time);
  for (const auto& lane : lanes_) {
    if (!lane->ended) {
      settle(*lane);  // A damaged stamp would otherwise be waited on for ever.
    }
  }
}

std::string StreamReader::report_break(Epoch halt) {
  note_death_reported(file());
  return fmt::format(
      "stream \"{}\" lost a publisher{}; times before {} are complete. Subscribe again to get the "
      "rest when it restarts",
      file().name(),
      lost_file_ ? fmt::format(": {}", kRemovedText) : ", which died or failed before the end",
      halt);
}

std::optional<Nap> StreamReader::prepare_nap() {
  Nap nap(file().header().news_futex);
  bool news = broken_ || ended_;
  for (const auto& lane : lanes_) {
    if (!lane->ended && !news) {
      nap.ask(lane->memory.control().news_bell, lane->memory.index, Ringers::one);
      news = lane->memory.holds(lane->next) || has_progress(*lane);
    }
  }
  if (news || relaxed(*shared_generation_) != generation_) {
    return std::nullopt;
  }
  return nap;
}

bool StreamReader::needs_tending() {
  const bool stuck = std::any_of(lanes_.begin(), lanes_.end(), [](const auto& lane) {
    return !lane->ended && relaxed(lane->memory.control().head) > lane->next;
  });
  if (!stuck && !any_starved() && !misses_publisher() && now() < publisher_deadline_) {
    return false;
  }
  next_tending_ = {};
  return true;
}

template <class Ready>
bool StreamReader::await(Timeout timeout, Ready&& ready) {
  const auto ready_or_over = [&] {
    if (ready() || ended_) {
      return true;
    }
    if (broken_) [[unlikely]] {
      fail(report_break(frontier_));
    }
    return false;
  };
  if (descriptor_) [[unlikely]] {
    descriptor_->disarm();
  }
  const bool found = ready_or_over() || wait_until_ready(*this, timeout, spin_, ready_or_over,
                                                         [this](Instant time) { tend(time); });
  if (descriptor_) [[unlikely]] {
    found ? descriptor_->keep_readable() : descriptor_->arm();
  }
  return found;
}

RawDelivery StreamReader::receive(Timeout timeout) {
  RawDelivery delivery;
  await(timeout, [&] { return poll(delivery); });
  return delivery;
}

bool StreamReader::wait(Timeout timeout) {
  return await(timeout, [this, before = frontier_] {
    if (relaxed(*shared_generation_) != generation_) {
      rescan();
    }
    return std::any_of(lanes_.begin(), lanes_.end(),
                       [this](auto& lane) { return readable(*lane); }) ||
           frontier_ != before;
  });
}

int StreamReader::descriptor() {
  if (!descriptor_) {
    descriptor_ = std::make_unique<PollDescriptor>(*this, file().header().news_futex);
  }
  return descriptor_->number();
}

}  // namespace millrace::detail
