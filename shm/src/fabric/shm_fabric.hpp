// The shared-memory fabric: one implementation for workers that are threads, processes or both.
#pragma once

#include <millrace/fabric/fabric.hpp>

#include "fabric/group.hpp"
#include "fabric/lane.hpp"

namespace millrace::detail {

class ShmFabric final : public Fabric, private Shortcuts, private Tally::Host {
 public:
  /// What this worker has put into rings and taken from them.
  struct Traffic {
    std::uint64_t messages_written = 0;
    std::uint64_t bytes_written = 0;
    std::uint64_t frames_read = 0;
    std::uint64_t sleeps = 0;
  };

  /// The group must outlive the fabric. After a failure, no fabric may be destroyed until the other
  /// workers of its process have stopped reading, since they may have its buffers.
  ShmFabric(const Group& group, std::size_t index, std::vector<std::uint8_t> distances = {});
  ~ShmFabric() override;

  void flush() override;
  void wake() override;
  [[nodiscard]] bool congested() const override { return behind_ != 0; }
  [[nodiscard]] bool one_process() const override { return group_.one_process(); }
  [[nodiscard]] Site site(std::size_t worker) const override;
  [[nodiscard]] unsigned distance(std::size_t worker) const override;

  /// Ends this worker's part: drops what still arrives until every worker has done the same.
  void finish();

  [[nodiscard]] const Traffic& traffic() const { return traffic_; }

 private:
  struct Post;

  // Where many workers share a CPU and messages come in bulk, a sleeper would be woken for each.
  // One that yields, however long that takes, finds those of all others at its next turn.
  static constexpr std::uint32_t kYieldsInBulk = 16;

  /// What it has for another worker, and the pieces that it has of a body from there.
  struct Peer {
    Outlet outbound;
    Buffer partial;
    bool same_process = false;
    bool touched = false;  // It is in `touched_`.
  };
  /// The same for broadcasts, in a small group.
  struct Listener {
    Outlet outbound;
    Buffer partial;
  };
  struct Inlet {
    RingReader<> ring;
    std::span<const std::uint16_t> writers;
    std::span<const Bed> beds;  // Theirs.
    bool broadcasts;
  };

  /// Keeps a lent buffer alive. Its address is the token that comes back.
  struct Loan {
    Loan* previous;
    Loan* next;
    Buffer buffer;
    Buffer post;
  };

  void transmit(std::size_t to, const Header& header, std::span<const std::byte> note,
                Buffer body) override;
  void transmit_to_all(const Header& header, std::span<const std::byte> body) override;
  std::size_t poll(ReceiveAction action) override;
  Wakeup sleep(const Wait& terms) override;

  [[nodiscard]] std::uint64_t behind() const override { return behind_; }
  void broadcast_to(std::size_t worker, const Header& header,
                    std::span<const std::byte> body) override;
  bool post(std::span<const Share> shares, const Header& header, std::span<const std::byte> note,
            const Buffer& body) override;
  void await_lock(std::uint32_t& word, std::uint32_t value) override;
  void wake_all() override;

  void wake_cluster(std::size_t cluster) const { Bells<>::ring_cluster(group_.beds(cluster)); }
  std::size_t read_posts(RingReader<>& ring, ReceiveAction action);
  [[nodiscard]] bool backlogged(std::size_t peer) const;
  [[nodiscard]] bool any_backlogged() const;
  void touch(std::size_t peer);
  void tell(std::size_t worker, const Header& header, std::span<const std::byte> body);
  bool drain_backlogs();
  void ring_bells();
  LoanSlip lend(Buffer body, Buffer post = {});
  static void end_loan(Loan* loan);
  Buffer borrow(std::size_t lender, const LoanSlip& slip);
  static void give_back(Block* block) noexcept;
  std::size_t poll_large(ReceiveAction action);
  std::size_t read(Inlet& inlet, ReceiveAction action);
  /// Returns whether the frame completed a message.
  bool handle(Slot& frame, const Inlet& inlet, ReceiveAction action);
  bool handle_rare(Slot& frame, const Inlet& inlet, std::size_t source, ReceiveAction action);
  [[nodiscard]] bool has_news() const;
  bool yield(FunctionRef<bool()> found);
  bool spin(Clock::time_point deadline);
  [[noreturn]] void throw_failure() const;

  const Group& group_;
  const bool small_;
  const Bed& bed_;
  std::vector<Peer> peers_;
  std::vector<Listener> listeners_;
  std::vector<Inlet> inlets_;
  std::vector<RingReader<>> post_readers_;  // By cluster, in a large group.
  std::vector<RingWriter<>> post_writers_;
  std::optional<Tally> tally_;
  Vec<std::uint32_t> touched_;  // Peers that were written to, or have a backlog.
  std::uint64_t behind_ = 0;
  bool unannounced_ = false;  // Something was written since the bells were last rung.
  bool may_be_backlogged_ = false;
  bool finishing_ = false;
  std::uint32_t waits_without_yield_ = 0;
  std::uint32_t bulk_yields_ = 0;
  Loan loans_{&loans_, &loans_, {}};
  std::vector<std::uint8_t> distances_;
  Traffic traffic_;
};

}  // namespace millrace::detail
