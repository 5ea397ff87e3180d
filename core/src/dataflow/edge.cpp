// An edge's queue and credit.
#include <millrace/dataflow/worker_core.hpp>

#include "dataflow/edge_remote.hpp"

#include <algorithm>

namespace millrace::detail {
namespace {

// More credit than this buys no speed: it only moves batches out of the cache.
constexpr std::uint32_t kLocalCreditBytes = 8 * kBufferBytes;
// An operator in a loop refills its own queue, and must still return.
constexpr std::uint8_t kMostLatePulls = 64;
// Up to this size, copying a batch costs less than what an operator spends on each.
constexpr std::size_t kLargestMergingBytes = kBufferBytes / 8;
// It leaves room for a column table.
constexpr std::size_t kMergedBytes = kBufferBytes / 4 * 3;
constexpr std::size_t kMostMerged = 256;
constexpr std::size_t kFewestToRegroup = 2;

std::size_t bytes_of(const Queued& item) {
  const std::size_t bytes = item.batch.buffer.size();
  return item.share != 0 ? bytes * item.share / item.batch.count : bytes;
}

Slice slice_of(const Queued& item) {
  return {item.batch.raw(), item.first, item.share != 0 ? item.share : item.batch.count};
}

}  // namespace

Edge::Edge(Dataflow& dataflow, Operator& consumer, std::uint32_t id, Location location)
    : time_words_(static_cast<std::uint8_t>(dataflow.tracker().domain(location).words)),
      id_(id),
      port_(static_cast<std::uint32_t>(consumer.inputs.size())),
      location_(location),
      approach_(location),
      useful_credit_(kLocalCreditBytes),
      dataflow_(&dataflow),
      consumer_(&consumer) {}

Edge::~Edge() {
  remote_.reset();
  while (oldest_ != nullptr) {
    delete std::exchange(oldest_, oldest_->next);
  }
}

void Edge::fail_unsealed() {
  fail("an input has no frontier while its dataflow is being built: ask when the operator runs");
}

std::size_t Edge::budget() const { return dataflow_->worker().credit_share_bytes(); }

std::size_t Edge::limit() const { return std::min<std::size_t>(useful_credit_, budget()); }

std::size_t Edge::bytes_over_credit() const {
  return in_flight_bytes > limit() ? in_flight_bytes - limit() : 0;
}

void Edge::throttle() {
  if (!std::exchange(over_credit_, true)) {
    for (Operator* producer : throttled) {
      producer->lose_credit();
    }
  }
}

void Edge::charge(std::size_t cost) {
  in_flight_bytes += cost;
  if (in_flight_bytes >= limit()) [[unlikely]] {
    throttle();
  }
}

void Edge::credit(std::size_t bytes) {
  in_flight_bytes -= bytes;
  if (over_credit_ && in_flight_bytes <= limit() / 4 * 3) [[unlikely]] {
    over_credit_ = false;
    for (Operator* producer : throttled) {
      producer->regain_credit();
    }
  }
}

void Edge::charge_kept(std::size_t bytes) {
  queued_bytes += bytes;
  charge(bytes);
}

void Edge::release_kept(std::size_t bytes) {
  queued_bytes -= bytes;
  credit(bytes);
}

Sealed Edge::keep(const RawBatch& batch) {
  Pool& pool = dataflow_->fabric().pool();
  Sealed kept = detail::keep(batch, pool);
  shrink(kept, pool);
  return kept;
}

[[gnu::flatten]] void Edge::enqueue(Queued* item) {
  if (remote_ && oldest_ != nullptr &&
      dataflow_->tracker().domain(location_).compare(newest_->time.data(), item->time.data()) !=
          0) {
    ++remote_->ungrouped;
  }
  (oldest_ == nullptr ? oldest_ : newest_->next) = item;
  newest_ = item;
  item->activation = consumer_->activation;
  item->origin = apart != Apart::nothing ? item->source + 1 : remote_ ? 0 : dataflow_->origin;
  queued_bytes += item->cost;
  if (first_holding_ == nullptr) {
    first_holding_ = item;
  }
  if (!item->counted && first_uncounted_ == nullptr) {
    first_uncounted_ = item;
    if (!std::exchange(listed_uncounted_, true)) {
      dataflow_->progress.count_later(*this);
      dataflow_->request_run();
    }
  }
  consumer_->activator.activate();
}

void Edge::queue_own(const Word* time, Sealed batch) {
  if (!dataflow_->running()) [[unlikely]] {
    return;
  }
  Fabric& fabric = dataflow_->fabric();
  shrink(batch, fabric.pool());
  auto* item = new Queued(std::move(batch), {time, time_words_}, fabric.index(), 0);
  charge(item->credit = item->cost);
  if (remote_) {
    ++remote_->links[fabric.index()].unanswered;
  }
  enqueue(item);
}

void Edge::push(const Word* time, const RawBatch& batch) {
  queue_own(time, detail::keep(batch, dataflow_->fabric().pool()));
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

[[gnu::always_inline]] inline Queued* Edge::take_oldest() {
  Queued* item = std::exchange(oldest_, oldest_->next);
  if (first_uncounted_ == item) {
    first_uncounted_ = oldest_;
  }
  if (item->counted) {
    dataflow_->update(location_, item->time.data(), -1);
  }
  queued_bytes -= item->cost;
  if (item->put_off) [[unlikely]] {
    put_off_bytes -= item->cost;
  } else if (first_holding_ = oldest_; remote_) {
    return_credit(item->source, item->credit);
  } else {
    credit(item->credit);
  }
  return item;
}

bool Edge::merges(const Queued& item) const {
  const Buffer& buffer = item.batch.buffer;
  return merge != nullptr && bytes_of(item) <= kLargestMergingBytes &&
         (item.share != 0 || !buffer.holds_objects() || item.batch.raw().exclusive());
}

[[gnu::noinline]] void Edge::merge_following(Queued& item) {
  const TimeDomain& domain = dataflow_->tracker().domain(location_);
  std::size_t bytes = bytes_of(item);
  const auto next_joins = [&] {
    return oldest_ != nullptr && oldest_->origin == item.origin && merges(*oldest_) &&
           bytes + bytes_of(*oldest_) <= kMergedBytes &&
           domain.compare(oldest_->time.data(), item.time.data()) == 0;
  };
  const bool small = merges(item);
  if (item.share == 0 && !(small && next_joins())) {
    return;
  }
  SmallVec<Slice, 8> slices(slice_of(item));
  Vec<std::unique_ptr<Queued>> others;
  while (small && slices.size() != kMostMerged && next_joins()) {
    bytes += bytes_of(*oldest_);
    slices.push_back(slice_of(*others.emplace_back(take_oldest())));
  }
  item.batch = merge(slices, dataflow_->fabric().pool());
  item.first = item.share = 0;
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
    dataflow_->wire.poll();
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
  std::unique_ptr<Queued> item(take_oldest());
  if (item->share != 0 || (oldest_ != nullptr && oldest_->time[0] == item->time[0])) {
    merge_following(*item);
  }
  consumer_->pulled = true;
  records_pulled += item->batch.count;
  return item;
}

void Edge::put_off() {
  Pool& pool = dataflow_->fabric().pool();
  for (Queued* item = std::exchange(first_holding_, nullptr); item != nullptr; item = item->next) {
    item->put_off = true;
    put_off_bytes += item->cost;
    if (Buffer& buffer = item->batch.buffer; item->share != 0) {
      const Slice own = slice_of(*item);
      item->batch = merge({&own, 1}, pool);
      item->first = item->share = 0;
    } else if (buffer.block()->borrowed && !buffer.holds_objects()) {
      buffer = pool.copy(buffer.bytes());
    }
    remote_ ? return_credit(item->source, item->credit) : credit(item->credit);
  }
}

// Each batch sorts by the latest time that its sender has sent up to it, which never falls.
void Edge::regroup() {
  // A long queue that drains slowly is not sorted again and again.
  if (remote_->ungrouped < std::max(kFewestToRegroup, remote_->grouped / 2) ||
      first_holding_ != oldest_ || empty()) {
    remote_->grouped /= empty() ? remote_->grouped + 1 : 1;
    return;
  }
  const TimeDomain& domain = dataflow_->tracker().domain(location_);
  bool in_order = true;
  std::size_t length = 1;
  for (const Queued* item = oldest_; item->next != nullptr; item = item->next, ++length) {
    in_order = in_order && (item->source == item->next->source ||
                            domain.compare(item->time.data(), item->next->time.data()) <= 0);
  }
  remote_->ungrouped = 0;
  remote_->grouped = length;
  if (in_order) {
    return;
  }
  auto& sorted = remote_->sorted;
  sorted.clear();
  Vec<const Word*> latest(remote_->links.size());
  for (Queued* item = oldest_; item != nullptr; item = item->next) {
    const Word*& key = latest[item->source];
    key = key == nullptr || domain.compare(key, item->time.data()) < 0 ? item->time.data() : key;
    sorted.push_back({key, sorted.size(), item});
  }
  std::ranges::sort(sorted, [&](const Remote::Sorted& a, const Remote::Sorted& b) {
    const int order = domain.compare(a.key, b.key);
    return order != 0 ? order < 0 : a.place < b.place;
  });
  Queued** link = &oldest_;
  for (const Remote::Sorted& entry : sorted) {
    *std::exchange(link, &entry.item->next) = newest_ = entry.item;
  }
  *link = nullptr;
  first_holding_ = oldest_;
  first_uncounted_ = first_uncounted_ != nullptr ? oldest_ : nullptr;
}

}  // namespace millrace::detail
