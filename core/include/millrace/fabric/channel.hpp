// Typed channels over a fabric. A channel belongs to its worker's thread.
#pragma once

#include <millrace/containers/filler.hpp>
#include <millrace/fabric/fabric.hpp>

#include <vector>

namespace millrace {

/// The sending end of a channel, towards one worker or all. It builds batches in place.
template <Record T>
class Pusher {
 public:
  /// Appends a record, given whole, as a view, or as one value for each field.
  template <class... Args>
  void give(Args&&... args) {
    filler_.put(
        fabric_->pool(), [this](detail::Sealed full) { ship(std::move(full), true); },
        std::forward<Args>(args)...);
  }

  /// Sends a whole batch, after what was given before it.
  void give_batch(Batch<T> batch) {
    ship(filler_.seal(), false);
    const std::size_t count = batch.size();
    ship({std::move(batch).buffer(), count}, true);
  }

 private:
  friend class Channel<T>;

  void ship(detail::Sealed batch, bool flush) {
    if (batch.count == 0) {
      return;
    }
    const Header header{channel_, static_cast<std::uint32_t>(batch.count)};
    if (to_ < fabric_->peers()) {
      fabric_->send(to_, header, {}, std::move(batch.buffer));
    } else {
      for (std::size_t to = 0; to < fabric_->peers(); ++to) {
        fabric_->send(to, header, {}, batch.buffer);
      }
    }
    if (flush) {
      fabric_->flush();
    }
  }

  Fabric* fabric_ = nullptr;
  std::uint32_t channel_ = 0;
  std::size_t to_ = 0;
  detail::Filler<T> filler_;
};

/// Batches of `T` between all workers. It has no flow control: a sender that may outrun its
/// receiver should watch `pool().stats().used_bytes`. Make one with `Fabric::channel`.
template <Record T>
class Channel {
 public:
  Channel(Channel&& other) noexcept
      : fabric_(std::exchange(other.fabric_, nullptr)),
        id_(other.id_),
        pushers_(std::move(other.pushers_)),
        arrived_(std::move(other.arrived_)) {}
  /// Sends what was given, and drops what was not pulled.
  ~Channel() {
    if (fabric_ != nullptr) {
      flush();
      fabric_->close_channel(id_);
    }
  }

  /// The `Header::channel` of its messages.
  [[nodiscard]] std::uint32_t id() const { return id_; }

  /// The pusher towards `worker`.
  Pusher<T>& to(std::size_t worker) {
    if (worker >= fabric_->peers()) {
      detail::fail("there is no such worker: an index must be below peers()");
    }
    return pushers_[worker];
  }
  /// The pusher towards all workers, this one too. They read the same buffer.
  Pusher<T>& to_all() { return pushers_.back(); }

  /// Sends the partly filled batches. Afterwards the channel holds no buffer.
  void flush() {
    for (Pusher<T>& pusher : pushers_) {
      pusher.ship(pusher.filler_.seal(), false);
    }
    fabric_->flush();
  }

  /// The next batch, if one has arrived. Dropping it returns its buffer to the sender.
  std::optional<Batch<T>> pull() {
    if (arrived_.empty()) {
      fabric_->flush();
      fabric_->receive(id_, [this](const Header& header, Message& message) {
        arrived_.push(open(header, message));
      });
    }
    return arrived_.empty() ? std::nullopt : std::optional(arrived_.pop());
  }

  /// For a `receive` action: the batch in one of this channel's messages.
  Batch<T> open(const Header& header, Message& message) const {
    if (header.channel != id_) {
      detail::fail("this message belongs to another channel: compare header.channel with id()");
    }
    return {message.take(), header.tag};
  }

 private:
  friend class Fabric;

  explicit Channel(Fabric& fabric) : fabric_(&fabric), pushers_(fabric.peers() + 1) {
    detail::require_can_travel<T>(fabric);
    id_ = fabric.open_channel();
    for (std::size_t to = 0; to < pushers_.size(); ++to) {
      pushers_[to].fabric_ = fabric_;
      pushers_[to].channel_ = id_;
      pushers_[to].to_ = to;
    }
  }

  Fabric* fabric_;
  std::uint32_t id_ = 0;
  std::vector<Pusher<T>> pushers_;
  detail::Fifo<Batch<T>> arrived_;
};

}  // namespace millrace
