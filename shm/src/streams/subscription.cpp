#include "streams/subscription.hpp"

#include <millrace/dataflow/missing_start.hpp>
#include <millrace/dataflow/worker_core.hpp>

#include <fmt/core.h>
#include <random>

namespace millrace::detail::streams {
namespace {

// A publisher that has not moved on from time 0 by then is taken for one that never will, and the
// times that one has completed no longer wait for the other publishers.
constexpr auto kHoldPatience = std::chrono::seconds(5);
// Another worker's lane rings no bell here.
constexpr auto kHeldPoll = std::chrono::milliseconds(10);

}  // namespace

Subscription::Subscription(Operator& owner, HeldOutput& output, std::string_view stream,
                           const Schema& schema, SubscribeOptions options)
    : SavedPart("position"),
      owner_(owner),
      output_(output),
      stream_(stream),
      options_(std::move(options)) {
  series.push_back(schema);
  spread = Spread::by_key;
  lasts = irrevocable = true;
}

std::uint32_t Subscription::token() const {
  return static_cast<std::uint32_t>(lineage_of(owner_) >> 32) << 2 | 2;
}

void Subscription::give_up_seat(bool has_read_all) const {
  release_seat(stream_, options_, token(), has_read_all);
}

void Subscription::prepare(Membership& membership) {
  const Ticket& ticket = membership.ticket();
  whole_from_ = whole_from_.value_or(std::max(ticket.start.time, ticket.whole_from));
  const std::uint64_t seat =
      combine(ticket.inode, relaxed(membership.file().header().tenancy[ticket.seat]));
  // A predecessor may have taken this seat in a new stream, and failed before its next checkpoint.
  returned_ = std::exchange(seat_, seat) == seat && ticket.returned;
  // The seat's own start does not count then: in a new stream, it is past all that was released.
  if (was_attached_) {
    membership.start_at(resumed_);
  } else {
    complete_ = ticket.start.time;
  }
}

void Subscription::watch(StreamReader& own) {
  own.on_lane = [this](ReadLane& lane) { enter(lane); };
}

void Subscription::enter(ReadLane& lane) {
  LaneControl& control = lane.memory.control();
  const std::uint64_t origin = relaxed(control.origin);
  std::uint64_t identity = origin != 0 ? origin : relaxed(lane.cursor->identity);
  if (identity == 0) {
    std::random_device device;
    identity = std::uint64_t{device()} << 32 | device() | 1;
  }
  set_relaxed(lane.cursor->identity, identity);
  const std::uint64_t first = relaxed(control.first_number);
  const auto [place, unknown] = marks_.try_emplace(identity);
  Mark& mark = place->second;
  const bool continues = was_attached_ && !returned_;
  const bool misses = unknown ? (continues && first + lane.next != 0) ||
                                    relaxed(control.lost_beyond) > reader->start().time
                              : first + lane.next > mark.taken;
  if (misses) {
    fail_resume(owner_, fmt::format("stream \"{}\" no longer has all the records that follow it. "
                                    "Remove the checkpoint folder to start afresh",
                                    stream_));
  }
  // The only publisher of a new stream is another one than before.
  if (unknown && continues && reader->file().publishers() == 1) {
    for (const auto& [former, own] : marks_) {
      if (own.numbered && own.beyond > resumed_) {
        fail_resent(own);
      }
    }
  }
  lane.first_wanted = unknown ? 0 : mark.taken - first;
  mark.numbered = origin != 0;
  mark.own = true;
}

const BoundLane* Subscription::find_lane(std::uint64_t identity) const {
  for (const BoundLane& lane : *reader->bound_lanes()) {
    if (relaxed(lane.control->cursor[reader->ticket().seat].identity) == identity) {
      return &lane;
    }
  }
  return nullptr;
}

void Subscription::fail_resent(const Mark& mark) const {
  fail_resume(owner_,
              fmt::format("it has taken part of time {} from stream \"{}\", whose publisher has "
                          "died and sends that time anew. Remove the checkpoint folder to start "
                          "afresh, and give the publisher shorter times or checkpoints",
                          mark.beyond - 1, stream_));
}

bool Subscription::check() {
  if (checked_) {
    return true;
  }
  reader->rescan();
  if (!reader->bound_lanes()) {
    return false;
  }
  // Those of a stream that was lost come again, unless their time was complete.
  std::erase_if(groups_, [this](const Groups::value_type& entry) {
    const bool again = entry.first.second >= resumed_ && find_lane(entry.first.first) == nullptr;
    for (std::size_t i = 0; again && i < entry.second.batches.size(); ++i) {
      held_bytes_ -= cost_of(entry.second.batches[i].buffer);
    }
    return again;
  });
  std::erase_if(marks_, [this](const auto& entry) {
    const auto& [identity, mark] = entry;
    const BoundLane* const lane = find_lane(identity);
    // Without its seat, the stream is a new one, whose publisher sends all from `resumed_` again.
    const Epoch again = lane != nullptr ? lane->cut.value_or(kLastTime)
                        : returned_     ? kLastTime
                                        : resumed_;
    if ((!mark.numbered || lane != nullptr) && mark.beyond > again) {
      fail_resent(mark);
    }
    return lane == nullptr && !mark.numbered;
  });
  return checked_ = true;
}

Epoch Subscription::first_open(const BoundLane& lane) const {
  if (lane.cut) {
    return *lane.cut;
  }
  Epoch open = kLastTime;
  for (const BoundLane& other : *reader->bound_lanes()) {
    if (!other.cut && other.publisher == lane.publisher &&
        acquired(other.control->closed) != LaneControl::kClosed) {  // SYNC lane-progress
      open = std::min(open, acquired(other.control->frontier));
    }
  }
  return open;
}

void Subscription::note_complete() {
  Epoch least = reader->awaited().value_or(kLastTime);
  for (const BoundLane& lane : *reader->bound_lanes()) {
    least = std::min(least, relaxed(lane.control->cursor[reader->ticket().seat].frontier));
  }
  complete_ = std::max(complete_, least);
}

void Subscription::keep(std::uint64_t lane, std::uint32_t lane_number, Epoch time, Sealed batch) {
  const auto [place, fresh] = groups_.try_emplace({lane, time});
  Group& group = place->second;
  group.since = fresh ? owner_.dataflow.fabric().now() : group.since;
  group.lane_number = lane_number;
  group.records += batch.count;
  held_bytes_ += cost_of(batch.buffer);
  group.batches.push_back(std::move(batch));
}

bool Subscription::holds(const RawDelivery& delivery) {
  const ReadLane& lane = *delivery.lane;
  unsaved_bytes_ += delivery.batch.bytes;
  const std::uint64_t identity = relaxed(lane.cursor->identity);
  Mark& mark = marks_[identity];
  if (mark.numbered) {
    mark.beyond = std::max(mark.beyond, time_after(delivery.time));
    return false;
  }
  const auto earlier = groups_.lower_bound({identity, 0});
  if (delivery.time < mark.beyond &&
      (earlier == groups_.end() || earlier->first > std::pair(identity, delivery.time))) {
    return false;
  }
  const RawBatch& batch = delivery.batch;
  keep(identity, static_cast<std::uint32_t>(lane.memory.index), delivery.time,
       {owner_.dataflow.fabric().pool().copy({batch.data, batch.bytes}), batch.count});
  return true;
}

bool Subscription::is_due(Groups::value_type& group, const BoundLane& lane) {
  const auto [identity, time] = group.first;
  if (time < std::max(complete_, marks_[identity].beyond) || complete_ == kLastTime ||
      held_bytes_ > owner_.dataflow.worker().memory_bytes()) {
    return true;
  }
  const Epoch open = first_open(lane);
  return (open == 0 || time < open) &&
         owner_.dataflow.fabric().now() - group.second.since >= kHoldPatience;
}

bool Subscription::pass_on() {
  note_complete();
  for (const auto& lane : reader->lanes()) {
    const auto taken = std::ranges::find(taken_, lane.get(), &Taken::lane);
    const std::uint64_t saved = taken != taken_.end() ? taken->position : lane->acknowledged;
    const LaneEntry& entry = lane->memory.entry;
    if (lane->next > saved &&
        (StreamReader::is_starved(*lane) || lane->next - saved >= kSlots / 2 ||
         unsaved_bytes_ >= entry.buffers * entry.buffer_bytes / 2)) {
      want_checkpoint(owner_);
    }
  }
  for (auto next = groups_.begin(); next != groups_.end();) {
    const auto [identity, time] = next->first;
    Group& group = next->second;
    const BoundLane* const lane = find_lane(identity);
    const bool dropped = lane != nullptr && lane->cut && time >= *lane->cut;
    if (!dropped && lane != nullptr && !is_due(*next, *lane)) {
      next = groups_.upper_bound({identity, kLastTime});
      continue;
    }
    for (; !group.batches.empty(); group.batches.pop_front()) {
      if (owner_.blocked()) {
        return false;
      }
      const Sealed& batch = group.batches.front();
      held_bytes_ -= cost_of(batch.buffer);
      group.records -= batch.count;
      group.section = 0;
      if (!dropped) {
        Mark& mark = marks_[identity];
        mark.beyond = std::max(mark.beyond, time_after(time));
        mark.own = true;
        output_.push(time, batch.raw());
      }
    }
    next = groups_.erase(next);
  }
  if (const Clock::time_point now = owner_.dataflow.fabric().now();
      !groups_.empty() && timer_ <= now) {
    const bool alone =
        !reader->awaited() && reader->bound_lanes()->size() == 1 && reader->lanes().size() == 1;
    if (!alone || earliest() == Epoch{0}) {
      owner_.activator.activate_at(timer_ = now + kHeldPoll);
    }
  }
  return true;
}

std::optional<Epoch> Subscription::earliest() const {
  std::optional<Epoch> time;
  for (auto next = groups_.begin(); next != groups_.end();
       next = groups_.upper_bound({next->first.first, kLastTime})) {
    time = std::min(time.value_or(kLastTime), next->first.second);
  }
  return time;
}

void Subscription::save(Saving& saving) {
  for (auto& [place, group] : groups_) {
    const std::array<std::uint64_t, 2> stored{place.first, place.second};
    saving.time = std::as_bytes(std::span(stored));
    saving.tag = group.lane_number;
    const bool known = saving.continues(group.section, 0, group.records);
    for (std::size_t i = known ? group.saved : 0; i < group.batches.size(); ++i) {
      saving.write(group.batches[i].raw());
    }
    group.saved = group.batches.size();
  }
  taken_.clear();
  unsaved_bytes_ = 0;
  for (std::size_t i = 0; reader && i < reader->lanes().size(); ++i) {
    ReadLane& lane = *reader->lanes()[i];
    const std::uint64_t identity = relaxed(lane.cursor->identity);
    const auto held = groups_.lower_bound({identity, 0});
    taken_.push_back(
        {&lane, lane.next, lane.ended && (held == groups_.end() || held->first.first != identity)});
    marks_[identity].taken =
        relaxed(lane.memory.control().first_number) + std::max(lane.next, lane.first_wanted);
  }
  const bool open = owner_.logic && output_.held();
  ByteWriter& note = saving.note;
  note.add(open ? 0 : 1);
  note.add(open ? output_.time() : kLastTime);
  note.add(whole_from_ ? 1 : 0);
  note.add(whole_from_.value_or(0));
  note.add(seat_);
  note.add(complete_);
  for (const auto& [identity, mark] : marks_) {
    if (mark.own || owner_.dataflow.fabric().index() == 0) {
      for (const std::uint64_t number :
           {identity, mark.taken, mark.beyond, std::uint64_t{mark.numbered}}) {
        note.add(number);
      }
    }
  }
}

void Subscription::load(const Piece& piece) {
  if (std::array<std::uint64_t, 2> place{};
      piece.time.size() == sizeof(place) && piece.owns(piece.tag)) {
    std::memcpy(place.data(), piece.time.data(), sizeof(place));
    keep(place[0], piece.tag, place[1], piece.batch);
  }
}

void Subscription::restore(Notes& notes) {
  was_ended_ = true;
  resumed_ = kLastTime;
  for (ByteReader& note : notes.by_worker) {
    was_ended_ &= note.number() != 0;
    resumed_ = std::min(resumed_, note.number());
    const bool attached = note.number() != 0;
    const Epoch whole = note.number();
    whole_from_ = attached ? whole : whole_from_;
    seat_ = note.number();
    complete_ = std::max(complete_, note.number());
    while (!note.empty()) {
      Mark& mark = marks_[note.number()];
      mark.taken = std::max(mark.taken, note.number());
      mark.beyond = std::max(mark.beyond, note.number());
      mark.numbered |= note.number() != 0;
    }
  }
  was_attached_ = whole_from_.has_value();
  note_missing_start(owner_, whole_from_.value_or(0), false);
  was_ended_ ? output_.drop() : output_.advance_to(resumed_);
  resumed_ = std::max(resumed_, complete_);
}

void Subscription::committed(bool last) {
  for (const Taken& taken : taken_) {
    StreamReader::acknowledge(*taken.lane, taken.position);
    set_relaxed(taken.lane->cursor->done, taken.ended ? 1 : 0);
  }
  if (last && owner_.dataflow.fabric().index() == 0) {
    give_up_seat(true);
  }
}

std::uint64_t Subscription::progress() const {
  std::uint64_t sum = 0;
  for (std::size_t i = 0; reader && i < reader->lanes().size(); ++i) {
    sum += reader->lanes()[i]->next;
  }
  return sum;
}

}  // namespace millrace::detail::streams
