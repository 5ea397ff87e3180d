// What a subscriber does about programs that come back: it keeps batches until they are safe, and
// waits for a publisher that takes checkpoints.
#include "streams/stream_reader.hpp"

#include <fmt/core.h>

namespace millrace::detail {

using namespace streams;

namespace {

constexpr Timeout kStarvationPatience = std::chrono::seconds(5);

}  // namespace

void StreamReader::acknowledge(ReadLane& lane, std::uint64_t position) {
  set_relaxed(lane.acknowledged, std::max(lane.acknowledged, position));
  set_released(lane.cursor->position,
               std::min(lane.released, lane.acknowledged));  // SYNC batch-released
  lane.ringer.ring();
}

void StreamReader::acknowledge(Epoch time) {
  if (token_ != kReaderToken) {
    file().refuse("was not subscribed to with `acknowledges`, so it keeps nothing");
  }
  if (time > frontier_) {
    file().refuse(fmt::format("is complete only before time {}, so {} cannot be acknowledged yet",
                              frontier_, time));
  }
  const bool all = ended_ && time == kLastTime;
  SubscriberSeat& seat = file().header().subscriber[ticket().seat];
  // First, or a successor could miss a batch of a time that it takes for whole.
  set_released(seat.start, std::max(relaxed(seat.start), std::min(time, kLastTime - 1)));
  for (const auto& lane : lanes_) {
    std::uint64_t position = lane->acknowledged;
    for (; position < lane->next; ++position) {
      const Epoch own = relaxed(lane->memory.slot(position).time);
      if (!all && own >= time && (!lane->cut || own < *lane->cut)) {
        break;
      }
    }
    acknowledge(*lane, position);
    set_relaxed(lane->cursor->done, lane->ended && position == lane->next ? 1 : 0);
  }
  if (all) {
    set_released(seat.token, 0);  // It leaves as any other subscriber.
  }
}

bool StreamReader::is_starved(ReadLane& lane) {
  const std::uint64_t safe = relaxed(lane.acknowledged);  // A watching thread asks this too.
  return safe < lane.next && relaxed(lane.memory.control().starved) == lane.next + safe + 1;
}

bool StreamReader::any_starved() const {
  return std::ranges::any_of(lanes_, [](const auto& lane) { return is_starved(*lane); });
}

void StreamReader::check_starvation(Instant time) {
  if (token_ != kReaderToken || !any_starved()) {
    return starved_since_.reset();
  }
  starved_since_ = starved_since_.value_or(time);
  if (time - *starved_since_ >= kStarvationPatience) {
    starved_since_.reset();
    file().refuse(
        "is full of records that this subscriber has not acknowledged, so no more can come. "
        "Acknowledge more often, or give the publisher more memory_bytes or shorter times");
  }
}

void StreamReader::note_absence(bool away) {
  if (away && !publisher_away_) {
    publisher_deadline_ = deadline_after(publisher_timeout_);
    if (worker_ == 0) {
      warn(fmt::format("stream \"{}\" waits for its publisher to go on from its checkpoint",
                       file().name()));
    }
  }
  publisher_away_ = away;
}

}  // namespace millrace::detail
