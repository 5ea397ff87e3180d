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
constexpr auto kSlowYield = std::chrono::microseconds(500);  // For each worker on the CPU,
constexpr std::size_t kMostSharersAwaited = 4;               // up to this many.
// With this many, waking them all for each piece of news costs more than any stranger.
constexpr std::size_t kSharersOutweighingStranger = 16;
constexpr std::uint32_t kWaitsAfterSlowYield = 1024;
constexpr auto kMostPatience = std::chrono::milliseconds(250);
// A process that dies with a lock wakes nobody.
constexpr auto kLockNap = std::chrono::milliseconds(10);

Pool::Options pool_options(const Group& group, std::size_t index) {
  return {group.part(index).pool, !group.one_process(), group.options().spare_cap_bytes};
}

}  // namespace

ShmFabric::ShmFabric(const Group& group, std::size_t index, std::vector<std::uint8_t> distances)
    : Fabric(index, group.size(), pool_options(group, index)),
      group_(group),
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
  if (!group_.small()) [[unlikely]] {
    // Another writer's frame may lie behind this one, and must not wait for this worker's flush.
    Bells<>::news_written();
    Bells<>::ring(group_.bed(to));
  }
}

void ShmFabric::broadcast_to(std::size_t worker, const Header& header,
                             std::span<const std::byte> body) {
  touch(worker);
  unannounced_ = true;
  ++traffic_.messages_written;
  traffic_.bytes_written += body.size();
  Outlet& outlet = listeners_[worker].outbound;
  outlet.send(FrameKind::whole, header, {}, body, {}, pool());
  behind_ |= outlet.backlogged() ? std::uint64_t{1} << worker : 0;
}

void ShmFabric::transmit_to_all(const Header& header, std::span<const std::byte> body) {
  if (!group_.small()) [[unlikely]] {
    Fabric::transmit_to_all(header, body);
    const bool waits =
        std::ranges::any_of(touched_, [this](auto peer) { return backlogged(peer); });
    behind_ = waits ? kAnyone : 0;
    return;
  }
  for (std::size_t worker = 0; worker < peers(); ++worker) {
    if (worker != index()) {
      broadcast_to(worker, header, body);
    }
  }
}

inline bool ShmFabric::backlogged(std::size_t peer) const {
  return peers_[peer].outbound.backlogged() ||
         (behind_ != 0 && group_.small() && listeners_[peer].outbound.backlogged());
}

bool ShmFabric::drain_backlogs() {
  bool moved = false;
  bool waits = false;
  // By index: a buffer that is dropped here may be a borrowed one, and touch its lender.
  for (std::size_t i = 0; i < touched_.size(); ++i) {
    const std::uint32_t peer = touched_[i];
    if (behind_ != 0 && group_.small()) [[unlikely]] {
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
    peers_[peer].touched = backlogged(peer);
    touched_[kept] = peer;
    kept += peers_[peer].touched ? 1 : 0;
  }
  touched_.erase(touched_.begin() + static_cast<std::ptrdiff_t>(kept), touched_.end());
}

void ShmFabric::wake_all() {
  Bells<>::news_written();
  for (std::size_t cluster = 0; cluster < group_.clusters().size(); ++cluster) {
    wake_cluster(cluster);
  }
}

void ShmFabric::await_lock(std::uint32_t& word, std::uint32_t value) {
  if (group_.failed()) {
    throw_failure();
  }
  Machine::sleep(word, value, Clock::now() + kLockNap);
}

void ShmFabric::flush() {
  if (!touched_.empty()) {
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
      if (!group_.small()) {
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

void ShmFabric::wake() { Bells<>::ring_from_outside(*bed_.bell); }

bool ShmFabric::has_news() const {
  if (group_.failed() || Bells<>::is_rung_from_outside(*bed_.bell) ||
      (finishing_ && group_.all_finished())) {
    return true;
  }
  return std::ranges::any_of(inlets_, [](const Inlet& inlet) { return inlet.ring.peek(); }) ||
         std::ranges::any_of(post_readers_, &RingReader<>::peek) || (tally_ && tally_->has_news());
}

bool ShmFabric::yield(FunctionRef<bool()> found) {
  while (bulk_yields_ != 0) {
    --bulk_yields_;
    ::sched_yield();
    if (found()) {
      return true;
    }
  }
  if (waits_without_yield_ != 0) {
    --waits_without_yield_;
    return false;
  }
  const std::size_t sharers = group_.options().workers_per_cpu;
  const Clock::duration slow = sharers >= kSharersOutweighingStranger
                                   ? Clock::duration::max()
                                   : kSlowYield * std::min(sharers, kMostSharersAwaited);
  for (int i = 0; i < kYieldsBeforeSleep && waits_without_yield_ == 0; ++i) {
    if (found()) {
      return true;
    }
    const Clock::time_point before = Clock::now();
    ::sched_yield();
    waits_without_yield_ = Clock::now() - before > slow ? kWaitsAfterSlowYield : 0;
  }
  return false;
}

bool ShmFabric::spin(Clock::time_point deadline) {
  const bool backlogged = !touched_.empty();
  const auto found = [&] { return has_news() || (backlogged && drain_backlogs()); };
  if (group_.options().spin == Clock::duration::zero()) {
    return false;
  }
  if (group_.options().oversubscribed) {
    return yield(found);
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
    const bool backlogged = !touched_.empty();
    const std::uint32_t stalls = group_.stalls();
    const std::span<const Bed> neighbours = group_.beds(cluster_of[index()]);
    ++traffic_.sleeps;
    Machine::store(bed_.bell->wants_room, backlogged ? 1 : 0, std::memory_order_relaxed);
    Bells<>::sleep(
        bed_, for_good, terms.deadline, [&] { return has_news() || drain_backlogs(); },
        [&](std::int32_t asleep) {
          if (asleep >= std::ssize(neighbours)) {
            group_.check_for_stall(index());
          }
        });
    Machine::store(bed_.bell->wants_room, 0, std::memory_order_relaxed);
    Bells<>::pass_on(neighbours);
    stalled = for_good && group_.stalls() != stalls;
  }
  Bells<>::answer_outside(*bed_.bell);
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
