#include "streams/lane_writer.hpp"

#include <fmt/core.h>
#include <bit>
#include <cstring>

namespace millrace::detail {

using namespace streams;

namespace {

constexpr std::size_t kInlineBytes = sizeof(BatchSlot::records);
// Polling a cursor takes its cache line from a subscriber that is busy making room.
constexpr int kPausesPerCursorPoll = 8;
constexpr std::size_t kGrowthBytes = std::size_t{32} << 20;

// A whole line of records gets the slot's second line, and with it their alignment.
constexpr std::size_t inline_offset(std::size_t bytes) {
  return bytes == kCacheLineBytes ? kCacheLineBytes : offsetof(BatchSlot, records);
}

LaneMemory map_own_lane(const Membership& membership, std::size_t worker) {
  const StreamFile& file = membership.file();
  for (std::size_t i = 0; i < file.lanes(); ++i) {
    const LaneEntry& entry = file.header().lane[i];
    if (entry.state == LaneEntry::kCurrent && entry.publisher == membership.ticket().seat &&
        entry.worker == worker) {
      return file.map_lane(i);
    }
  }
  file.damaged("a publisher's lane is missing");
}

}  // namespace

LaneWriter::LaneWriter(Membership membership, std::size_t worker, const PublishOptions& options)
    : membership_(std::move(membership)),
      lane_(map_own_lane(membership_, worker)),
      ringer_(lane_.control().news_bell, file().header().news_futex, lane_.index),
      options_(options),
      largest_bytes_(std::min(lane_.entry.stride, kMaxBufferBytes)),
      frontier_(membership_.ticket().start.time),
      beyond_(relaxed(lane_.control().beyond)) {
  for (std::uint32_t i = 0; i < lane_.entry.buffers; ++i) {
    file().reserve(offset_of(i), lane_.entry.buffer_bytes);
    buffers_[i].reserved_bytes = lane_.entry.buffer_bytes;
  }
  block_.references = 0;
  block_.release = [](Block*) noexcept {};
  if (membership_.ticket().returned) {
    take_over();
  }
}

void LaneWriter::take_over() {
  LaneControl& control = lane_.control();
  head_ = acquired(control.head);
  head_ += lane_.holds(head_) ? 1 : 0;
  set_released(control.head, head_);
  tail_ = std::min(relaxed(control.tail), head_);
  if (head_ - tail_ > kSlots) {
    file().damaged("a lane has more batches than slots");
  }
  records_ = relaxed(control.records);
  frontier_ = relaxed(control.frontier);
  beyond_ = relaxed(control.beyond);
  closed_ = relaxed(control.closed) == LaneControl::kClosed;
  for (std::uint64_t position = tail_; position != head_; ++position) {
    const std::uint32_t buffer = relaxed(lane_.slot(position).place) >> BatchSlot::kOffsetBits;
    if (buffer < lane_.entry.buffers) {
      buffers_[buffer].until = position + 1;
    }
  }
  refresh();
}

std::uint64_t LaneWriter::next_number() const { return lane_.control().first_number + head_; }

std::uint64_t LaneWriter::first_needed() {
  refresh();
  return lane_.control().first_number + tail_;
}

std::size_t LaneWriter::offset_of(std::uint32_t buffer) const {
  return lane_.entry.offset + kBuffersOffset + buffer * lane_.entry.stride;
}

std::pair<std::uint64_t, std::uint64_t> LaneWriter::read_cursors() const {
  LaneControl& control = lane_.control();
  Machine::fence(std::memory_order_seq_cst);  // SYNC seats
  for (;;) {
    const std::uint64_t readers = acquired(control.readers);
    std::uint64_t slowest = head_;
    std::uint64_t pinned = 0;
    for (std::uint32_t seats = seats_of(readers); seats != 0; seats &= seats - 1) {
      SeatCursor& cursor = control.cursor[std::countr_zero(seats)];
      slowest = std::min(slowest, acquired(cursor.position));  // SYNC batch-released
      pinned |= acquired(cursor.pinned);                       // SYNC buffer-unpinned
    }
    if (relaxed(control.readers) == readers) {
      return {std::max(slowest, tail_), pinned};
    }
  }
}

bool LaneWriter::refresh() {
  const std::pair before(tail_, pinned_);
  std::tie(tail_, pinned_) = read_cursors();
  set_relaxed(lane_.control().tail, tail_);
  Machine::fence(std::memory_order_release);  // SYNC overwritten
  return before != std::pair(tail_, pinned_);
}

bool LaneWriter::reusable(std::uint32_t buffer) const {
  const BufferUse& use = buffers_[buffer];
  return use.until <= tail_ && use.reservations == 0 && (pinned_ & bit(buffer)) == 0;
}

std::uint32_t LaneWriter::after(std::uint32_t buffer) const {
  return buffer + 1 == lane_.entry.buffers ? kSpareBuffer + 1 : buffer + 1;
}

std::size_t LaneWriter::grown_size(std::size_t bytes) const {
  return std::min(round_up(bytes, kPartBytes), lane_.entry.stride);
}

// Buffers together grow by `kGrowthBytes` or two such batches, unless subscribers pin them.
bool LaneWriter::may_grow_to(std::size_t size) const {
  return grown_bytes_ + size <= std::max(2 * size, std::min(2 * largest_bytes_, kGrowthBytes));
}

bool LaneWriter::grow(std::uint32_t buffer, std::size_t bytes) {
  const std::size_t usual = lane_.entry.buffer_bytes;
  const std::size_t wanted = grown_size(bytes);
  const auto over = [&] { return !may_grow_to(wanted); };
  for (std::uint32_t i = 0; i < lane_.entry.buffers && over(); ++i) {
    if (const std::size_t extra = buffers_[i].reserved_bytes - usual; extra != 0 && reusable(i)) {
      file().discard(offset_of(i) + usual, extra);
      buffers_[i].reserved_bytes = usual;
      grown_bytes_ -= extra;
    }
  }
  if (over() && tail_ != head_) {
    return false;
  }
  file().reserve(offset_of(buffer), wanted);
  grown_bytes_ += wanted - std::exchange(buffers_[buffer].reserved_bytes, wanted);
  return true;
}

bool LaneWriter::open_buffer(std::size_t bytes) {
  std::optional<std::uint32_t> chosen;
  std::uint32_t buffer = search_after_;
  for (std::uint32_t tries = lane_.entry.buffers - 1; tries != 0; --tries) {
    buffer = after(buffer);
    if (reusable(buffer)) {
      const bool fits = bytes <= buffers_[buffer].reserved_bytes;
      chosen = fits ? buffer : chosen.value_or(buffer);
      if (fits) {
        break;
      }
    }
  }
  if (!chosen && tail_ == head_) {
    chosen = kSpareBuffer;
  }
  if (!chosen || (bytes > buffers_[*chosen].reserved_bytes && !grow(*chosen, bytes))) {
    return false;
  }
  open_ = search_after_ = *chosen;
  open_used_ = 0;
  open_bytes_ = std::max(bytes, lane_.entry.buffer_bytes);
  return true;
}

bool LaneWriter::find_room(std::size_t bytes, bool roomy) {
  if (head_ - tail_ >= kSlots) {
    return false;
  }
  if (bytes <= kInlineBytes && !roomy) {
    const std::size_t offset = inline_offset(bytes);
    loan_ = {reinterpret_cast<std::byte*>(&lane_.slot(head_)) + offset, bytes};
    loan_place_ = BatchSlot::place_of(BatchSlot::kInline, offset);
    return true;
  }
  const std::size_t least = roomy ? std::max(bytes, kBufferBytes / 2) : bytes;
  if (open_used_ + least > open_bytes_ && !open_buffer(least)) {
    return false;
  }
  const std::size_t most = roomy ? std::max(bytes, kBufferBytes) : bytes;
  loan_ = {lane_.buffer(open_) + open_used_, std::min(most, open_bytes_ - open_used_)};
  loan_place_ = BatchSlot::place_of(open_, open_used_);
  // Only the usual part of a buffer is shared among batches.
  open_bytes_ = std::min(open_bytes_, lane_.entry.buffer_bytes);
  return true;
}

void LaneWriter::check_open() const {
  if (closed_) [[unlikely]] {
    file().refuse("was closed by this writer, which can send nothing more");
  }
}

std::span<std::byte> LaneWriter::loan(std::size_t bytes, bool roomy, Timeout timeout) {
  check_open();
  if (bytes == 0 || bytes > largest_bytes_) [[unlikely]] {
    file().refuse(fmt::format(
        "takes batches of 1 to {} bytes, not {}; split the record or raise largest_bytes",
        largest_bytes_, bytes));
  }
  if (descriptor_) [[unlikely]] {
    descriptor_->disarm();
  }
  prepared_ = false;
  if (!find_room(bytes, roomy) && !wait_for_room(bytes, roomy, timeout)) [[unlikely]] {
    if (descriptor_) {
      descriptor_->arm();
    }
  }
  return loan_;
}

std::span<std::byte> LaneWriter::loan_if_free(std::size_t bytes, bool roomy) {
  const bool found = !closed_ && bytes <= largest_bytes_ &&
                     (find_room(bytes, roomy) || (refresh() && find_room(bytes, roomy)));
  return found ? loan_ : std::span<std::byte>();
}

bool LaneWriter::wait_for_room(std::size_t bytes, bool roomy, Timeout timeout) {
  loan_ = {};
  const auto ready = [&] {
    if (refresh() && find_room(bytes, roomy)) {
      return true;
    }
    set_relaxed(lane_.control().starved, head_ + tail_ + 1);
    for (int i = 0; i < kPausesPerCursorPoll; ++i) {
      Machine::pause();
    }
    return false;
  };
  return ready() || wait_until_ready(*this, timeout, options_.spin, ready,
                                     [this](Instant time) { tend(time); });
}

bool LaneWriter::prepare(std::size_t bytes, Timeout timeout) {
  // A builder may write past what it ends up using, so it never gets a slot.
  prepared_ = !loan(std::max(bytes, kInlineBytes + 1), false, timeout).empty();
  return prepared_;
}

Buffer LaneWriter::acquire(std::size_t bytes) {
  if (!std::exchange(prepared_, false) || loan_.size() < bytes) {
    const std::size_t usual = std::min(options_.batch_bytes, largest_bytes_);
    loan(usual > kBufferBytes ? std::max(bytes, usual) : bytes, true, kForever);
  }
  block_.data = loan_.data();
  block_.capacity = static_cast<std::uint32_t>(loan_.size());
  ++block_.references;
  return Buffer(&block_);
}

[[gnu::always_inline]] inline bool LaneWriter::commit(Epoch time, std::size_t count,
                                                      std::size_t bytes) {
  ensure(bytes != 0 && bytes <= loan_.size() && time >= frontier_, "a batch fits its loan");
  BatchSlot& slot = lane_.slot(head_);
  bool in_buffer = loan_place_ >> BatchSlot::kOffsetBits != BatchSlot::kInline;
  if (in_buffer && bytes <= kInlineBytes) {
    std::memcpy(reinterpret_cast<std::byte*>(&slot) + inline_offset(bytes), loan_.data(), bytes);
    loan_place_ = BatchSlot::place_of(BatchSlot::kInline, inline_offset(bytes));
    in_buffer = false;
  }
  LaneControl& control = lane_.control();
  if (time >= beyond_) {
    beyond_ = time_after(time);
    set_relaxed(control.beyond, beyond_);
  }
  slot.place = loan_place_;
  slot.bytes = static_cast<std::uint32_t>(bytes);
  slot.count = static_cast<std::uint32_t>(count);
  slot.time = time;
  slot.frontier = frontier_;
  set_released(slot.stamp, BatchSlot::stamp_of(head_));  // SYNC batch-sent
  set_released(control.head, ++head_);
  set_relaxed(control.records, records_ += count);
  loan_ = {};
  ringer_.ring();
  return in_buffer;
}

void LaneWriter::send(Epoch time, std::size_t count, std::size_t bytes) {
  if (commit(time, count, bytes)) {
    buffers_[open_].until = head_;
    open_used_ = open_ == kSpareBuffer ? open_bytes_ : round_up(open_used_ + bytes, kApartBytes);
    if (open_used_ + bytes > open_bytes_) {
      look_ahead(bytes);
    }
  }
}

// While a batch travels, finding the buffer for another of its size costs the receiver no time.
void LaneWriter::look_ahead(std::size_t bytes) {
  for (std::uint32_t left = may_grow_to(grown_size(bytes)) ? 0 : lane_.entry.buffers - 1;
       left != 0 && buffers_[after(search_after_)].reserved_bytes < bytes; --left) {
    search_after_ = after(search_after_);
  }
  if (!reusable(after(search_after_))) {
    refresh();
  }
}

std::optional<LaneWriter::Reservation> LaneWriter::set_aside(std::size_t bytes) {
  const std::span<std::byte> room = loan_if_free(bytes, true);
  loan_ = {};
  if (room.empty() || open_ == kSpareBuffer) {
    return std::nullopt;
  }
  ++buffers_[open_].reservations;
  return Reservation{room, open_,
                     std::exchange(open_used_, round_up(open_used_ + room.size(), kApartBytes))};
}

void LaneWriter::send(const Reservation& reservation, Epoch time, std::size_t count,
                      std::size_t bytes) {
  ensure(!loan_.empty(), "a reservation is sent only when a slot is free");
  loan_ = reservation.bytes;
  loan_place_ = BatchSlot::place_of(reservation.buffer, reservation.offset);
  const bool in_buffer = commit(time, count, bytes);
  if (in_buffer) {
    buffers_[reservation.buffer].until = head_;
  }
  put_back(reservation, in_buffer ? bytes : 0);
}

void LaneWriter::put_back(const Reservation& reservation, std::size_t used_bytes) noexcept {
  --buffers_[reservation.buffer].reservations;
  if (reservation.buffer == open_ &&
      open_used_ == round_up(reservation.offset + reservation.bytes.size(), kApartBytes)) {
    open_used_ = round_up(reservation.offset + used_bytes, kApartBytes);
  }
}

void LaneWriter::mark_unterminated() { set_relaxed(lane_.control().unterminated, head_ + 1); }

void LaneWriter::advance_to(Epoch time) {
  check_open();
  if (time < frontier_) {
    file().refuse(
        fmt::format("cannot move from time {} to {}: time only moves forward", frontier_, time));
  }
  if (time != frontier_) {
    frontier_ = time;
    set_released(lane_.control().frontier, time);  // SYNC lane-progress
    ringer_.ring();
    if (awaits_subscriber() && now() >= next_look_) [[unlikely]] {
      next_look_ = now() + kLivenessInterval;
      check_reachable();
    }
  }
}

void LaneWriter::close() {
  if (!std::exchange(closed_, true)) {
    if (descriptor_) {
      descriptor_->disarm();
    }
    set_released(lane_.control().closed, LaneControl::kClosed);  // SYNC lane-progress
    wake_sleepers(file().header().news_futex, futex_bit(lane_.index));
    const bool lost = awaits_subscriber() && file().removed();
    membership_.leave();
    if (lost) {
      check_reachable();
    }
  }
}

bool LaneWriter::awaits_subscriber() const {
  return (relaxed(lane_.control().readers) & bit(kKeeper)) != 0;
}

void LaneWriter::check_reachable() {
  if (!awaits_subscriber() || !file().removed()) {
    return;
  }
  if (relaxed(lane_.control().origin) != 0) {
    file().refuse(fmt::format("cannot reach its subscribers: {}. Start it again", kRemovedText));
  }
  // Subscribers look for it under the name. Dying there too keeps them from waiting for ever.
  try {
    const std::size_t seat = membership_.ticket().seat;
    if (Machine::exchange(file().header().publisher[seat].lost_file, 1,
                          std::memory_order_relaxed) == 0) {
      PublishOptions same = options_;
      same.index = seat;
      const Membership stand_in(file().name(), file().schema(), same, 1);
      set_relaxed(stand_in.file().header().publisher[seat].lost_file, 1);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): another program has taken the name.
  }
  file().refuse(fmt::format("cannot reach its subscribers: {}. Publish it again", kRemovedText));
}

bool LaneWriter::subscriber_is_away() const {
  for (std::size_t seat = 1; seat < kSeats; ++seat) {
    if ((relaxed(lane_.control().readers) & bit(seat)) != 0 &&
        relaxed(file().header().subscriber[seat].token) != 0 &&
        !file().held(kSubscriberLocks + seat)) {
      return true;
    }
  }
  return false;
}

bool LaneWriter::must_fail() const {
  return options_.when_deserted == WhenDeserted::fail && relaxed(lane_.control().deserted) != 0;
}

void LaneWriter::tend(Instant time) {
  if (time >= next_tending_) {
    next_tending_ = time + kLivenessInterval;
    if (subscriber_missing(file())) {
      if (const ControlLock lock(file(), kBriefly); lock) {
        sweep(file());
      }
    }
    check_reachable();
    const bool away = subscriber_is_away();
    if (away && file().removed()) {
      file().refuse(fmt::format("cannot reach a subscriber that is away: {}", kRemovedText));
    }
    if (!std::exchange(knows_away_, away) && away && lane_.entry.worker == 0) {
      warn(fmt::format("stream \"{}\" keeps its records for a subscriber that is away",
                       file().name()));
    }
  }
  if (must_fail()) {
    file().refuse(
        "has lost its last subscriber. To hold the records for another, publish with "
        "when_deserted = wait");
  }
}

std::size_t LaneWriter::subscribers() const {
  std::size_t count = 0;
  for (std::size_t seat = 1; seat < kSeats; ++seat) {
    const bool bound = (relaxed(lane_.control().readers) & bit(seat)) != 0;
    count += bound && file().held(kSubscriberLocks + seat) ? 1 : 0;
  }
  return count;
}

std::optional<Nap> LaneWriter::prepare_nap() {
  Nap nap(file().header().room_futex);
  nap.ask(lane_.control().room_bell, lane_.index, Ringers::several);
  if (read_cursors() != std::pair(tail_, pinned_) || must_fail()) {
    return std::nullopt;
  }
  return nap;
}

bool LaneWriter::needs_tending() {
  if (!subscriber_missing(file()) && !(awaits_subscriber() && file().removed()) &&
      !(subscriber_is_away() && (!knows_away_ || file().removed()))) {
    return false;
  }
  next_tending_ = {};
  return true;
}

int LaneWriter::descriptor() {
  if (!descriptor_) {
    descriptor_ = std::make_unique<PollDescriptor>(*this, file().header().room_futex);
  }
  return descriptor_->number();
}

}  // namespace millrace::detail
