#include <millrace/containers/bytes.hpp>
#include <millrace/dataflow/edge.hpp>
#include <millrace/dataflow/worker.hpp>

#include <algorithm>

namespace millrace::detail {
namespace {

// More credit than this buys no speed: it only moves batches out of the cache.
constexpr std::uint32_t kLocalCreditBytes = 8 * kBufferBytes;
constexpr std::size_t kLeastRemoteCreditBytes = 32 * kBufferBytes;
constexpr std::size_t kBookkeepingBytes = 256;
// An operator in a loop refills its own queue, and must still return.
constexpr std::uint8_t kMostLatePulls = 64;

// The memory that a batch keeps from other use. Sender and receiver must agree on it.
std::uint32_t cost_of(const Buffer& buffer) {
  const bool small = buffer.size() <= kSmallBytes && !buffer.holds_objects();
  return static_cast<std::uint32_t>(small ? buffer.size() + kBookkeepingBytes
                                          : std::max(buffer.size(), kBufferBytes));
}

}  // namespace

Edge::Edge(Dataflow& dataflow, Operator& consumer, std::uint32_t id, Location location)
    : time_words_(static_cast<std::uint8_t>(dataflow.tracker().domain(location).words)),
      id_(id),
      port_(static_cast<std::uint32_t>(consumer.inputs.size())),
      location_(location),
      useful_credit_(kLocalCreditBytes),
      dataflow_(&dataflow),
      consumer_(&consumer) {}

Edge::~Edge() {
  while (oldest_ != nullptr) {
    delete std::exchange(oldest_, oldest_->next);
  }
}

void Edge::fail_unsealed() {
  fail("an input has no frontier while its dataflow is being built: ask when the operator runs");
}

void Edge::accept_remote() {
  const std::size_t peers = dataflow_->fabric().peers();
  owed_ = std::make_unique<std::uint32_t[]>(peers);  // NOLINT(modernize-avoid-c-arrays)
  useful_credit_ = static_cast<std::uint32_t>(
      std::clamp<std::size_t>(4 * peers * kBufferBytes, kLeastRemoteCreditBytes, UINT32_MAX));
}

inline std::size_t Edge::limit() const {
  return std::min<std::size_t>(useful_credit_, dataflow_->worker().credit_share_bytes_);
}

std::size_t Edge::bytes_over_credit() const {
  return in_flight_bytes > limit() ? in_flight_bytes - limit() : 0;
}

inline void Edge::charge(std::uint32_t cost) {
  in_flight_bytes += cost;
  if (in_flight_bytes >= limit() && !over_credit_) [[unlikely]] {
    over_credit_ = true;
    for (Operator* producer : throttled) {
      ++producer->edges_over_credit;
    }
  }
}

void Edge::on_credit(std::size_t bytes) {
  in_flight_bytes -= bytes;
  if (over_credit_ && in_flight_bytes <= limit() / 4 * 3) [[unlikely]] {
    over_credit_ = false;
    for (Operator* producer : throttled) {
      if (--producer->edges_over_credit == 0) {
        producer->activator.activate();
      }
    }
  }
}

inline void Edge::return_credit(std::size_t source, std::size_t credit) {
  const Fabric& fabric = dataflow_->fabric();
  if (source == fabric.index()) {
    on_credit(credit);
    return;
  }
  // All receivers together save up less than half of the least credit, so no sender waits for it.
  const Word owed = owed_[source] + credit;
  const bool enough = owed * fabric.peers() >= kBufferBytes;
  owed_[source] = enough ? 0 : static_cast<std::uint32_t>(owed);
  if (enough) {
    dataflow_->send(source, Signal::credit, id_, {&owed, 1}, {});
  }
}

Sealed Edge::keep(const RawBatch& batch) { return detail::keep(batch, dataflow_->fabric().pool()); }

inline void Edge::enqueue(Queued* item) {
  (oldest_ == nullptr ? oldest_ : newest_->next) = item;
  newest_ = item;
  item->activation = consumer_->activation;
  queued_bytes += item->credit;
  if (first_holding_ == nullptr) {
    first_holding_ = item;
  }
  if (!item->counted && first_uncounted_ == nullptr) {
    first_uncounted_ = item;
    if (!std::exchange(listed_uncounted_, true)) {
      dataflow_->count_later(*this);
    }
  }
  consumer_->activator.activate();
}

inline void Edge::queue_own(const Word* time, Sealed batch) {
  if (!dataflow_->running()) [[unlikely]] {
    return;
  }
  const std::uint32_t cost = cost_of(batch.buffer);
  charge(cost);
  Fabric& fabric = dataflow_->fabric();
  if (cost < kBufferBytes && batch.buffer.capacity() > kSmallBytes) {
    batch.buffer = fabric.pool().copy(batch.buffer.bytes());
  }
  enqueue(new Queued(std::move(batch), {time, time_words_}, fabric.index(), cost));
}

void Edge::push(const Word* time, const RawBatch& batch) { queue_own(time, keep(batch)); }

void Edge::send(std::size_t to, const Word* time, Sealed batch) {
  Fabric& fabric = dataflow_->fabric();
  if (to == fabric.index()) {
    return queue_own(time, std::move(batch));
  }
  if (!dataflow_->running()) [[unlikely]] {
    return;
  }
  const std::uint32_t cost = cost_of(batch.buffer);
  charge(cost);
  if (dataflow_->observed()) [[unlikely]] {
    dataflow_->emit({.kind = Event::Kind::batch_sent, .records = batch.count, .peer = to},
                    consumer_);
  }
  std::array<Word, 1 + kMaxTimeWords> note;
  note[0] = batch.count;
  note[1] = time[0];
  if (time_words_ > 1) [[unlikely]] {
    std::copy_n(time, time_words_, &note[1]);
  }
  dataflow_->send(to, Signal::data, id_, std::span(note).first(1 + time_words_),
                  std::move(batch.buffer));
  dataflow_->update(location_, time, 1);
  if (cost >= kBufferBytes && fabric.peers() <= 8) {
    fabric.flush();  // The receiver can start on it now. With many, one bell per step will do.
  }
}

inline bool Edge::can_relay() const {
  return consumer_->relay != nullptr && empty() && !consumer_->blocked();
}

void Edge::deliver(const Word* time, Sealed batch) {
  // Events show one operator's turn at a time, and the sender's may not be over.
  if (!can_relay() || dataflow_->observed() || !dataflow_->running()) {
    return send(dataflow_->fabric().index(), time, std::move(batch));
  }
  records_pulled += batch.count;
  consumer_->take_turn([&] { consumer_->relay->push(time, batch.raw()); });
}

void Edge::count_queued() {
  listed_uncounted_ = false;
  for (Queued* item = std::exchange(first_uncounted_, nullptr); item != nullptr;
       item = item->next) {
    if (!std::exchange(item->counted, true)) {
      dataflow_->update(location_, item->time.data(), 1);
    }
  }
}

void Edge::on_data(const Header& header, Message& message, bool may_run) {
  const auto* note = reinterpret_cast<const Word*>(message.note().data());
  const Word* time = note + 1;
  Sealed batch{message.take(), note[0]};
  const std::uint32_t cost = cost_of(batch.buffer);
  if (may_run && can_relay()) {
    consumer_->take_turn([&] {
      records_pulled += batch.count;
      dataflow_->update(location_, time, -1);
      return_credit(header.source, cost);
      dataflow_->enter([&] { consumer_->relay->push(time, batch.raw()); });
    });
  } else {
    auto* item = new Queued(std::move(batch), {time, time_words_}, header.source, cost);
    item->counted = true;
    enqueue(item);
  }
}

std::unique_ptr<Queued> Edge::pull() {
  if (consumer_->activation % 2 == 0) [[unlikely]] {
    fail("an input port can be read only while its operator runs");
  }
  if (consumer_->blocked()) {
    return nullptr;
  }
  if (empty() && remote() && consumer_->pulled && consumer_->polls_left != 0) {
    --consumer_->polls_left;
    dataflow_->poll();
  }
  if (empty() || !dataflow_->running()) {
    return nullptr;
  }
  if (oldest_->activation != consumer_->activation) {
    late_pulls_ = 0;
  } else if (late_pulls_ == kMostLatePulls) {
    return nullptr;  // Its arrival has asked for another run.
  } else {
    ++late_pulls_;
  }
  std::unique_ptr<Queued> item(std::exchange(oldest_, oldest_->next));
  if (first_uncounted_ == item.get()) {
    first_uncounted_ = oldest_;
  }
  consumer_->pulled = true;
  records_pulled += item->batch.count;
  if (item->counted) {
    dataflow_->update(location_, item->time.data(), -1);
  }
  if (item->credit != 0) {
    first_holding_ = oldest_;
    queued_bytes -= item->credit;
    return_credit(item->source, item->credit);
  } else {
    const std::size_t cost = cost_of(item->batch.buffer);
    put_off_bytes -= cost;
    queued_bytes -= cost;
  }
  return item;
}

void Edge::put_off() {
  for (Queued* item = std::exchange(first_holding_, nullptr); item != nullptr; item = item->next) {
    put_off_bytes += item->credit;
    Buffer& buffer = item->batch.buffer;
    if (buffer.block()->borrowed && !buffer.holds_objects()) {
      buffer = dataflow_->fabric().pool().copy(buffer.bytes());
    }
    return_credit(item->source, std::exchange(item->credit, 0));
  }
}

}  // namespace millrace::detail
