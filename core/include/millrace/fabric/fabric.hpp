// Layer 1: one worker's end of the communication between workers.
//
// Only the worker's thread may touch its fabric, except for `wake`. Sending never blocks and never
// fails for lack of room. One sender's `send`s on a channel arrive in order, and so do its
// `broadcast`s; the two may overtake each other.
#pragma once

#include <millrace/containers/shape.hpp>
#include <millrace/error.hpp>
#include <millrace/fabric/message.hpp>
#include <millrace/fabric/shortcuts.hpp>
#include <millrace/support/hidden.hpp>

#include <chrono>
#include <memory>
#include <optional>

namespace millrace {

/// The clock of all deadlines and timers.
using Clock = std::chrono::steady_clock;

/// Thrown in a worker because of what happened to another: the cause is reported there.
class PeerError : public Error {
 public:
  using Error::Error;
};

/// Where a worker runs.
struct Site {
  std::optional<unsigned> cpu;   ///< The OS index of the CPU that it is pinned to.
  std::optional<unsigned> node;  ///< The OS index of the node that its memory is bound to.
  std::size_t process = 0;       ///< Its process, from 0; under MPI, its rank.
};

template <Record T>
class Channel;

/// The base of all fabrics. To write one, override the pure virtual functions.
class Fabric {
 public:
  /// The terms of a `wait`.
  struct Wait {
    /// It ends by then.
    Clock::time_point deadline = Clock::time_point::max();
    /// Promises that no other thread will call `wake`, which lets the fabric notice a stall.
    bool only_peers_can_wake = false;
  };
  /// How a `wait` ended.
  enum class Wakeup : std::uint8_t {
    look_again,  ///< There may be news, or the deadline has passed.
    stalled,     ///< Every worker waits for another, and nothing is in flight.
  };

  Fabric(const Fabric&) = delete;
  Fabric& operator=(const Fabric&) = delete;
  virtual ~Fabric();

  /// This worker's number, from 0.
  [[nodiscard]] std::size_t index() const { return index_; }
  /// The number of workers, this one included.
  [[nodiscard]] std::size_t peers() const { return peers_; }
  /// Bodies built in this pool's buffers are read in place by their receivers.
  [[nodiscard]] Pool& pool() { return *pool_; }

  /// The next channel, with a pusher for each worker and one puller. All workers must make their
  /// channels in the same order, though not at the same time.
  template <Record T>
  Channel<T> channel() {
    return Channel<T>(*this);
  }

  /// The next channel's number, for untyped messages.
  std::uint32_t open_channel();
  /// Drops what the channel has and will get.
  void close_channel(std::uint32_t channel);

  /// Sends to any worker, also this one. Do not write to `body` afterwards.
  void send(std::size_t to, Header header, std::span<const std::byte> note, Buffer body) {
    header.source = static_cast<std::uint32_t>(index_);
    if (to != index_ && to < peers_ && note.size() <= kMaxNoteBytes && note.size() % 8 == 0) {
      transmit(to, header, note, std::move(body));
    } else {
      send_within(to, header, note, std::move(body));
    }
  }
  /// Sends a copy of `body` to every other worker.
  void broadcast(Header header, std::span<const std::byte> body) {
    if (peers_ > 1) {
      header.source = static_cast<std::uint32_t>(index_);
      transmit_to_all(header, body);
    }
  }
  /// Moves on what waits for room, and wakes the workers that were sent to. Call it after sending
  /// and after dropping received buffers; `wait` does so too.
  virtual void flush() = 0;

  /// Hands `action` each message that has arrived, and returns their number. It is bounded, and
  /// throws `PeerError` once the group has failed. `action` may send, but gets no messages itself.
  std::size_t receive(ReceiveAction action);
  /// The same for one channel, starting with its kept messages. Others wait for the next `receive`.
  std::size_t receive(std::uint32_t channel, ReceiveAction action);
  /// For an action: puts a message aside until its channel is asked for by number.
  void keep(const Header& header, Message& message);

  /// Sleeps until there may be something to receive, `wake` is called or the deadline passes.
  Wakeup wait(const Wait& terms);
  /// The same with no deadline.
  Wakeup wait() { return wait(Wait{}); }
  /// Ends the current `wait`, or else the next. Any thread may call it.
  virtual void wake() = 0;

  /// Whether earlier broadcasts still wait for room, so that a sender should compact and hold on.
  [[nodiscard]] virtual bool congested() const { return false; }
  /// Whether all workers are threads of one process, so that any movable type can travel.
  [[nodiscard]] virtual bool one_process() const = 0;
  /// Where that worker runs.
  [[nodiscard]] virtual Site site(std::size_t /*worker*/) const { return {}; }
  /// The relative cost of reading that worker's memory from this one; 10 is local.
  [[nodiscard]] virtual unsigned distance(std::size_t /*worker*/) const { return 10; }
  /// The time that timers go by.
  [[nodiscard]] virtual Clock::time_point now() const { return Clock::now(); }

  /// @private For the runtime.
  [[nodiscard]] detail::Shortcuts& shortcuts() const { return *shortcuts_; }
  /// @private For the runtime: a bit for each worker that makes it congested, or else all bits.
  [[nodiscard]] std::uint64_t workers_behind() const {
    return congested() ? shortcuts_->behind() : 0;
  }

 protected:
  /// For worker `index` of `peers`, with a pool of its own.
  Fabric(std::size_t index, std::size_t peers, const Pool::Options& pool);
  /// For a fabric that extends another, and so shares its `pool`, which must outlive it.
  Fabric(std::size_t index, std::size_t peers, Pool& pool);

  /// Carries a message to another worker. `note` is valid only for the call.
  virtual void transmit(std::size_t to, const Header& header, std::span<const std::byte> note,
                        Buffer body) = 0;
  /// Carries `body` to all other workers. By default it transmits one copy to each.
  virtual void transmit_to_all(const Header& header, std::span<const std::byte> body);
  /// Hands `action` a bounded number of arrived messages, and returns that number.
  virtual std::size_t poll(ReceiveAction action) = 0;
  /// Does the work of `wait`, after a `flush`.
  virtual Wakeup sleep(const Wait& terms) = 0;

  /// Drops all messages put aside. A fabric that lends buffers calls it before it is torn down.
  void drop_held_messages();
  /// @private For millrace's own fabrics.
  void offer_shortcuts(detail::Shortcuts& own) { shortcuts_ = &own; }

 private:
  struct Inboxes;

  /// Sends to this worker, or throws for a send that is wrong.
  void send_within(std::size_t to, const Header& header, std::span<const std::byte> note,
                   Buffer body);
  std::size_t receive_held_first(ReceiveAction action);

  std::size_t index_;
  std::size_t peers_;
  std::unique_ptr<Pool> own_pool_;
  Pool* pool_;
  detail::Hidden<Inboxes> inboxes_;
  bool receiving_ = false;
  detail::Shortcuts no_shortcuts_;
  detail::Shortcuts* shortcuts_ = &no_shortcuts_;
};

namespace detail {

[[noreturn]] void fail_not_portable(std::string_view type);

template <Record T>
void require_can_travel(const Fabric& fabric) {
  if (!PortableRecord<T> && !fabric.one_process()) {
    fail_not_portable(type_name<T>());
  }
}

}  // namespace detail
}  // namespace millrace
