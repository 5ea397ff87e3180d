// One worker's ordered, non-blocking links to all workers, over MPI. Only its thread uses them.
//
// Messages become frames, and the frames for one worker are gathered into a packet until the next
// flush. A large body goes ahead of its frame as an MPI message of its own, straight from the
// sender's buffer into one of the receiver's.
#pragma once

#include <millrace/fabric/message.hpp>

#include "roster.hpp"

namespace millrace::detail {

class Links {
 public:
  /// `kind` is the caller's to define.
  using Action = FunctionRef<void(std::uint8_t kind, const Header& header, Message& message)>;

  Links(const Roster& roster, std::size_t index, Pool& pool);

  /// `owner`, if there is one, holds `body`, and saves a copy.
  void send(std::size_t to, std::uint8_t kind, const Header& header,
            std::span<const std::byte> note, std::span<const std::byte> body, Buffer owner = {});
  /// Sends the packets, and takes back the buffers of finished sends. Returns whether any was.
  bool flush();

  /// Starts a bounded number of receives. Returns whether there is anything to `deliver`.
  bool look();
  /// Hands `action` what `look` has found complete.
  void deliver(Action action);

  /// Whether some worker is far behind in taking what it was sent.
  [[nodiscard]] bool congested() const { return congested_; }
  [[nodiscard]] bool sending() const { return !sending_.empty(); }

 private:
  struct Transfer {
    MPI_Request request = MPI_REQUEST_NULL;
    Buffer buffer;
    bool is_packet = false;

    bool finished();
  };

  struct Link {
    Buffer packet;  // Being filled.
    Fifo<Transfer> sends;
    std::size_t unfinished_packets = 0;
    std::uint64_t packets_sent = 0;
    bool in_sending = false;

    Fifo<Transfer> receives;
    Fifo<Buffer> bodies;         // They wait for their frames.
    std::size_t read_bytes = 0;  // Of the first packet in `receives`.
    bool in_receiving = false;
  };

  void start_send(std::size_t to, Buffer buffer, bool is_packet);
  void send_packet(std::size_t to);
  void deliver_frame(std::size_t from, Action action);

  const Roster& roster_;
  std::size_t index_;
  Pool& pool_;
  std::vector<Link> links_;
  Vec<std::size_t> sending_;
  Vec<std::size_t> receiving_;
  bool congested_ = false;
};

}  // namespace millrace::detail
