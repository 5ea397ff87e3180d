#include "fabric/shm_fabric.hpp"

#include <fmt/core.h>

namespace millrace::detail {
namespace {

// So that a busy sender cannot keep a receiver in one `poll`.
constexpr std::size_t kFramesPerPoll = 1024;
constexpr auto kMostPatience = std::chrono::milliseconds(250);

Pool::Options pool_options(const Group& group, std::size_t index) {
  return {group.part(index).pool, !group.one_process(), group.options().spare_cap_bytes,
          group.options().huge_pages};
}

}  // namespace

ShmFabric::ShmFabric(const Group& group, std::size_t index, std::vector<std::uint8_t> distances)
    : Fabric(index, group.size(), pool_options(group, index)),
      group_(group),
      small_(group.small()),
      bed_(group.bed(index)),
      peers_(group.size()),
      listeners_(group.small() ? group.size() : 0),
      distances_(std::move(distances)) {
  const Clusters& clusters = group.clusters();
  const std::uint8_t place = group.small() ? 0 : clusters.place_of[index];
  for (std::size_t other = 0; other < group.size(); ++other) {
    Peer& peer = peers_[other];
    peer.same_process = group.options().process_of[other] == group.options().process_of[index];
    peer.outbound = Outlet(group.writer(index, other, false), place);
    if (group.small() && other != index) {
      listeners_[other].outbound = Outlet(group.writer(index, other, true));
      const auto writer =
          clusters.members(clusters.cluster_of[other]).subspan(clusters.place_of[other], 1);
      inlets_.push_back({group.reader(index, 2 * other), writer, {&group.bed(other), 1}, false});
      inlets_.push_back({group.reader(index, 2 * other + 1), writer, {&group.bed(other), 1}, true});
    }
  }
  for (std::size_t other = 0; !group.small() && other < clusters.size(); ++other) {
    inlets_.push_back(
        {group.reader(index, other), clusters.members(other), group.beds(other), false});
    post_readers_.push_back(group.post_reader(other, index));
    post_writers_.push_back(group.post_writer(clusters.cluster_of[index], other));
  }
  touched_.reserve(group.size());

  backoff_seed = static_cast<std::uint32_t>(index);
  cluster_of = clusters.cluster_of;
  by_cluster = clusters.by_cluster;
  tuning.patience =
      std::min<Clock::duration>(tuning.patience * group.options().workers_per_cpu, kMostPatience);
  if (!group.tally().root.empty()) {
    tally = &tally_.emplace(group.tally(), clusters.cluster_of[index], static_cast<Host&>(*this));
  }
  offer_shortcuts(*this);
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

LoanSlip ShmFabric::lend(Buffer body, Buffer post) {
  Block& block = *body.block();
  const bool handed_over = std::exchange(block.handed_over, false);
  const bool shared = block.shared || (block.references > 1 && !handed_over);
  Loan* loan = arena_new<Loan>(&loans_, loans_.next, std::move(body), std::move(post));
  loan->next->previous = loans_.next = loan;
  return {reinterpret_cast<std::uintptr_t>(loan),
          reinterpret_cast<std::uintptr_t>(block.data),
          block.size,
          shared,
          block.destroy != nullptr,
          0};
}

void ShmFabric::end_loan(Loan* loan) {
#ifdef __SANITIZE_THREAD__
  // A post's readers are ordered through the last, which TSan cannot see in another process.
  if (loan->post) {
    __tsan_acquire(loan->post.data());
  }
#endif
  loan->previous->next = loan->next;
  loan->next->previous = loan->previous;
  arena_delete(loan);
}

Buffer ShmFabric::borrow(std::size_t lender, const LoanSlip& slip) {
  auto* block = arena_new<Block>();
  block->data = reinterpret_cast<std::byte*>(slip.address);
  block->size = slip.bytes;
  block->capacity = static_cast<std::uint32_t>(
      std::max<std::size_t>(slip.bytes, kPooledBytes[pooled_size_for(slip.bytes)]));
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
  fabric.may_be_backlogged_ = true;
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
  may_be_backlogged_ |= peer.outbound.backlogged();
  if (!small_) [[unlikely]] {
    // Another writer's frame may lie behind this one, and must not wait for this worker's flush.
    Bells<>::news_written();
    Bells<>::ring(group_.bed(to));
  }
}

[[gnu::always_inline]] inline void ShmFabric::tell(std::size_t worker, const Header& header,
                                                   std::span<const std::byte> body) {
  touch(worker);
  unannounced_ = true;
  ++traffic_.messages_written;
  traffic_.bytes_written += body.size();
  Outlet& outlet = listeners_[worker].outbound;
  outlet.send(FrameKind::whole, header, {}, body, {}, pool());
  if (outlet.backlogged()) [[unlikely]] {
    behind_ |= std::uint64_t{1} << worker;
    may_be_backlogged_ = true;
  }
}

void ShmFabric::broadcast_to(std::size_t worker, const Header& header,
                             std::span<const std::byte> body) {
  tell(worker, header, body);
}

void ShmFabric::transmit_to_all(const Header& header, std::span<const std::byte> body) {
  if (!small_) [[unlikely]] {
    Fabric::transmit_to_all(header, body);
    behind_ = any_backlogged() ? kAnyone : 0;
    return;
  }
  for (std::size_t other = 0, others = peers() - 1; other < others; ++other) {
    tell(other + (other >= index() ? 1 : 0), header, body);
  }
}

bool ShmFabric::any_backlogged() const {
  return std::ranges::any_of(touched_, [this](std::uint32_t peer) { return backlogged(peer); });
}

inline bool ShmFabric::backlogged(std::size_t peer) const {
  return peers_[peer].outbound.backlogged() ||
         (behind_ != 0 && small_ && listeners_[peer].outbound.backlogged());
}

bool ShmFabric::drain_backlogs() {
  bool moved = false;
  bool waits = false;
  // By index: a buffer that is dropped here may be a borrowed one, and touch its lender.
  for (std::size_t i = 0; i < touched_.size(); ++i) {
    const std::uint32_t peer = touched_[i];
    if (behind_ != 0 && small_) [[unlikely]] {
      Outlet& outlet = listeners_[peer].outbound;
      moved |= outlet.drain();
      behind_ &= outlet.backlogged() ? kAnyone : ~(std::uint64_t{1} << peer);
    }
    if (Outlet& outlet = peers_[peer].outbound; outlet.backlogged()) {
      moved |= outlet.drain();
      waits |= outlet.backlogged();
    }
  }
  behind_ = behind_ == kAnyone && !waits ? 0 : behind_;
  may_be_backlogged_ = any_backlogged();
  unannounced_ |= moved;
  return moved;
}

void ShmFabric::ring_bells() {
  Bells<>::news_written();
  if (touched_.size() >= Group::kMostInSmallGroup) {
    bulk_yields_ = kYieldsInBulk;
  }
  std::size_t kept = 0;
  for (const std::uint32_t peer : touched_) {
    Bells<>::ring(group_.bed(peer));
    peers_[peer].touched = may_be_backlogged_ && backlogged(peer);
    touched_[kept] = peer;
    kept += peers_[peer].touched ? 1 : 0;
  }
  touched_.erase(touched_.begin() + static_cast<std::ptrdiff_t>(kept), touched_.end());
}

void ShmFabric::flush() {
  if (may_be_backlogged_) {
    drain_backlogs();
  }
  if (std::exchange(unannounced_, false)) {
    ring_bells();
  }
}

[[gnu::noinline]] bool ShmFabric::handle_rare(Slot& frame, const Inlet& inlet, std::size_t source,
                                              ReceiveAction action) {
  const FrameKind kind = kind_of(frame);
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
  Buffer& partial = inlet.broadcasts ? listeners_[source].partial : peers_[source].partial;
  Buffer body = kind == FrameKind::loan ? borrow(source, load<LoanSlip>(rest.data()))
                                        : assemble(partial, rest, pool());
  if (!body) {
    return false;
  }
  Message message(note, std::move(body));
  action(header, message);
  return true;
}

inline bool ShmFabric::handle(Slot& frame, const Inlet& inlet, ReceiveAction action) {
  const std::size_t source = inlet.writers[frame.kind >> kFrameKindBits];
  if (kind_of(frame) != FrameKind::whole) {
    return handle_rare(frame, inlet, source, action);
  }
  const auto [header, note, body] = Parcel::of(frame, source);
  Message message(note, body, pool());
  action(header, message);
  return true;
}

std::size_t ShmFabric::read(Inlet& inlet, ReceiveAction action) {
  std::size_t frames = 0;
  std::size_t messages = 0;
  for (Slot* frame = nullptr; frames < kFramesPerPoll && (frame = inlet.ring.peek()) != nullptr;
       ++frames) {
    if (frames >= 2) {
      inlet.ring.prefetch(kSlotsAheadInBurst);
    }
    const auto pop = [&] {
      if (!small_) {
        inlet.ring.wipe(*frame);
      }
      if (inlet.ring.pop(*frame)) {
        Bells<>::ring_for_room(inlet.beds);
      }
    };
    try {
      messages += handle(*frame, inlet, action) ? 1 : 0;
    } catch (...) {
      pop();
      throw;
    }
    pop();
  }
  traffic_.frames_read += frames;
  return messages;
}

std::size_t ShmFabric::poll(ReceiveAction action) {
  if (group_.failed()) [[unlikely]] {
    throw_failure();
  }
  // So that the cache misses overlap.
  for (const Inlet& inlet : inlets_) {
    inlet.ring.prefetch();
  }
  std::size_t count = tally_ ? poll_large(action) : 0;
  for (Inlet& inlet : inlets_) {
    count += inlet.ring.peek() ? read(inlet, action) : 0;
  }
  return count;
}

[[gnu::noinline]] std::size_t ShmFabric::poll_large(ReceiveAction action) {
  for (const RingReader<>& ring : post_readers_) {
    ring.prefetch();
  }
  std::size_t count = tally_->poll() ? 1 : 0;
  for (RingReader<>& ring : post_readers_) {
    count += ring.peek() ? read_posts(ring, action) : 0;
  }
  return count;
}

void ShmFabric::throw_failure() const {
  const auto failure = group_.failure();
  throw PeerError(failure ? fmt::format("worker {} failed: {}", failure->worker, failure->message)
                          : "another worker failed");
}

void ShmFabric::finish() {
  drop_held_messages();
  group_.note_returned();
  finishing_ = true;
  for (bool finished = false; !group_.all_finished();) {
    receive([](const Header&, Message&) {});
    flush();  // The only one: a later flush could empty the backlog unnoticed.
    if (!finished && loans_.next == &loans_ && touched_.empty()) {
      finished = true;
      group_.note_finished();
    } else if (const bool all_returned = group_.all_returned();
               sleep({.only_peers_can_wake = true}) == Wakeup::stalled && all_returned) {
      fail("a batch outlived its worker's function: copy its records with millrace::own");
    }
  }
}

}  // namespace millrace::detail
