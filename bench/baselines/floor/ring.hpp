// The least that carries messages between workers: rings in shared memory, and spinning.
#pragma once

#include <atomic>
#include <vector>

#include "harness.hpp"

namespace bench::floor {

/// One writer and one reader. All zeroes is an empty ring.
template <class Slot, u64 Slots>
class Ring {
 public:
  /// The slot to fill, or null when the ring is full.
  Slot* try_loan() {
    if (written_ - seen_head_ == Slots) {
      seen_head_ = head_.load(std::memory_order_acquire);  // SYNC slot-freed
      if (written_ - seen_head_ == Slots) return nullptr;
    }
    return &slots_[written_ % Slots];
  }

  void publish() { tail_.store(++written_, std::memory_order_release); }  // SYNC slot-filled

  /// The slot to read, or null when the ring is empty.
  const Slot* try_read() {
    if (read_ == seen_tail_) {
      seen_tail_ = tail_.load(std::memory_order_acquire);  // SYNC slot-filled
      if (read_ == seen_tail_) return nullptr;
    }
    return &slots_[read_ % Slots];
  }

  void release() { head_.store(++read_, std::memory_order_release); }  // SYNC slot-freed

 private:
  alignas(128) std::atomic<u64> tail_;
  alignas(128) std::atomic<u64> head_;
  alignas(128) u64 written_;
  u64 seen_head_;
  alignas(128) u64 read_;
  u64 seen_tail_;
  alignas(128) Slot slots_[Slots];
};

/// Blocks of records from each worker to each, in epochs.
template <class Record>
struct Block {
  static constexpr std::size_t capacity = 16384 / sizeof(Record);
  using Channel = Ring<Block, 8>;

  u64 size;
  bool ends_epoch;
  alignas(64) Record records[capacity];
};

/// One worker's view of `workers * workers` channels. `consume` gets each span that arrives.
template <class Record, class Consume>
class Mesh {
 public:
  using Channel = typename Block<Record>::Channel;

  /// Where the next record for a peer goes.
  struct Cursor {
    Record* at;
    Record* end;
    Block<Record>* block;
  };

  Mesh(Channel* channels, u64 index, u64 workers, Consume consume)
      : channels_(channels), index_(index), consume_(consume), cursors_(workers), ended_(workers) {
    for (u64 peer = 0; peer < workers; ++peer) open(peer);
  }

  /// A cursor with room for `count` records.
  Cursor& reserve(u64 peer, std::ptrdiff_t count) {
    if (cursors_[peer].end - cursors_[peer].at < count) [[unlikely]]
      flush(peer, false);
    return cursors_[peer];
  }

  /// Returns when every worker's records of this epoch have been consumed here.
  void finish_epoch() {
    ++epochs_;
    for (u64 peer = 0; peer < cursors_.size(); ++peer) flush(peer, true);
    for (const u64& ended : ended_) {
      while (ended < epochs_) drain();
    }
  }

 private:
  Channel& channel(u64 from, u64 to) { return channels_[from * cursors_.size() + to]; }

  void open(u64 peer) {
    Block<Record>* block = nullptr;
    while (!(block = channel(index_, peer).try_loan())) drain();
    cursors_[peer] = {block->records, block->records + Block<Record>::capacity, block};
  }

  [[gnu::noinline]] void flush(u64 peer, bool ends_epoch) {
    const Cursor& cursor = cursors_[peer];
    cursor.block->size = cursor.at - cursor.block->records;
    cursor.block->ends_epoch = ends_epoch;
    channel(index_, peer).publish();
    drain();
    open(peer);
  }

  void drain() {
    for (u64 peer = 0; peer < cursors_.size(); ++peer) {
      while (const auto* block = channel(peer, index_).try_read()) {
        consume_(block->records, block->size);
        ended_[peer] += block->ends_epoch;
        channel(peer, index_).release();
      }
    }
  }

  Channel* channels_;
  u64 index_;
  Consume consume_;
  std::vector<Cursor> cursors_;
  std::vector<u64> ended_;
  u64 epochs_ = 0;
};

}  // namespace bench::floor
