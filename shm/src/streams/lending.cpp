#include <millrace/shm/streams/lending.hpp>

#include "streams/stream_reader.hpp"

#include <mutex>

namespace millrace::detail {
namespace {

constexpr std::size_t kLargestJoinedBytes = std::size_t{64} << 10;
constexpr std::size_t kMostJoinedBytes = std::size_t{1} << 20;
// A publisher that attaches and sends nothing ends no wait.
constexpr Timeout kSchemaPoll = std::chrono::milliseconds(5);

}  // namespace

/// Only the reader's thread may touch the stream, so pins that have ended wait here for it. That
/// cannot stall the publisher, which never needs a pinned buffer.
struct LendingReader::Pins {
  std::mutex mutex;
  std::vector<std::pair<ReadLane*, std::size_t>> ended;  // It has room for all.
  std::size_t count = 0;
  std::vector<streams::Mapping> kept;  // Once the reader has gone.

  void unpin_ended() {
    const std::lock_guard lock(mutex);
    for (const auto& [lane, buffer] : ended) {
      StreamReader::unpin(*lane, buffer);
    }
    count -= ended.size();
    ended.clear();
  }
};

struct LendingReader::Pin {
  Pin(std::shared_ptr<Pins> all, ReadLane* own, std::size_t number)
      : pins(std::move(all)), lane(own), buffer(number) {
    const std::lock_guard lock(pins->mutex);
    pins->ended.reserve(std::bit_ceil(++pins->count));
  }
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin() {
    const std::lock_guard lock(pins->mutex);
    pins->ended.emplace_back(lane, buffer);
  }

  std::shared_ptr<Pins> pins;
  ReadLane* lane;
  std::size_t buffer;
};

LendingReader::LendingReader(std::string_view name, const SubscribeOptions& options)
    : reader_(new StreamReader(streams::Membership(name, nullptr, options), {}, options, 0, 1)),
      pins_(std::make_shared<Pins>()) {}

LendingReader::~LendingReader() {
  if (!reader_->file().opened_here()) {
    return;
  }
  pins_->unpin_ended();
  try {
    reader_->keep_pinned(pins_->kept);
  } catch (const std::exception& error) {
    warn(error.what());  // The subscriber then stays attached.
  }
}

LendingReader::Lent LendingReader::receive(Timeout timeout) {
  pins_->unpin_ended();
  std::vector<RawDelivery> held;
  const auto release_all = [](std::vector<RawDelivery>* all) {
    std::ranges::for_each(*all, release);
  };
  const std::unique_ptr<std::vector<RawDelivery>, decltype(release_all)> guard(&held, release_all);
  RawDelivery next;
  if (!reader_->wait(timeout) || !reader_->poll(next)) {
    return {};
  }
  for (std::size_t bytes = 0;;) {
    bytes += held.emplace_back(next).batch.bytes;
    if (next.batch.bytes > kLargestJoinedBytes || bytes >= kMostJoinedBytes ||
        !reader_->poll_same_time(next, kLargestJoinedBytes)) {
      return lend(held);
    }
  }
}

LendingReader::Lent LendingReader::lend(std::span<const RawDelivery> deliveries) {
  const RawDelivery& first = deliveries[0];
  if (const auto buffer = deliveries.size() == 1 ? reader_->pin_buffer(first) : std::nullopt) {
    return {first.batch, first.time, std::make_shared<Pin>(pins_, first.lane, *buffer)};
  }
  std::vector<RawBatch> batches(deliveries.size());
  std::ranges::transform(deliveries, batches.begin(), &RawDelivery::batch);
  const auto copy = std::make_shared<LooseBytes>();
  return {concatenate_batches(*reader_->schema(), batches, *copy), first.time, copy};
}

const Schema* LendingReader::schema(Timeout timeout) {
  const streams::Instant deadline = streams::deadline_after(timeout);
  do {
    if (reader_->schema() == nullptr) {
      reader_->wait(std::min(timeout, kSchemaPoll));
    }
  } while (reader_->schema() == nullptr && streams::now() < deadline);
  return reader_->schema();
}

Epoch LendingReader::frontier() const { return reader_->frontier(); }
bool LendingReader::ended() const { return reader_->ended(); }
void LendingReader::acknowledge(Epoch time) { reader_->acknowledge(time); }

StreamStart LendingReader::start() const { return reader_->start(); }

}  // namespace millrace::detail
