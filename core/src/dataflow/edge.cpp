#include <millrace/containers/bytes.hpp>
#include <millrace/dataflow/edge.hpp>
#include <millrace/dataflow/worker.hpp>

#include <algorithm>

namespace millrace::detail {
namespace {

// More credit than this buys no speed: it only moves batches out of the cache.
constexpr std::size_t kLocalCreditBytes = 8 * kBufferBytes;
constexpr std::size_t kLeastRemoteCreditBytes = 32 * kBufferBytes;
constexpr std::size_t kBookkeepingBytes = 256;
// An operator in a loop refills its own queue, and must still return.
constexpr std::uint32_t kMostLatePulls = 64;

// The memory that a batch keeps from other use. Sender and receiver must agree on it.
std::uint32_t cost_of(const Buffer& buffer) {
  const bool small = buffer.size() <= kSmallBytes && !buffer.holds_objects();
  return static_cast<std::uint32_t>(small ? buffer.size() + kBookkeepingBytes
                                          : std::max(buffer.size(), kBufferBytes));
}

}  // namespace

Edge::Edge(Dataflow& dataflow, Operator& consumer, std::uint32_t id, Location location)
    : dataflow_(&dataflow),
      consumer_(&consumer),
      domain_(&dataflow.tracker().domain(location)),
      id_(id),
      location_(location) {}

const TimeAntichain& Edge::frontier() const { return dataflow_->tracker().frontier(location_); }

void Edge::accept_remote() { owed_.resize(dataflow_->fabric().peers()); }

std::size_t Edge::limit() const {
  const std::size_t useful =
      owed_.empty() ? kLocalCreditBytes
                    : std::max(kLeastRemoteCreditBytes, 4 * owed_.size() * kBufferBytes);
  return std::min(useful, dataflow_->worker().credit_share_bytes_);
}

Sealed Edge::keep(const RawBatch& batch) {
  if (batch.block == nullptr) {
    return {dataflow_->fabric().pool().copy({batch.data, batch.bytes}), batch.count};
  }
  ++batch.block->references;
  return {Buffer(batch.block), batch.count};
}

void Edge::send(std::size_t to, const Word* time, Sealed batch) {
  if (!dataflow_->running()) [[unlikely]] {
    return;
  }
  const std::uint32_t cost = cost_of(batch.buffer);
  in_flight_bytes += cost;
  if (!over_credit_ && in_flight_bytes >= limit()) {
    over_credit_ = true;
    for (Operator* producer : throttled) {
      ++producer->edges_over_credit;
    }
  }
  Fabric& fabric = dataflow_->fabric();
  if (to == fabric.index()) {
    if (cost < kBufferBytes && batch.buffer.capacity() > kSmallBytes) {
      batch.buffer = fabric.pool().copy(batch.buffer.bytes());
    }
    enqueue(
        {std::move(batch), {time, time + domain_->words}, static_cast<std::uint32_t>(to), cost});
    return;
  }
  if (dataflow_->observed()) [[unlikely]] {
    dataflow_->emit({.kind = Event::Kind::batch_sent, .records = batch.count, .peer = to},
                    consumer_);
  }
  std::array<Word, 1 + kMaxTimeWords> note;
  note[0] = batch.count;
  std::copy_n(time, domain_->words, &note[1]);
  dataflow_->send(to, Signal::data, id_, std::span(note).first(1 + domain_->words),
                  std::move(batch.buffer));
  dataflow_->update(location_, time, 1);
  if (cost >= kBufferBytes && owed_.size() <= 8) {
    fabric.flush();  // The receiver can start on it now. With many, one bell per step will do.
  }
}

void Edge::enqueue(Queued item) {
  Queued& queued = queue_.push(std::move(item));
  queued.activation = consumer_->activation;
  queued_bytes += queued.credit;
  holding_credit_.push(&queued);
  if (!queued.counted) {
    uncounted_.push(&queued);
    if (!std::exchange(listed_uncounted_, true)) {
      dataflow_->count_later(*this);
    }
  }
  consumer_->activator.activate();
}

void Edge::count_queued() {
  listed_uncounted_ = false;
  while (!uncounted_.empty()) {
    Queued& item = *uncounted_.pop();
    item.counted = true;
    dataflow_->update(location_, item.time.data(), 1);
  }
}

void Edge::on_data(const Header& header, Message& message, bool may_run) {
  const auto* note = reinterpret_cast<const Word*>(message.note().data());
  Queued item{{message.take(), note[0]}, {note + 1, note + 1 + domain_->words}, header.source};
  item.credit = cost_of(item.batch.buffer);
  item.counted = true;
  if (may_run && consumer_->relay != nullptr && queue_.empty() && !consumer_->blocked()) {
    consumer_->take_turn([this, &item] {
      retire(item);
      dataflow_->enter([&] { consumer_->relay->push(item.time.data(), item.batch.raw()); });
    });
  } else {
    enqueue(std::move(item));
  }
}

void Edge::on_credit(std::size_t bytes) {
  in_flight_bytes -= bytes;
  if (over_credit_ && in_flight_bytes <= limit() / 4 * 3) {
    over_credit_ = false;
    for (Operator* producer : throttled) {
      if (--producer->edges_over_credit == 0) {
        producer->activator.activate();
      }
    }
  }
}

void Edge::return_credit(Queued& item) {
  const std::size_t credit = std::exchange(item.credit, 0);
  if (item.source == dataflow_->fabric().index()) {
    on_credit(credit);
    return;
  }
  // All receivers together save up less than half of the least credit, so no sender waits for it.
  const Word owed = owed_[item.source] + credit;
  const bool enough = owed * owed_.size() >= kBufferBytes;
  owed_[item.source] = enough ? 0 : static_cast<std::uint32_t>(owed);
  if (enough) {
    dataflow_->send(item.source, Signal::credit, id_, {&owed, 1}, {});
  }
}

void Edge::retire(Queued& item) {
  records_pulled += item.batch.count;
  if (item.counted) {
    dataflow_->update(location_, item.time.data(), -1);
  }
  if (item.credit != 0) {
    return_credit(item);
  }
}

std::optional<Queued> Edge::pull() {
  if (consumer_->activation % 2 == 0) [[unlikely]] {
    fail("an input port can be read only while its operator runs");
  }
  if (consumer_->blocked()) {
    return std::nullopt;
  }
  if (queue_.empty() && consumer_->pulled && !owed_.empty() && consumer_->polls_left != 0) {
    --consumer_->polls_left;
    dataflow_->poll();
  }
  if (queue_.empty() || !dataflow_->running()) {
    return std::nullopt;
  }
  const Queued& next = queue_.front();
  if (next.activation != consumer_->activation) {
    late_pulls_ = 0;
  } else if (++late_pulls_ > kMostLatePulls) {
    return std::nullopt;  // Its arrival has asked for another run.
  }
  if (!next.counted) {
    uncounted_.pop();
  }
  const std::size_t cost = cost_of(next.batch.buffer);
  if (next.credit != 0) {
    holding_credit_.pop();
  } else {
    put_off_bytes -= cost;
  }
  queued_bytes -= cost;
  consumer_->pulled = true;
  std::optional<Queued> item = queue_.pop();
  retire(*item);
  return item;
}

void Edge::put_off() {
  while (!holding_credit_.empty()) {
    Queued& item = *holding_credit_.pop();
    put_off_bytes += item.credit;
    Buffer& buffer = item.batch.buffer;
    if (buffer.block()->borrowed && !buffer.holds_objects()) {
      buffer = dataflow_->fabric().pool().copy(buffer.bytes());
    }
    return_credit(item);
  }
}

}  // namespace millrace::detail
