// One worker's part of a subscription, in a dataflow that takes checkpoints.
//
// A checkpoint notes how many batches of each lane have been taken, and they are acknowledged once
// it is committed. A successor gets the rest again.
//
// A publisher without checkpoints sends its incomplete times anew after a restart. So its batches
// are held here until their time is complete in all lanes, and dropped if it dies first. That has a
// bound. Past it they are passed on, and if the publisher then dies, no restart can be exact.
#pragma once

#include "streams/group_port.hpp"
#include "streams/stream_reader.hpp"

#include <deque>

namespace millrace::detail::streams {

class Subscription final : public SavedPart {
 public:
  using Reader = std::unique_ptr<StreamReader, ReaderDisposer>;

  Subscription(Operator& owner, HeldOutput& output, std::string_view stream, const Schema& schema,
               SubscribeOptions options);

  [[nodiscard]] std::uint32_t token() const;
  /// Whether the checkpoint has the stream's end.
  [[nodiscard]] bool was_ended() const { return was_ended_; }
  [[nodiscard]] bool was_attached() const { return was_attached_; }
  /// The first time that it has had whole, once it has been attached.
  [[nodiscard]] std::optional<Epoch> whole_from() const { return whole_from_; }
  /// Before the reader is made, and after.
  void prepare(Membership& membership);
  void watch(StreamReader& own);
  void give_up_seat(bool has_read_all) const;

  /// Before anything is read: throws unless the stream fits the checkpoint. If it returns false,
  /// the stream is locked, and it must be called again.
  bool check();
  /// Keeps a batch, unless it can be passed on now.
  bool holds(const RawDelivery& delivery);
  /// Passes on the batches that need no longer be held. Returns false if it ran out of credit.
  bool pass_on();
  /// The earliest time that it holds.
  [[nodiscard]] std::optional<Epoch> earliest() const;

  Reader reader;  // It outlives the operator, for the last acknowledgement.

 private:
  struct Mark {
    std::uint64_t taken = 0;  // Batches.
    Epoch beyond = 0;         // After the time of all that were passed on.
    bool numbered = false;    // Its publisher takes checkpoints.
    bool own = false;         // This worker has changed it.
  };
  struct Group {
    std::deque<Sealed> batches;
    std::uint32_t lane_number = 0;  // Its worker is that lane's, also after a restart.
    std::size_t records = 0;
    std::uint64_t section = 0;
    std::size_t saved = 0;
    Clock::time_point since;
  };
  using Groups = std::map<std::pair<std::uint64_t, Epoch>, Group>;  // By lane and time.
  struct Taken {
    ReadLane* lane;
    std::uint64_t position;
    bool ended;
  };

  void save(Saving& saving) override;
  void load(const Piece& piece) override;
  void restore(Notes& notes) override;
  void committed(bool last) override;
  [[nodiscard]] std::uint64_t progress() const override;
  [[nodiscard]] bool settled() const override { return !reader || checked_; }

  void enter(ReadLane& lane);
  void note_complete();
  [[noreturn]] void fail_resent(const Mark& mark) const;
  void keep(std::uint64_t lane, std::uint32_t lane_number, Epoch time, Sealed batch);
  [[nodiscard]] const BoundLane* find_lane(std::uint64_t identity) const;
  /// The first time of the lane that its publisher could yet send anew.
  [[nodiscard]] Epoch first_open(const BoundLane& lane) const;
  bool is_due(Groups::value_type& group, const BoundLane& lane);

  Operator& owner_;
  HeldOutput& output_;  // Only while the operator lives.
  std::string stream_;
  SubscribeOptions options_;
  std::map<std::uint64_t, Mark> marks_;
  Groups groups_;
  std::size_t held_bytes_ = 0;
  std::size_t unsaved_bytes_ = 0;
  std::vector<Taken> taken_;  // At the last checkpoint.
  Epoch resumed_ = 0;
  std::optional<Epoch> whole_from_;
  Epoch complete_ = 0;  // The workers have taken all records before it, though they may hold some.
  std::uint64_t seat_ = 0;
  bool returned_ = false;  // To the checkpoint's seat.
  bool was_attached_ = false;
  bool was_ended_ = false;
  bool checked_ = false;
  Clock::time_point timer_;
};

}  // namespace millrace::detail::streams
