// The shared-memory fabric: one implementation for workers that are threads, processes or both.
#pragma once

#include <millrace/fabric/fabric.hpp>

#include "fabric/group.hpp"
#include "fabric/lane.hpp"

namespace millrace::detail {

class ShmFabric final : public Fabric {
 public:
  /// What this worker has put into rings and taken from them.
  struct Traffic {
    std::uint64_t messages_written = 0;
    std::uint64_t bytes_written = 0;
    std::uint64_t frames_read = 0;
    std::uint64_t rings_polled = 0;
    std::uint64_t sleeps = 0;
  };

  /// The group must outlive the fabric. After a failure, no fabric may be destroyed until the other
  /// workers of its process have stopped reading, since they may have its buffers.
  ShmFabric(const Group& group, std::size_t index, std::vector<std::uint8_t> distances = {});
  ~ShmFabric() override;

  void flush() override;
  void wake() override;
  [[nodiscard]] bool congested() const override { return log_.backlogged(); }
  [[nodiscard]] bool one_process() const override { return group_.one_process(); }
  [[nodiscard]] Site site(std::size_t worker) const override;
  [[nodiscard]] unsigned distance(std::size_t worker) const override;

  /// Ends this worker's part: drops what still arrives until every worker has done the same.
  void finish();

  [[nodiscard]] const Traffic& traffic() const { return traffic_; }
  [[nodiscard]] std::uint64_t frames_read_from(std::size_t worker) const {
    return peers_[worker].frames_read;
  }

 private:
  // Up to this many workers poll each other's rings, which saves a cache miss for each message.
  static constexpr std::size_t kPolledWorkers = 4;

  struct Peer {
    Inlet inbound;
    Inlet log;
    Outlet outbound;
    Doorbell* bell = nullptr;
    std::uint64_t frames_read = 0;
    bool same_process = false;
    bool touched = false;  // It is in `touched_`.
  };

  /// Keeps a lent buffer alive. Its address is the token that comes back.
  struct Loan {
    Loan* previous;
    Loan* next;
    Buffer buffer;
  };

  void transmit(std::size_t to, const Header& header, std::span<const std::byte> note,
                Buffer body) override;
  void transmit_to_all(const Header& header, std::span<const std::byte> body) override;
  std::size_t poll(ReceiveAction action) override;
  Wakeup sleep(const Wait& terms) override;

  void touch(std::size_t peer);
  bool drain_backlogs();
  void ring_bells();
  LoanSlip lend(Buffer body);
  static void end_loan(Loan* loan);
  Buffer borrow(std::size_t lender, const LoanSlip& slip);
  static void give_back(Block* block) noexcept;
  std::size_t poll_marked(ReceiveAction action);
  std::size_t read_from(std::size_t source, ReceiveAction action);
  std::size_t read(Inlet& inlet, std::size_t source, ReceiveAction action);
  /// Returns whether the frame completed a message.
  bool handle(Slot& frame, Inlet& inlet, std::size_t source, ReceiveAction action);
  bool handle_rare(Slot& frame, Inlet& inlet, std::size_t source, ReceiveAction action);
  [[nodiscard]] bool has_news() const;
  bool spin(Clock::time_point deadline);
  [[noreturn]] void throw_failure() const;

  const Group& group_;
  Bells<> bells_;
  Doorbell& bell_;
  bool polled_;
  std::vector<Peer> peers_;
  Outlet log_;
  Vec<std::uint32_t> touched_;  // Peers that were written to, or have a backlog.
  bool log_touched_ = false;
  bool unannounced_ = false;  // Something was written since the bells were last rung.
  bool finishing_ = false;
  std::uint32_t waits_without_yield_ = 0;
  Loan loans_{&loans_, &loans_, {}};
  std::vector<std::uint8_t> distances_;
  Traffic traffic_;
};

}  // namespace millrace::detail
