#include <millrace/containers/untyped.hpp>
#include <millrace/shm/streams/inspect.hpp>

#include "named/segment.hpp"
#include "streams/roster.hpp"
#include "streams/seats.hpp"
#include "streams/waiting.hpp"

#include <algorithm>

namespace millrace {
namespace detail {

using namespace streams;

namespace {

constexpr Timeout kTidyTimeout = std::chrono::seconds(2);

std::vector<std::string> stream_names() {
  std::vector<std::string> names = list_segments(kFilePrefix);
  for (std::string& name : names) {
    name.erase(0, kFilePrefix.size());
  }
  return names;
}

// Null if it is gone, or is another user's.
std::unique_ptr<StreamFile> open_listed(const std::string& name, StreamFile::Open how) {
  try {
    auto file = std::make_unique<StreamFile>(name, how, std::nullopt);
    return file->exists() ? std::move(file) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

void describe_seats(StreamFile& file, StreamInfo& info) {
  std::array<std::size_t, PublisherSeat::kDead + 1> in_state{};
  for (std::size_t i = 0; i < file.publishers(); ++i) {
    const Standing standing = standing_of(file, i);
    ++in_state[standing.state];
    if (standing.state != PublisherSeat::kEnded) {
      info.frontier = std::min(info.frontier.value_or(kLastTime), standing.frontier);
    }
  }
  info.publishers = in_state[PublisherSeat::kTaken];
  if (file.publishers() == 0) {
    info.frontier = 0;
  }
  info.state = in_state[PublisherSeat::kDead] != 0 ? StreamState::broken
               : info.publishers != 0              ? StreamState::live
               : info.frontier                     ? StreamState::waiting
                                                   : StreamState::ended;
  for (std::size_t i = 1; i < kSeats; ++i) {
    info.subscribers += file.held(kSubscriberLocks + i) ? 1 : 0;
  }
}

void describe_lanes(StreamFile& file, StreamInfo& info) {
  std::array<std::uint64_t, kSeats> lag{};
  for_each_lane(file, [&](std::size_t, const LaneEntry&, LaneControl& lane) {
    const std::uint64_t head = acquired(lane.head);
    const std::uint32_t seats = seats_of(acquired(lane.readers));
    ++info.lanes;
    info.batches += head;
    info.records += relaxed(lane.records);
    for (std::size_t i = 0; i < kSeats; ++i) {
      lag[i] += (seats & bit(i)) != 0 ? head - std::min(head, relaxed(lane.cursor[i].position)) : 0;
    }
  });
  info.lag_batches = *std::max_element(lag.begin(), lag.end());
}

StreamInfo describe_stream(StreamFile& file) {
  StreamInfo info{.name = file.name(), .in_use = file.any_seat_held()};
  try {
    info.memory_bytes = static_cast<std::uint64_t>(file.status().st_blocks) * 512;
    if (!file.map_header()) {
      file.refuse("was not fully created");
    }
    info.schema = file.schema_text();
    info.fields = info.schema.empty() ? "" : file.schema().names();
    describe_seats(file, info);
    describe_lanes(file, info);
  } catch (const Error& error) {
    info.state = StreamState::unreadable;
    info.problem = error.what();
  }
  return info;
}

// Those that have yet to come do not count: what the others sent is held for them and a subscriber.
bool publishers_ended_cleanly(const StreamFile& file) {
  const auto seats = std::span(file.header().publisher).first(file.publishers());
  const auto ended = [](const PublisherSeat& seat) { return seat.state == PublisherSeat::kEnded; };
  return std::ranges::any_of(seats, ended) &&
         std::ranges::all_of(seats, [&](auto& seat) { return ended(seat) || seat.lanes == 0; });
}

// A file of another version may hold a stream that ended cleanly, so it is not garbage.
bool is_garbage(StreamFile& file) {
  if (file.any_seat_held() || file.removed()) {
    return false;
  }
  if (!file.map_header()) {
    return true;
  }
  sweep(file);
  return spent(file) || (!publishers_ended_cleanly(file) && !awaits_return(file));
}

}  // namespace

std::string_view to_string(StreamState state) {
  constexpr std::array<std::string_view, 5> kNames{"waiting", "live", "ended", "broken",
                                                   "unreadable"};
  return kNames[static_cast<std::size_t>(state)];
}

std::vector<StreamInfo> list_streams() {
  std::vector<StreamInfo> streams;
  for (const std::string& name : stream_names()) {
    if (const auto file = open_listed(name, StreamFile::Open::read_only)) {
      streams.push_back(describe_stream(*file));
    }
  }
  return streams;
}

std::vector<std::string> collect_dead_streams() {
  std::vector<std::string> removed;
  for (const std::string& name : stream_names()) {
    const auto file = open_listed(name, StreamFile::Open::existing);
    if (!file || file->any_seat_held()) {
      continue;
    }
    try {
      if (const ControlLock lock(*file, kBriefly);
          lock && is_garbage(*file) && file->try_unlink()) {
        removed.push_back(name);
      }
    } catch (const Error&) {
      continue;  // It is unreadable or another's, and is listed as such.
    }
  }
  return removed;
}

void remove_stream(std::string_view name) {
  StreamFile file(name, StreamFile::Open::existing, std::nullopt);
  if (!file.exists()) {
    file.refuse("does not exist");
  }
  const ControlLock lock(file, kTidyTimeout);
  if (!lock || file.any_seat_held()) {
    file.refuse("is in use. Stop its programs first");
  }
  file.unlink_or_empty();
}

struct Peeker::State {
  struct Lane {
    LaneMemory memory;
    std::uint64_t next = 0;
  };
  struct alignas(kCacheLineBytes) Line {
    std::array<std::byte, kCacheLineBytes> bytes;
  };

  bool attach() {
    if (!file) {
      file.emplace(name, StreamFile::Open::read_only, group);
      if (!file->exists() || !file->map_header() || file->publishers() == 0) {
        file.reset();
        return false;
      }
      schema = file->schema();
      era = acquired(file->header().era);
    }
    return true;
  }

  // The batch is copied, and then used only if the publisher had not yet reached its memory.
  std::optional<RawBatch> copy_batch(const Lane& lane, Epoch& time) {
    BatchSlot& slot = lane.memory.slot(lane.next);
    const std::size_t bytes = relaxed(slot.bytes);
    const std::size_t count = relaxed(slot.count);
    const std::byte* records = lane.memory.locate(lane.next, relaxed(slot.place), bytes);
    time = relaxed(slot.time);
    bool copied = false;
    if (records != nullptr) {
      copy.resize(std::max(copy.size(), bytes / sizeof(Line) + 1));
      copied = file->read(lane.memory.entry.offset + (records - lane.memory.mapping.data()),
                          std::as_writable_bytes(std::span(copy)).first(bytes));
    }
    Machine::fence(std::memory_order_acquire);  // SYNC overwritten
    if (relaxed(lane.memory.control().tail) > lane.next || !lane.memory.holds(lane.next) ||
        acquired(file->header().era) != era) {
      return std::nullopt;
    }
    if (!copied) {
      file->damaged("a batch lies outside its buffer");
    }
    const RawBatch batch{reinterpret_cast<const std::byte*>(copy.data()), bytes, count};
    try {
      validate_batch(schema, batch);
      validate_values(schema, batch);
    } catch (const Error& error) {
      file->damaged(error.what());
    }
    return batch;
  }

  std::string name;
  std::string group;
  std::optional<StreamFile> file;
  Schema schema;
  std::uint64_t era = 0;
  std::vector<Lane> lanes;
  std::vector<Line> copy;
};

Peeker::Peeker(std::string_view name, std::string_view unix_group)
    : state_(new State{.name = std::string(name), .group = std::string(unix_group)}) {
  state_->attach();
}

Peeker::~Peeker() = default;

bool Peeker::sample(FunctionRef<void(const Schema&, Epoch, const RawBatch&)> visit) {
  State& state = *state_;
  if (!state.attach()) {
    return true;
  }
  StreamFile& file = *state.file;
  StreamInfo info;
  describe_seats(file, info);
  state.lanes.resize(std::max(state.lanes.size(), file.lanes()));
  for (std::size_t i = 0; i < state.lanes.size(); ++i) {
    State::Lane& lane = state.lanes[i];
    if (lane.memory.mapping.data() == nullptr) {
      if (file.entry(i).state != LaneEntry::kCurrent) {
        continue;
      }
      lane.memory = file.map_lane(i);
    }
    LaneControl& control = lane.memory.control();
    const std::uint64_t head = acquired(control.head);
    for (std::size_t left = kSlots; left != 0; --left, ++lane.next) {
      lane.next = std::max(lane.next, relaxed(control.tail));
      if (lane.next >= head || !lane.memory.holds(lane.next)) {
        break;
      }
      Epoch time = 0;
      if (const std::optional<RawBatch> batch = state.copy_batch(lane, time)) {
        visit(state.schema, time, *batch);
      }
    }
  }
  if (info.state == StreamState::broken || acquired(file.header().era) != state.era) {
    file.refuse("lost a publisher, which died or failed before the end");
  }
  if (info.state != StreamState::ended && file.removed() && !file.any_seat_held() &&
      awaited_time(file)) {
    file.refuse("was removed");
  }
  return info.state != StreamState::ended;
}

}  // namespace detail

Epoch resume_time(std::string_view name, std::size_t index) {
  using namespace detail::streams;
  StreamFile file(name, StreamFile::Open::read_only, std::nullopt);
  if (!file.exists() || !file.map_header() || index >= file.publishers()) {
    return 0;
  }
  const Standing standing = standing_of(file, index);
  return standing.state == PublisherSeat::kEnded ? 0 : standing.frontier;
}

}  // namespace millrace
