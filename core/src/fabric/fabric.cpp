#include <millrace/fabric/fabric.hpp>
#include <millrace/support/flag_guard.hpp>

#include <fmt/core.h>
#include <limits>
#include <map>

namespace millrace {

using detail::HeldMessage;

// Messages that were taken from the transport, or sent within the thread, and not yet handled.
struct Fabric::Inboxes {
  struct Inbox {
    detail::Fifo<HeldMessage> kept;    // An action has seen them.
    detail::Fifo<HeldMessage> unseen;  // Newer than all kept ones.
    bool listed = false;
  };
  using Entry = std::pair<const std::uint32_t, Inbox>;

  /// Null if the channel was closed. A peer may use a channel before this worker opens it.
  Inbox* find(std::uint32_t channel) {
    if (channel >= next_channel) {
      return &by_channel[channel];
    }
    const auto found = by_channel.find(channel);
    return found == by_channel.end() ? nullptr : &found->second;
  }

  void hold_unseen(HeldMessage message) {
    if (Inbox* inbox = find(message.header.channel)) {
      if (!std::exchange(inbox->listed, true)) {
        with_unseen.push(message.header.channel);
      }
      inbox->unseen.push(std::move(message));
      ++unseen_count;
      announced = false;
    }
  }

  /// Looks the inbox up for each message, since an action may close the channel.
  std::optional<HeldMessage> pop(std::uint32_t channel, bool kept_too) {
    Inbox* inbox = find(channel);
    if (inbox != nullptr && kept_too && !inbox->kept.empty()) {
      return inbox->kept.pop();
    }
    if (inbox == nullptr || inbox->unseen.empty()) {
      return std::nullopt;
    }
    --unseen_count;
    return inbox->unseen.pop();
  }

  std::map<std::uint32_t, Inbox, std::less<>, detail::ArenaAllocator<Entry>> by_channel;
  detail::Fifo<std::uint32_t> with_unseen;
  std::size_t unseen_count = 0;
  bool announced = false;  // Whether a wait has ended for the newest unseen message.
  std::uint32_t next_channel = 0;
};

Fabric::Fabric(std::size_t index, std::size_t peers, const Pool::Options& pool)
    : index_(index),
      peers_(peers),
      own_pool_(std::make_unique<Pool>(pool)),
      pool_(own_pool_.get()),
      inboxes_(new Inboxes()) {}

Fabric::Fabric(std::size_t index, std::size_t peers, Pool& pool)
    : index_(index), peers_(peers), pool_(&pool), inboxes_(new Inboxes()) {}

Fabric::~Fabric() = default;

std::uint32_t Fabric::open_channel() {
  if (inboxes_->next_channel == std::numeric_limits<std::uint32_t>::max()) {
    detail::fail("a worker can make at most 2^32 - 1 channels and dataflows in its life");
  }
  inboxes_->by_channel.try_emplace(inboxes_->next_channel);
  return inboxes_->next_channel++;
}

void Fabric::close_channel(std::uint32_t channel) {
  while (inboxes_->pop(channel, true)) {
  }
  inboxes_->by_channel.erase(channel);
}

void Fabric::drop_held_messages() { *inboxes_ = {.next_channel = inboxes_->next_channel}; }

void Fabric::send_within(std::size_t to, const Header& header, std::span<const std::byte> note,
                         Buffer body) {
  if (to >= peers_) {
    detail::fail(fmt::format("cannot send to worker {}: there are {}", to, peers_));
  }
  if (note.size() > kMaxNoteBytes || note.size() % 8 != 0) {
    detail::fail(fmt::format("a note has {} bytes; it must be a multiple of 8 and at most {}",
                             note.size(), kMaxNoteBytes));
  }
  inboxes_->hold_unseen({header, pool_->copy(note), std::move(body)});
}

void Fabric::transmit_to_all(const Header& header, std::span<const std::byte> body) {
  const Buffer copy = pool_->copy(body);
  for (std::size_t to = 0; to < peers_; ++to) {
    if (to != index_) {
      transmit(to, header, {}, copy);
    }
  }
}

std::size_t Fabric::receive(ReceiveAction action) {
  if (receiving_) {
    return 0;
  }
  const detail::FlagGuard guard(receiving_);
  return inboxes_->unseen_count == 0 ? poll(action) : receive_held_first(action);
}

[[gnu::noinline]] std::size_t Fabric::receive_held_first(ReceiveAction action) {
  // Held messages are older than any in the transport, and what actions add is sent in-thread.
  std::size_t count = 0;
  for (const std::size_t held = inboxes_->unseen_count; count < held;) {
    if (inboxes_->with_unseen.empty()) {
      break;
    }
    if (auto message = inboxes_->pop(inboxes_->with_unseen.front(), false)) {
      ++count;
      std::move(*message).deliver(action);
    } else if (auto* inbox = inboxes_->find(inboxes_->with_unseen.pop())) {
      inbox->listed = false;
    }
  }
  if (inboxes_->unseen_count == 0) {
    return count + poll(action);
  }
  poll([this](const Header& header, Message& message) {
    inboxes_->hold_unseen(HeldMessage::of(header, message, *pool_));
  });
  return count;
}

std::size_t Fabric::receive(std::uint32_t channel, ReceiveAction action) {
  if (receiving_) {
    return 0;
  }
  const detail::FlagGuard guard(receiving_);
  detail::Fifo<HeldMessage> held;
  while (auto message = inboxes_->pop(channel, true)) {
    held.push(std::move(*message));
  }
  std::size_t count = 0;
  for (; !held.empty(); ++count) {
    held.pop().deliver(action);
  }
  poll([&](const Header& header, Message& message) {
    if (header.channel == channel) {
      ++count;
      action(header, message);
    } else {
      inboxes_->hold_unseen(HeldMessage::of(header, message, *pool_));
    }
  });
  return count;
}

void Fabric::keep(const Header& header, Message& message) {
  if (auto* inbox = inboxes_->find(header.channel)) {
    inbox->kept.push(HeldMessage::of(header, message, *pool_));
  }
}

Fabric::Wakeup Fabric::wait(const Wait& terms) {
  // The caller may be holding something back because of congestion that this flush ends.
  const std::uint64_t behind = workers_behind();
  flush();
  if (behind != 0 && (behind & ~workers_behind()) != 0) {
    return Wakeup::look_again;
  }
  if (inboxes_->unseen_count == 0) {
    return sleep(terms);
  }
  // A caller that only pulls one channel must be able to sleep after it has had the chance to look.
  if (!std::exchange(inboxes_->announced, true)) {
    return Wakeup::look_again;
  }
  return sleep(terms);
}

void detail::fail_not_portable(std::string_view type) {
  fail(fmt::format(
      "{} cannot cross processes: use numbers, strings, vectors, optionals, variants, pairs, "
      "tuples and plain structs of these, with no pointers, or run with one process",
      type));
}

}  // namespace millrace
