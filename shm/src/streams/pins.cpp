// A subscriber's pins: buffers that stay out of use after their batches were released.
#include "streams/stream_reader.hpp"

#include <bit>

namespace millrace::detail {

using namespace streams;

std::optional<std::size_t> StreamReader::pin_buffer(const RawDelivery& delivery) {
  ReadLane& lane = *delivery.lane;
  const LaneMemory& memory = lane.memory;
  if (delivery.batch.bytes <= kSmallBytes || converter_) {
    return std::nullopt;
  }
  const auto offset = static_cast<std::size_t>(delivery.batch.data - memory.buffer(0));
  const std::size_t buffer = offset / memory.entry.stride;
  const auto pinned = static_cast<std::uint32_t>(std::popcount(lane.pinned | bit(buffer)));
  if (buffer == kSpareBuffer || pinned > memory.entry.buffers / 2) {
    return std::nullopt;
  }
  ++on_loan_;
  const std::size_t before = lane.pins[buffer]++ != 0 ? lane.pinned_bytes[buffer] : 0;
  lane.pinned_bytes[buffer] = std::max(before, offset % memory.entry.stride + delivery.batch.bytes);
  set_released(lane.cursor->pinned, lane.pinned |= bit(buffer));
  return buffer;
}

void StreamReader::unpin(ReadLane& lane, std::size_t buffer) noexcept {
  if (--lane.pins[buffer] == 0) {
    set_released(lane.cursor->pinned, lane.pinned &= ~bit(buffer));  // SYNC buffer-unpinned
    lane.ringer.ring();
  }
  lane.owner->returned();
}

Buffer StreamReader::pin(const RawDelivery& delivery) {
  const std::optional<std::size_t> buffer = pin_buffer(delivery);
  if (!buffer) {
    return {};
  }
  auto* block = arena_new<Block>();
  block->data = const_cast<std::byte*>(delivery.batch.data);
  block->size = block->capacity = static_cast<std::uint32_t>(delivery.batch.bytes);
  block->shared = true;
  block->owner = delivery.lane;
  block->token = *buffer;
  block->release = [](Block* spent) noexcept {
    ReadLane& home = *static_cast<ReadLane*>(spent->owner);
    const std::size_t own = spent->token;
    arena_delete(spent);
    unpin(home, own);
  };
  return Buffer(block);
}

// A subscriber that stayed attached for its pins, and read nothing, would stall the publisher.
void StreamReader::keep_pinned(std::vector<Mapping>& kept) {
  descriptor_.reset();
  kept.reserve(lanes_.size());
  for (const auto& lane : lanes_) {
    std::vector<std::span<const std::byte>> parts;
    for (std::size_t buffer = 0; buffer < lane->pins.size(); ++buffer) {
      if (lane->pins[buffer] != 0) {
        parts.emplace_back(lane->memory.buffer(buffer), lane->pinned_bytes[buffer]);
      }
    }
    if (!parts.empty()) {
      lane->memory.mapping.make_private(parts);
      kept.push_back(std::move(lane->memory.mapping));
    }
  }
  on_loan_ = 0;
}

}  // namespace millrace::detail
