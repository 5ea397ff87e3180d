#include "fabric/shm_fabric.hpp"

#include <fmt/core.h>
#include <sched.h>

namespace millrace::detail {
namespace {

// So that a busy sender cannot keep a receiver in one `poll`.
constexpr std::size_t kFramesPerPoll = 1024;
constexpr int kSpinsPerClockLook = 128;
// Handing the CPU to a peer that shares it costs less than a sleep and a wake-up.
constexpr int kYieldsBeforeSleep = 3;
// But a busy stranger keeps it for a whole time slice, which a sleeper's wake-up would cut short.
constexpr auto kSlowYield = std::chrono::microseconds(500);
constexpr std::uint32_t kWaitsAfterSlowYield = 1024;

Pool::Options pool_options(const Group& group, std::size_t index) {
  return {group.part(index).pool, !group.one_process(), group.options().spare_cap_bytes};
}

}  // namespace

ShmFabric::ShmFabric(const Group& group, std::size_t index, std::vector<std::uint8_t> distances)
    : Fabric(index, group.size(), pool_options(group, index)),
      group_(group),
      bells_(group.bells()),
      bell_(*group.part(index).bell),
      polled_(group.size() <= kPolledWorkers),
      peers_(group.size()),
      distances_(std::move(distances)) {
  const std::uint64_t start = group.options().first_position;
  const Part& own = group.part(index);
  log_ = Outlet({own.log, own.log_positions, start});
  for (std::size_t other = 0; other < group.size(); ++other) {
    const Part& part = group.part(other);
    Peer& peer = peers_[other];
    peer.bell = part.bell;
    peer.same_process = group.options().process_of[other] == group.options().process_of[index];
    if (other != index) {
      peer.inbound.ring = {group.ring(other, index), own.ring_positions[other], start};
      peer.log.ring = {part.log, part.log_positions[index - (index > other ? 1 : 0)], start};
      peer.outbound =
          Outlet({group.ring(index, other), part.ring_positions.subspan(index, 1), start});
    }
  }
}

ShmFabric::~ShmFabric() {
  // Borrowed buffers note their return in `peers_`, so they go first.
  drop_held_messages();
  while (loans_.next != &loans_) {
    end_loan(loans_.next);
  }
  for (Peer& peer : peers_) {
    const Outlet dropped = std::move(peer.outbound);
  }
}

Site ShmFabric::site(std::size_t worker) const {
  if (worker >= peers()) {
    fail(fmt::format("there is no worker {}: there are {}", worker, peers()));
  }
  return group_.site(worker);
}

unsigned ShmFabric::distance(std::size_t worker) const {
  static_cast<void>(site(worker));
  return distances_.empty() ? Fabric::distance(worker) : distances_[worker];
}

inline void ShmFabric::touch(std::size_t peer) {
  if (!std::exchange(peers_[peer].touched, true)) {
    touched_.push_back(static_cast<std::uint32_t>(peer));
  }
}

LoanSlip ShmFabric::lend(Buffer body) {
  Block& block = *body.block();
  const bool handed_over = std::exchange(block.handed_over, false);
  const bool shared = block.shared || (block.references > 1 && !handed_over);
  Loan* loan = arena_new<Loan>(&loans_, loans_.next, std::move(body));
  loan->next->previous = loans_.next = loan;
  return {reinterpret_cast<std::uintptr_t>(loan),
          reinterpret_cast<std::uintptr_t>(block.data),
          block.size,
          shared,
          block.destroy != nullptr,
          0};
}

void ShmFabric::end_loan(Loan* loan) {
  loan->previous->next = loan->next;
  loan->next->previous = loan->previous;
  arena_delete(loan);
}

Buffer ShmFabric::borrow(std::size_t lender, const LoanSlip& slip) {
  auto* block = arena_new<Block>();
  block->data = reinterpret_cast<std::byte*>(slip.address);
  block->size = slip.bytes;
  block->capacity = static_cast<std::uint32_t>(std::max<std::size_t>(slip.bytes, kBufferBytes));
  block->lender = static_cast<std::uint16_t>(lender);
  block->borrowed = true;
  block->shared = slip.shared != 0;
  block->release = give_back;
  block->owner = this;
  block->token = slip.token;
  if (slip.holds_objects != 0) {
    block->destroy = [](std::byte*, std::size_t) noexcept {};  // The lender destroys them.
  }
  return Buffer(block);
}

void ShmFabric::give_back(Block* block) noexcept {
  auto& fabric = *static_cast<ShmFabric*>(block->owner);
  fabric.peers_[block->lender].outbound.give_back(block->token);
  fabric.touch(block->lender);
  arena_delete(block);
}

void ShmFabric::transmit(std::size_t to, const Header& header, std::span<const std::byte> note,
                         Buffer body) {
  Peer& peer = peers_[to];
  touch(to);
  unannounced_ = true;
  ++traffic_.messages_written;
  traffic_.bytes_written += note.size() + body.size();
  if (body.holds_objects() && !peer.same_process) {
    fail("a buffer of C++ objects cannot be sent to another process");
  }
  if (body.holds_objects() ||
      (body.size() > kSmallBytes && (peer.same_process || pool().in_home(body.data())))) {
    const LoanSlip slip = lend(std::move(body));
    peer.outbound.send(FrameKind::loan, header, note, std::as_bytes(std::span(&slip, 1)), {},
                       pool());
  } else {
    const auto bytes = body.bytes();
    peer.outbound.send(FrameKind::whole, header, note, bytes,
                       bytes.size() > kSmallBytes ? std::move(body) : Buffer(), pool());
  }
}

void ShmFabric::transmit_to_all(const Header& header, std::span<const std::byte> body) {
  log_touched_ = unannounced_ = true;
  ++traffic_.messages_written;
  traffic_.bytes_written += body.size();
  log_.send(FrameKind::whole, header, {}, body, {}, pool());
}

bool ShmFabric::drain_backlogs() {
  bool moved = log_.backlogged() && log_.drain();
  log_touched_ |= moved;
  // By index: a buffer that is dropped here may be a borrowed one, and touch its lender.
  for (std::size_t i = 0; i < touched_.size(); ++i) {
    Outlet& outlet = peers_[touched_[i]].outbound;
    moved |= outlet.backlogged() && outlet.drain();
  }
  unannounced_ |= moved;
  return moved;
}

void ShmFabric::ring_bells() {
  Bells<>::news_written();
  const auto announce = [this](std::size_t peer) {
    if (!polled_) {
      Bells<>::mark(*peers_[peer].bell, index());
    }
    bells_.ring(*peers_[peer].bell);
  };
  if (std::exchange(log_touched_, false)) {
    for (std::size_t peer = 0; peer < peers(); ++peer) {
      if (peer != index()) {
        announce(peer);
      }
    }
  } else {
    std::for_each(touched_.begin(), touched_.end(), announce);
  }
  std::size_t kept = 0;
  for (const std::uint32_t peer : touched_) {
    peers_[peer].touched = peers_[peer].outbound.backlogged();
    touched_[kept] = peer;
    kept += peers_[peer].touched ? 1 : 0;
  }
  touched_.erase(touched_.begin() + static_cast<std::ptrdiff_t>(kept), touched_.end());
}

void ShmFabric::flush() {
  if (log_.backlogged() || !touched_.empty()) {
    drain_backlogs();
  }
  if (std::exchange(unannounced_, false)) {
    ring_bells();
  }
}

[[gnu::noinline]] bool ShmFabric::handle_rare(Slot& frame, Inlet& inlet, std::size_t source,
                                              ReceiveAction action) {
  const auto kind = static_cast<FrameKind>(frame.kind);
  if (kind == FrameKind::skip) {
    return false;
  }
  if (kind == FrameKind::returns) {
    for (std::size_t at = 0; at < frame.bytes; at += sizeof(std::uint64_t)) {
      end_loan(reinterpret_cast<Loan*>(load<std::uint64_t>(frame.contents() + at)));
    }
    return false;
  }
  const auto [header, note, rest] = Parcel::of(frame, source);
  Buffer body = kind == FrameKind::loan ? borrow(source, load<LoanSlip>(rest.data()))
                                        : inlet.assemble(rest, pool());
  if (!body) {
    return false;
  }
  Message message(note, std::move(body));
  action(header, message);
  return true;
}

inline bool ShmFabric::handle(Slot& frame, Inlet& inlet, std::size_t source, ReceiveAction action) {
  if (static_cast<FrameKind>(frame.kind) != FrameKind::whole) {
    return handle_rare(frame, inlet, source, action);
  }
  const auto [header, note, body] = Parcel::of(frame, source);
  Message message(note, body, pool());
  action(header, message);
  return true;
}

std::size_t ShmFabric::read(Inlet& inlet, std::size_t source, ReceiveAction action) {
  std::size_t frames = 0;
  std::size_t messages = 0;
  while (Slot* frame = inlet.ring.peek()) {
    if (++frames > kFramesPerPoll) {
      Bells<>::mark(bell_, source);
      break;
    }
    const auto pop = [&] {
      if (inlet.ring.pop(*frame)) {
        bells_.ring_for_room(*peers_[source].bell);
      }
    };
    try {
      messages += handle(*frame, inlet, source, action) ? 1 : 0;
    } catch (...) {
      pop();
      throw;
    }
    pop();
  }
  peers_[source].frames_read += frames;
  traffic_.frames_read += frames;
  return messages;
}

[[gnu::always_inline]] inline std::size_t ShmFabric::read_from(std::size_t source,
                                                               ReceiveAction action) {
  Peer& peer = peers_[source];
  ++traffic_.rings_polled;
  peer.log.ring.prefetch();  // So that the two cache misses overlap.
  const std::size_t sent = peer.inbound.ring.peek() ? read(peer.inbound, source, action) : 0;
  return sent + (peer.log.ring.peek() ? read(peer.log, source, action) : 0);
}

std::size_t ShmFabric::poll(ReceiveAction action) {
  if (group_.failed()) [[unlikely]] {
    throw_failure();
  }
  std::size_t count = 0;
  if (!polled_) {
    return poll_marked(action);
  }
  for (std::size_t other = 0; other + 1 < peers(); ++other) {
    count += read_from(other + (other >= index() ? 1 : 0), action);
  }
  return count;
}

[[gnu::noinline]] std::size_t ShmFabric::poll_marked(ReceiveAction action) {
  std::size_t count = 0;
  for (std::size_t word = 0; word * 64 < peers(); ++word) {
    std::uint64_t marks = Bells<>::take_marks(bell_.senders_with_news[word]);
    try {
      for (; marks != 0; marks &= marks - 1) {
        count += read_from(word * 64 + static_cast<std::size_t>(std::countr_zero(marks)), action);
      }
    } catch (...) {
      Machine::fetch_or(bell_.senders_with_news[word], marks, std::memory_order_relaxed);
      throw;
    }
  }
  return count;
}

void ShmFabric::throw_failure() const {
  const auto failure = group_.failure();
  throw PeerError(failure ? fmt::format("worker {} failed: {}", failure->worker, failure->message)
                          : "another worker failed");
}

void ShmFabric::wake() { Bells<>::ring_from_outside(bell_); }

bool ShmFabric::has_news() const {
  if (group_.failed() || Bells<>::is_rung_from_outside(bell_) ||
      (finishing_ && group_.all_finished())) {
    return true;
  }
  if (polled_) {
    return std::any_of(peers_.begin(), peers_.end(), [this](const Peer& peer) {
      return peer.bell != &bell_ && (peer.inbound.ring.peek() || peer.log.ring.peek());
    });
  }
  const auto words = std::span(bell_.senders_with_news).first((peers() + 63) / 64);
  return std::any_of(words.begin(), words.end(), [](std::uint64_t& word) {
    return Machine::load(word, std::memory_order_relaxed) != 0;
  });
}

bool ShmFabric::spin(Clock::time_point deadline) {
  const bool backlogged = log_.backlogged() || !touched_.empty();
  const auto found = [&] { return has_news() || (backlogged && drain_backlogs()); };
  if (group_.options().spin == Clock::duration::zero()) {
    return false;
  }
  if (group_.options().oversubscribed) {
    if (waits_without_yield_ != 0) {
      --waits_without_yield_;
      return false;
    }
    for (int i = 0; i < kYieldsBeforeSleep && waits_without_yield_ == 0; ++i) {
      if (found()) {
        return true;
      }
      const Clock::time_point before = Clock::now();
      ::sched_yield();
      waits_without_yield_ = Clock::now() - before > kSlowYield ? kWaitsAfterSlowYield : 0;
    }
    return false;
  }
  for (std::optional<Clock::time_point> start;;) {
    for (int i = 0; i < kSpinsPerClockLook; ++i) {
      if (found()) {
        return true;
      }
      Machine::pause();
    }
    const Clock::time_point now = Clock::now();
    start = start.value_or(now);
    if (now >= deadline || now - *start >= group_.options().spin) {
      return now >= deadline;
    }
  }
}

Fabric::Wakeup ShmFabric::sleep(const Wait& terms) {
  bool stalled = false;
  if (!spin(terms.deadline)) {
    const bool for_good = terms.only_peers_can_wake && terms.deadline == Clock::time_point::max();
    const bool backlogged = log_.backlogged() || !touched_.empty();
    const std::uint32_t stalls = group_.stalls();
    ++traffic_.sleeps;
    Machine::store(bell_.wants_room, backlogged ? 1 : 0, std::memory_order_relaxed);
    bells_.sleep(
        bell_, for_good, terms.deadline, [&] { return has_news() || drain_backlogs(); },
        [&](std::int32_t asleep) {
          if (asleep >= static_cast<std::int32_t>(peers())) {
            group_.check_for_stall(index());
          }
        });
    Machine::store(bell_.wants_room, 0, std::memory_order_relaxed);
    stalled = for_good && group_.stalls() != stalls;
  }
  Bells<>::answer_outside(bell_);
  if (unannounced_) {
    flush();
  }
  return stalled ? Wakeup::stalled : Wakeup::look_again;
}

void ShmFabric::finish() {
  drop_held_messages();
  group_.note_returned();
  finishing_ = true;
  for (bool finished = false; !group_.all_finished();) {
    receive([](const Header&, Message&) {});
    flush();  // The only one: a later flush could empty the backlog unnoticed.
    if (!finished && loans_.next == &loans_ && touched_.empty() && !log_.backlogged()) {
      finished = true;
      group_.note_finished();
    } else if (const bool all_returned = group_.all_returned();
               sleep({.only_peers_can_wake = true}) == Wakeup::stalled && all_returned) {
      fail("a batch outlived its worker's function: copy its records with millrace::own");
    }
  }
}

}  // namespace millrace::detail
