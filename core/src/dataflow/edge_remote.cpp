// An edge's messages: batches to and from other workers, and their bills.
//
// A batch's note is two words and then its time. The first has its number among its sender's
// batches for this worker, above its count or portion. The second has the flags and the graph's
// fingerprint, above the bill. A post's tag has no room for the count of the whole buffer, so that
// takes the place of its bill.
//
// A worker that sends many times in one step counts their batches under the earliest, which then
// follows the time in the note. Those changes add up to a few, where one for each batch would go to
// every worker. The receiver counts a batch under its own time as soon as it has it.
#include "dataflow/edge_remote.hpp"

#include <millrace/dataflow/worker_core.hpp>

#include <algorithm>

namespace millrace::detail {
namespace {

constexpr std::size_t kLeastRemoteCreditBytes = 32 * kBufferBytes;
// A sorting exchange makes its next run while one is being read.
constexpr std::uint32_t kSortedCreditBytes = 10 * kBufferBytes;
constexpr std::size_t kLeastAllowanceBytes = 4096;
constexpr std::size_t kMostSharedTimes = 64;

constexpr Word kPosted = Word{1} << 63;
constexpr Word kBulky = Word{1} << 62;
using Note = std::array<Word, 2 + kMaxTimeWords>;
static_assert(sizeof(Note) <= kMaxNoteBytes);

std::uint64_t early_key(std::size_t source, std::uint32_t sequence) {
  return std::uint64_t{source} << 32 | sequence;
}

}  // namespace

void Edge::RemoteDeleter::operator()(Remote* remote) const {
  for (Remote::Metered* lent = remote->metered; lent != nullptr; lent = lent->next) {
    lent->edge = nullptr;
  }
  delete remote;
}

void Edge::widen() { useful_credit_ = static_cast<std::uint32_t>(kLeastRemoteCreditBytes); }

void Edge::accept_remote(Traffic traffic) {
  if (remote_) {
    return;
  }
  const std::size_t peers = dataflow_->fabric().peers();
  remote_.reset(new Remote{traffic, Vec<Remote::Link>(peers)});
  approach_ = dataflow_->add_location(dataflow_->tracker().domain(location_), 0, consumer_->node);
  dataflow_->add_path(approach_, location_);
  useful_credit_ = traffic == Traffic::sorted
                       ? kSortedCreditBytes
                       : static_cast<std::uint32_t>(std::clamp<std::size_t>(
                             4 * peers * kBufferBytes, kLeastRemoteCreditBytes, UINT32_MAX));
}

std::size_t Edge::unanswered(std::size_t worker) const { return remote_->links[worker].unanswered; }

std::uint32_t Edge::net_sent() const {
  std::uint32_t net = 0;
  for (std::size_t i = 0; remote_ && i < remote_->links.size(); ++i) {
    net += remote_->links[i].sent - remote_->links[i].received;
  }
  return net;
}

void Edge::on_credit(std::size_t source, std::size_t bytes) {
  --remote_->links[source].unanswered;
  credit(bytes);
}

void Edge::return_credit(std::size_t source, std::size_t credit) {
  if (credit == 0) {
    return;
  }
  Fabric& fabric = dataflow_->fabric();
  if (source == fabric.index()) {
    return on_credit(source, credit);
  }
  const Word owed = credit;
  dataflow_->wire.send(source, Signal::credit, id_, {&owed, 1}, {});
  if (remote_->traffic == Traffic::balanced) {
    fabric.flush();  // The sender judges this worker's speed by it.
  }
}

inline const Word* Edge::counted_time(const Word* time) {
  Remote& own = *remote_;
  const Word digest = time[0] + (time[time_words_ - 1] << 32);
  if (std::exchange(own.harvest, dataflow_->progress.harvests()) !=
      dataflow_->progress.harvests()) {
    own.times_sent = 0;
    own.earliest_sent.clear();
  }
  own.times_sent += std::exchange(own.last_time, digest) != digest ? 1 : 0;
  return own.times_sent <= dataflow_->tuning().many_times ? time : shared_time(time);
}

[[gnu::noinline]] const Word* Edge::shared_time(const Word* time) {
  const TimeDomain& domain = dataflow_->tracker().domain(location_);
  TimeAntichain& sent = remote_->earliest_sent;
  if (sent.words().size() > kMostSharedTimes * time_words_) {
    sent.clear();
  }
  const Word* earlier = time;
  if (2 * time_words_ <= kMaxTimeWords && !sent.insert(domain, time)) {
    sent.for_each(domain,
                  [&](const Word* own) { earlier = domain.less_equal(own, time) ? own : earlier; });
  }
  return earlier;
}

inline std::span<const Word> Edge::write_note(std::span<Word> note, const Word* time,
                                              const Word* counted, std::uint32_t bill) const {
  note[1] = (bulky ? kBulky : 0) | Word{dataflow_->handshake.fingerprint()} << 32 | bill;
  note[2] = time[0];
  if (time_words_ > 1) [[unlikely]] {
    std::copy_n(time, time_words_, &note[2]);
  }
  if (counted == time) [[likely]] {
    return note.first(2 + time_words_);
  }
  std::copy_n(counted, time_words_, &note[2 + time_words_]);
  return note.first(2 + 2 * time_words_);
}

void Edge::send(std::size_t to, const Word* time, Sealed batch) {
  Fabric& fabric = dataflow_->fabric();
  if (to == fabric.index()) {
    return queue_own(time, std::move(batch));
  }
  if (!dataflow_->running()) [[unlikely]] {
    return;
  }
  if (batch.buffer.size() > kSmallBytes) {
    shrink(batch, fabric.pool());
  }
  const std::uint32_t cost = cost_of(batch.buffer);
  Remote::Link& link = remote_->links[to];
  link.unbilled += cost;
  std::uint32_t bill = 0;
  if (remote_->traffic == Traffic::balanced ||
      (link.unbilled >= kLeastAllowanceBytes && link.unbilled * fabric.peers() >= kBufferBytes)) {
    bill = std::exchange(link.unbilled, 0);
    ++link.unanswered;
    charge(bill);
  }
  if (dataflow_->observed()) [[unlikely]] {
    dataflow_->emit({.kind = Event::Kind::batch_sent, .records = batch.count, .peer = to},
                    consumer_);
  }
  Note note;
  note[0] = Word{link.sent++} << 32 | batch.count;
  const Word* const counted = counted_time(time);
  dataflow_->wire.send(to, Signal::data, id_, write_note(note, time, counted, bill),
                       std::move(batch.buffer));
  dataflow_->update(approach_, counted, 1);
  if (cost >= kBufferBytes && (fabric.peers() <= 8 || remote_->traffic == Traffic::balanced)) {
    fabric.flush();  // The receiver can start on it now. With many, one bell per step will do.
  }
}

Buffer Edge::metered(Buffer buffer) {
  auto* lent = arena_new<Remote::Metered>();
  lent->data = buffer.data();
  lent->size = static_cast<std::uint32_t>(buffer.size());
  lent->capacity = static_cast<std::uint32_t>(buffer.capacity());
  if (buffer.holds_objects()) {
    lent->destroy = [](std::byte*, std::size_t) noexcept {};  // The buffer itself destroys them.
  }
  lent->release = [](Block* block) noexcept {
    auto* back = static_cast<Remote::Metered*>(block);
    if (Edge* edge = back->edge) {
      (back->previous != nullptr ? back->previous->next : edge->remote_->metered) = back->next;
      if (back->next != nullptr) {
        back->next->previous = back->previous;
      }
      edge->credit(back->capacity);
      if (!edge->dataflow_->worker().scheduler.stepping() && !edge->dataflow_->entered()) {
        edge->dataflow_->fabric().wake();  // It may be about to sleep.
      }
    }
    arena_delete(back);
  };
  lent->buffer = std::move(buffer);
  lent->edge = this;
  lent->next = std::exchange(remote_->metered, lent);
  if (lent->next != nullptr) {
    lent->next->previous = lent;
  }
  charge(lent->capacity);
  return Buffer(lent);
}

void Edge::send_portions(const Word* time, Sealed batch, std::span<const Portion> portions) {
  if (portions.size() == 1 || !dataflow_->running()) {
    return send(portions[0].worker, time, std::move(batch));
  }
  Fabric& fabric = dataflow_->fabric();
  Shortcuts& shortcuts = fabric.shortcuts();
  const auto send_copy = [&](const Portion& portion) {
    const Slice slice{batch.raw(), portion.first, portion.count};
    send(portion.worker, time, merge({&slice, 1}, fabric.pool()));
  };
  Buffer lent;
  Note note;
  const auto words =
      write_note(note, time, counted_time(time), static_cast<std::uint32_t>(batch.count));
  note[1] |= kPosted;
  while (!portions.empty()) {
    const auto cluster_of = [&](const Portion& portion) {
      return shortcuts.cluster_of.empty() ? 0 : shortcuts.cluster_of[portion.worker];
    };
    std::array<Share, kMostInCluster> shares;
    std::size_t readers = 0;
    std::size_t taken = 0;
    for (; taken != portions.size() && readers != shares.size() &&
           cluster_of(portions[taken]) == cluster_of(portions[0]);
         ++taken) {
      if (const auto [worker, first, count] = portions[taken]; worker != fabric.index()) {
        shares[readers++] = {worker,
                             Word{remote_->links[worker].sent} << 32 | Word{first} << 16 | count};
      }
    }
    bool posted = readers != 0 && batch.buffer.size() > shortcuts.tuning.posts_above_bytes;
    if (posted) {
      lent = lent ? std::move(lent) : metered(batch.buffer);
      posted =
          shortcuts.post(std::span(shares).first(readers),
                         dataflow_->wire.header(Signal::data, id_), std::as_bytes(words), lent);
    }
    for (const Portion& portion : portions.first(taken)) {
      if (!posted || portion.worker == fabric.index()) {
        send_copy(portion);
        continue;
      }
      ++remote_->links[portion.worker].sent;
      if (dataflow_->observed()) [[unlikely]] {
        dataflow_->emit(
            {.kind = Event::Kind::batch_sent, .records = portion.count, .peer = portion.worker},
            consumer_);
      }
    }
    if (posted) {
      dataflow_->update(approach_, words.last(time_words_).data(),
                        static_cast<std::int32_t>(readers));
    }
    portions = portions.subspan(taken);
  }
}

inline bool Edge::can_relay() const {
  return consumer_->relay != nullptr && empty() && !consumer_->blocked();
}

void Edge::relay(std::size_t source, const Word* time, const Sealed& batch) {
  if (apart == Apart::nothing) [[likely]] {
    return consumer_->relay->push(time, batch.raw());
  }
  dataflow_->origin =
      static_cast<std::uint32_t>(apart == Apart::senders ? source + 1 : records_pulled | 1U << 31);
  consumer_->relay->push(time, batch.raw());
  dataflow_->origin = 0;
}

void Edge::deliver(const Word* time, Sealed batch) {
  // Events show one operator's turn at a time, and the sender's may not be over.
  if (!can_relay() || dataflow_->observed() || !dataflow_->running()) {
    return queue_own(time, std::move(batch));
  }
  records_pulled += batch.count;
  consumer_->take_turn([&] { relay(dataflow_->fabric().index(), time, batch); });
}

void Edge::enqueue_in_order(Queued* item, std::uint32_t sequence) {
  const std::size_t source = item->source;
  std::uint32_t& expected = remote_->links[source].received;
  auto& early = remote_->early;
  if (sequence != expected) {
    item->counted = true;
    dataflow_->update(location_, item->time.data(), 1);
    early.emplace(early_key(source, sequence), item);
    return;
  }
  while (item != nullptr) {
    enqueue(item);
    ++expected;
    auto node =
        early.empty() ? decltype(early.extract(0))() : early.extract(early_key(source, expected));
    item = node ? node.mapped().release() : nullptr;
  }
}

void Edge::on_data(const Header& header, Message& message, bool may_run) {
  const auto* note = reinterpret_cast<const Word*>(message.note().data());
  const Word* time = note + 2;
  const auto sequence = static_cast<std::uint32_t>(note[0] >> 32);
  const auto extent = static_cast<std::uint32_t>(note[0]);
  const auto bill = static_cast<std::uint32_t>(note[1]);
  const bool posted = (note[1] & kPosted) != 0;
  bulky = (note[1] & kBulky) != 0;
  dataflow_->update(approach_, note + message.note().size() / sizeof(Word) - time_words_, -1);
  Sealed batch{message.take(), posted ? bill : extent};
  std::uint32_t& expected = remote_->links[header.source].received;
  // After one small batch, the others that have arrived with it queue up and merge.
  if (may_run && can_relay() && !posted && sequence == expected && remote_->early.empty() &&
      (batch.buffer.size() > kPooledBytes[2] ||
       std::exchange(remote_->last_relayed, dataflow_->runs()) != dataflow_->runs())) {
    ++expected;
    consumer_->take_turn([&] {
      records_pulled += batch.count;
      return_credit(header.source, bill);
      dataflow_->enter([&] { relay(header.source, time, batch); });
    });
    return;
  }
  auto* item = new Queued(std::move(batch), {time, time_words_}, header.source, posted ? 0 : bill);
  if (posted) {
    item->first = static_cast<std::uint16_t>(extent >> 16);
    item->share = static_cast<std::uint16_t>(extent);
    item->cost =
        static_cast<std::uint32_t>(std::size_t{item->cost} * item->share / item->batch.count);
  }
  enqueue_in_order(item, sequence);
}

}  // namespace millrace::detail
