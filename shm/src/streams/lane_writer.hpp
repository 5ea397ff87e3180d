// The publishing end of one lane. It belongs to one thread at a time.
//
// A batch takes one slot, and unless it is tiny, a part of one buffer. The writer reads the
// subscribers' cursors only when what it last saw of them leaves it no room.
#pragma once

#include "streams/roster.hpp"
#include "streams/waiting.hpp"

namespace millrace::detail {

class LaneWriter final : public BufferSource, public streams::Watchable {
 public:
  /// A part of a buffer that is set aside, while other batches are sent past it.
  struct Reservation {
    std::span<std::byte> bytes;
    std::uint32_t buffer = 0;
    std::size_t offset = 0;
  };

  LaneWriter(streams::Membership membership, std::size_t worker, const PublishOptions& options);

  /// Room for one batch of at least `bytes`, or none after `timeout`. If `roomy`, it is worth
  /// building many records in.
  std::span<std::byte> loan(std::size_t bytes, bool roomy, Timeout timeout);
  /// The same if there is room now. It leaves every failure to a later `loan`.
  std::span<std::byte> loan_if_free(std::size_t bytes, bool roomy);
  bool prepare(std::size_t bytes, Timeout timeout);
  Buffer acquire(std::size_t bytes) override;
  void send(Epoch time, std::size_t count, std::size_t bytes);
  void advance_to(Epoch time);
  void close();
  /// Says that the next batch's last string is a line that had no line feed.
  void mark_unterminated();

  /// Room to build many records in, if there is some now. It never takes the spare buffer, so
  /// reservations cannot hold up a `loan` for ever.
  std::optional<Reservation> set_aside(std::size_t bytes);
  /// Sends the start of a reservation, and ends it. It needs a loan of any size, for its slot.
  void send(const Reservation& reservation, Epoch time, std::size_t count, std::size_t bytes);
  /// Ends a reservation, and frees it past `used_bytes`.
  void put_back(const Reservation& reservation, std::size_t used_bytes) noexcept;

  /// With checkpoints: the numbers of the next batch, and of the oldest that a subscriber needs.
  [[nodiscard]] std::uint64_t next_number() const;
  std::uint64_t first_needed();

  [[nodiscard]] Epoch frontier() const { return frontier_; }
  [[nodiscard]] bool closed() const { return closed_; }
  [[nodiscard]] streams::StreamFile& file() const { return membership_.file(); }
  [[nodiscard]] std::size_t subscribers() const;
  int descriptor();

  std::optional<streams::Nap> prepare_nap() override;
  bool needs_tending() override;

 private:
  struct BufferUse {
    std::uint64_t until = 0;  // The position after the last batch in it.
    std::size_t reserved_bytes = 0;
    std::size_t reservations = 0;
  };

  /// Sends the loan, and returns whether the batch stays in a buffer.
  bool commit(Epoch time, std::size_t count, std::size_t bytes);
  bool find_room(std::size_t bytes, bool roomy);
  bool wait_for_room(std::size_t bytes, bool roomy, Timeout timeout);
  void look_ahead(std::size_t bytes);
  bool open_buffer(std::size_t bytes);
  [[nodiscard]] std::size_t grown_size(std::size_t bytes) const;
  [[nodiscard]] bool may_grow_to(std::size_t size) const;
  bool grow(std::uint32_t buffer, std::size_t bytes);
  [[nodiscard]] bool reusable(std::uint32_t buffer) const;
  [[nodiscard]] std::uint32_t after(std::uint32_t buffer) const;
  [[nodiscard]] std::size_t offset_of(std::uint32_t buffer) const;
  /// The slowest cursor, and the buffers that are kept beyond the cursors.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> read_cursors() const;
  bool refresh();
  /// Goes on where the lane's last writer stopped.
  void take_over();
  /// Whether it keeps records for a subscriber that acknowledges, and has yet to come back.
  [[nodiscard]] bool subscriber_is_away() const;
  [[nodiscard]] bool must_fail() const;
  void tend(streams::Instant time);
  void check_open() const;
  [[nodiscard]] bool awaits_subscriber() const;
  void check_reachable();

  streams::Membership membership_;
  streams::LaneMemory lane_;
  streams::Ringer ringer_;
  PublishOptions options_;
  std::size_t largest_bytes_;

  std::uint64_t head_ = 0;
  std::uint64_t tail_ = 0;
  std::uint64_t pinned_ = 0;
  std::uint64_t records_ = 0;
  Epoch frontier_;
  Epoch beyond_ = 0;
  bool closed_ = false;

  std::span<std::byte> loan_;
  std::uint32_t loan_place_ = 0;
  bool prepared_ = false;
  std::uint32_t open_ = streams::kSpareBuffer;  // The buffer that batches are being added to.
  std::uint32_t search_after_ = open_;  // The search for the next buffer starts after this one.
  std::size_t open_used_ = 0;
  std::size_t open_bytes_ = 0;
  std::size_t grown_bytes_ = 0;
  std::array<BufferUse, streams::kMaxBuffers> buffers_{};
  Block block_;

  streams::Instant next_tending_;
  bool knows_away_ = false;
  streams::Instant next_look_;  // At whether its file is still there, while it does not wait.
  std::unique_ptr<streams::PollDescriptor> descriptor_;
};

}  // namespace millrace::detail
