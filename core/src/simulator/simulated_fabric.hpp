// One simulated worker's fabric. It takes every freedom that the `Fabric` interface leaves: nothing
// leaves before a flush, each link has its own delay, and sends, posts and broadcasts overtake
// each other.
#pragma once

#include "simulator/simulated_hosts.hpp"

namespace millrace::detail {

/// What a seed decides for the whole run.
struct Weather {
  /// Which fabric is played, however many workers there are.
  enum class Kind : std::uint8_t { users_own, small_group, large_group };

  static Weather draw(Random& random);

  Kind kind;
  Tuning tuning;
  std::size_t tally_log_lines;
  std::uint64_t delay_ns;
  std::uint64_t speed_classes;  // Each is twice as slow as the one before.
  std::uint64_t pause_one_in;
  std::size_t pool_bytes;
  std::size_t log_messages;  // How many broadcasts may be unread before the next has to wait.
  bool flushes_early;        // As rings do that are polled.
};

class SimulatedFabric final : public Fabric, private Shortcuts, private Tally::Host {
 public:
  SimulatedFabric(World& world, std::size_t index, const Weather& weather, SimulatedHosts* hosts,
                  std::span<std::byte> memory);

  void flush() override;
  void wake() override { world_.ring(index()); }
  [[nodiscard]] bool congested() const override { return behind_ != 0; }
  [[nodiscard]] bool one_process() const override { return !world_.simulation().as_processes; }
  [[nodiscard]] Site site(std::size_t worker) const override;
  [[nodiscard]] unsigned distance(std::size_t worker) const override;
  [[nodiscard]] Clock::time_point now() const override { return world_.now(); }

  /// How long this worker's next piece of work takes.
  Clock::duration draw_cost();
  using Fabric::drop_held_messages;
  /// Drops all that it holds. Returns whether that was, or led to, any packet.
  bool drop_packets();

 private:
  /// Returns keep their order with sends, so that credit does not get far ahead of its buffers.
  enum class Lane : std::uint8_t { sends, log, posts, returns };

  struct Packet {
    Lane lane;
    std::size_t to;
    HeldMessage message;
    bool lent = false;
    Clock::time_point arrival;
    std::uint64_t number = 0;

    /// Puts the earliest on top of a heap.
    bool operator<(const Packet& other) const {
      return std::pair(arrival, number) > std::pair(other.arrival, other.number);
    }
  };

  struct Link {
    std::uint64_t delay_ns = 0;  // Drawn at first use.
    Clock::time_point last_arrival;
  };

  /// This worker's broadcasts to another.
  struct Log {
    Fifo<HeldMessage> backlog;
    std::size_t unread = 0;
  };

  void transmit(std::size_t to, const Header& header, std::span<const std::byte> note,
                Buffer body) override;
  void transmit_to_all(const Header& header, std::span<const std::byte> body) override;
  std::size_t poll(ReceiveAction action) override;
  Wakeup sleep(const Wait& terms) override;

  [[nodiscard]] std::uint64_t behind() const override;
  void broadcast_to(std::size_t worker, const Header& header,
                    std::span<const std::byte> body) override;
  bool post(std::span<const Share> shares, const Header& header, std::span<const std::byte> note,
            const Buffer& body) override;
  void await_lock(std::uint32_t& word, std::uint32_t value) override;
  void wake_all() override { host_->wake_all(now()); }
  void take_turns() override { world_.spend(draw_cost()); }

  void throw_if_failed() const;
  void drain_log(std::size_t to);
  void drain_logs();
  Buffer lend(std::size_t to, Buffer body);
  void launch_packets();
  void deliver(Packet packet, ReceiveAction action);
  Buffer borrow(std::size_t lender, Buffer body);
  static void give_back(Block* block) noexcept;

  World& world_;
  Weather weather_;
  std::uint64_t cost_ns_;
  std::uint64_t empty_polls_ = 0;
  std::vector<Link> links_;  // For each receiver: one for each lane but the last.
  std::vector<Packet> unflushed_;
  std::vector<Packet> inbound_;  // A heap.
  std::uint64_t inbound_count_ = 0;
  std::vector<Log> logs_;
  std::uint64_t behind_ = 0;
  SimulatedHost* host_ = nullptr;
  std::optional<Tally> tally_;
};

}  // namespace millrace::detail
