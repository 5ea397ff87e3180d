// One thread's part of a subscription: all lanes for a `Reader`, and every n-th for a worker.
#pragma once

#include "streams/roster.hpp"
#include "streams/waiting.hpp"

#include <millrace/arrow/import.hpp>

#include <bitset>

namespace millrace::detail {

struct ReadLane {
  StreamReader* owner = nullptr;
  streams::LaneMemory memory;
  streams::SeatCursor* cursor = nullptr;
  streams::Ringer ringer;
  std::uint64_t next = 0;      // The batch to receive.
  std::uint64_t released = 0;  // The oldest one that is held.
  std::uint64_t limit = ~std::uint64_t{0};
  std::uint64_t acknowledged = ~std::uint64_t{0};  // Its cursor goes no further.
  std::uint64_t first_wanted = 0;
  Epoch frontier = 0;
  Epoch beyond = 0;
  std::optional<Epoch> cut;  // Set if its publisher was replaced before this subscriber came.
  bool ended = false;
  const std::byte* expected = nullptr;  // Where the next records will probably be.
  std::uint32_t last_buffer = 0;
  std::array<std::uint8_t, streams::kMaxBuffers> followers{};  // The one that came next last time.
  std::bitset<streams::kSlots> released_early;
  std::uint64_t pinned = 0;
  std::array<std::uint32_t, streams::kMaxBuffers> pins{};
  std::array<std::size_t, streams::kMaxBuffers> pinned_bytes{};  // From each buffer's start.
};

/// One of all the lanes that a subscriber which acknowledges is bound to.
struct BoundLane {
  streams::LaneControl* control;
  std::uint32_t publisher;
  std::optional<Epoch> cut;  // Set if its publisher has been replaced.
};

class StreamReader final : public streams::Watchable {
 public:
  /// Reads the lanes whose number is `worker` modulo `workers`.
  StreamReader(streams::Membership membership, std::optional<RecordType> type,
               const SubscribeOptions& options, std::size_t worker, std::size_t workers);

  RawDelivery receive(Timeout timeout);
  bool wait(Timeout timeout);

  /// The next batch, if there is one. It never waits, and never throws for a death.
  bool poll(RawDelivery& delivery);
  /// The same, if one of at most `most_bytes` and of the time that `delivery` has comes next.
  bool poll_same_time(RawDelivery& delivery, std::size_t most_bytes);
  /// Looks for deaths, if it is time to.
  void tend(streams::Instant time);
  /// Whether a publisher died. When `poll` then finds nothing, nothing more will come.
  [[nodiscard]] bool broken() const { return broken_; }
  /// The error for that. The next subscriber then waits for a restart instead.
  std::string report_break(Epoch halt);

  static void release(ReadLane& lane, std::uint64_t position) noexcept;

  // For a subscriber that acknowledges.

  /// Lets go of the batches before `position`, once they are released.
  static void acknowledge(ReadLane& lane, std::uint64_t position);
  /// The same for all times before `time`, from which a successor then starts.
  void acknowledge(Epoch time);
  /// Whether the lane's publisher waits for nothing but that.
  static bool is_starved(ReadLane& lane);
  [[nodiscard]] std::span<const std::unique_ptr<ReadLane>> lanes() const { return lanes_; }
  /// Looks at the seats and lanes, unless another program is changing them.
  void rescan();
  /// The earliest time that publishers without a lane may send.
  [[nodiscard]] std::optional<Epoch> awaited() const { return awaited_; }
  /// Nothing until it has first looked.
  [[nodiscard]] const std::optional<std::vector<BoundLane>>& bound_lanes() const { return bound_; }
  [[nodiscard]] const streams::Ticket& ticket() const { return membership_.ticket(); }
  /// Gets each lane before it is read.
  std::function<void(ReadLane&)> on_lane;

  /// Keeps the batch's buffer from reuse for as long as the result lives, though the batch is
  /// released. It gives none if that could stall the publisher.
  Buffer pin(const RawDelivery& delivery);
  /// The same by the buffer's number, which `unpin` takes.
  std::optional<std::size_t> pin_buffer(const RawDelivery& delivery);
  static void unpin(ReadLane& lane, std::size_t buffer) noexcept;
  /// Before `dispose`: ends all pins. Their bytes stay at their addresses, as private copies, for
  /// as long as `kept` lives.
  void keep_pinned(std::vector<streams::Mapping>& kept);
  /// Deletes it, now or when its last batch comes back.
  void dispose() noexcept;

  [[nodiscard]] Epoch frontier() const { return frontier_; }
  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] StreamStart start() const { return membership_.ticket().start; }
  [[nodiscard]] const Schema* schema() const { return type_ ? &type_->schema : nullptr; }
  [[nodiscard]] streams::StreamFile& file() const { return membership_.file(); }
  int descriptor();

  std::optional<streams::Nap> prepare_nap() override;
  bool needs_tending() override;

 private:
  bool take(ReadLane& lane, RawDelivery& delivery);
  bool readable(ReadLane& lane);
  bool settle(ReadLane& lane);
  void check(const RawBatch& batch) const;
  RawBatch converted(const RawBatch& batch, const ReadLane& lane);
  void move_frontier(ReadLane& lane, Epoch frontier);
  void merge_frontiers();
  void adopt_type(RecordType type);
  [[nodiscard]] bool misses_publisher() const;
  void add_lane(std::size_t index);
  void note_absence(bool away);
  [[nodiscard]] bool any_starved() const;
  void check_starvation(streams::Instant time);
  template <class Ready>
  bool await(Timeout timeout, Ready&& ready);
  void returned() noexcept;

  streams::Membership membership_;
  std::uint32_t* shared_generation_;
  std::uint32_t generation_;
  std::vector<std::unique_ptr<ReadLane>> lanes_;
  std::size_t turn_ = 0;
  std::size_t worker_;
  std::size_t workers_;
  Timeout spin_;

  std::optional<RecordType> type_;
  std::size_t plain_bytes_ = 0;  // A record's size, if any bytes make a valid one.

  /// Holds a batch in this program's layout, for as long as that is on loan.
  struct Converted {
    LooseBytes bytes;
    const ReadLane* lane = nullptr;
    std::uint64_t position = 0;
  };
  std::unique_ptr<BatchConverter> converter_;
  std::vector<Converted> converted_;

  std::optional<Epoch> awaited_ = 0;  // From publishers that are absent or dead.
  Epoch frontier_;
  bool ended_ = false;
  bool broken_ = false;
  bool lost_file_ = false;  // That is why it is broken.
  bool disposed_ = false;
  std::size_t on_loan_ = 0;

  streams::Instant publisher_deadline_;
  streams::Instant next_tending_;
  Timeout publisher_timeout_;
  bool publisher_away_ = false;
  std::uint32_t token_;
  std::optional<std::vector<BoundLane>> bound_;
  std::optional<streams::Instant> starved_since_;
  std::unique_ptr<streams::PollDescriptor> descriptor_;
};

}  // namespace millrace::detail
