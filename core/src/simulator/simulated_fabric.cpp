#include "simulator/simulated_fabric.hpp"

#include <fmt/core.h>
#include <algorithm>

namespace millrace::detail {
namespace {

constexpr std::uint64_t kQuickestNs = 100;
constexpr std::uint64_t kPauseFactor = 200;
constexpr std::uint64_t kSlowLinkFactor = 30;
constexpr std::uint64_t kMostBackOffNs = 1'000'000;

}  // namespace

Weather Weather::draw(Random& random) {
  Weather weather{};
  weather.delay_ns = kQuickestNs << random.below(10);
  weather.speed_classes = 1 + random.below(7);
  weather.pause_one_in = std::uint64_t{8} << random.below(6);
  weather.pool_bytes =
      random.one_in(4) ? (1 + random.below(4)) * kBufferBytes : FiberMemory::kHeapBytes;
  weather.log_messages = random.one_in(2) ? 1 + random.below(3) : 1024;
  weather.flushes_early = random.one_in(4);
  weather.kind = random.one_in(2)   ? Kind::large_group
                 : random.one_in(3) ? Kind::users_own
                                    : Kind::small_group;
  weather.tally_log_lines = std::size_t{1} << (random.one_in(2) ? random.below(3) : 10);
  if (!random.one_in(4)) {
    weather.tuning = {.sorts_from = random.one_in(2) ? 2 : weather.tuning.sorts_from,
                      .posts_above_bytes = kSmallBytes,
                      .bulky_records = 1 + random.below(4),
                      .patience = std::chrono::nanoseconds(kQuickestNs << random.below(16)),
                      .many_times = random.below(3),
                      .loop_divisor = random.one_in(3) ? std::size_t{1024} : 1,
                      .most_credit = random.one_in(3) ? 4 * kSmallBytes : SIZE_MAX};
  }
  return weather;
}

SimulatedFabric::SimulatedFabric(World& world, std::size_t index, const Weather& weather,
                                 SimulatedHosts* hosts, std::span<std::byte> memory)
    : Fabric(index, world.simulation().workers, {.home = memory.first(weather.pool_bytes)}),
      world_(world),
      weather_(weather),
      cost_ns_(kQuickestNs << world.random().below(weather.speed_classes)),
      links_(3 * peers()),
      logs_(peers()) {
  tuning = weather.tuning;
  if (hosts != nullptr) {
    cluster_of = hosts->cluster_of;
    by_cluster = hosts->by_cluster;
    host_ = hosts->seats[index].host;
    tally = &tally_.emplace(host_->memory(weather.tally_log_lines), hosts->seats[index].cluster,
                            static_cast<Host&>(*this));
    if (hosts->hosts.size() > 1) {
      tally->join(*host_, peers());
    }
  }
  offer_shortcuts(*this);
}

Site SimulatedFabric::site(std::size_t worker) const {
  if (worker >= peers()) {
    fail(fmt::format("there is no worker {}: there are {}", worker, peers()));
  }
  return {.process = one_process() ? 0 : worker};
}

unsigned SimulatedFabric::distance(std::size_t worker) const {
  static_cast<void>(site(worker));
  return Fabric::distance(worker);
}

Clock::duration SimulatedFabric::draw_cost() {
  Random& random = world_.random();
  const std::uint64_t usual = 1 + random.below(2 * cost_ns_);
  return std::chrono::nanoseconds(random.one_in(weather_.pause_one_in) ? usual * kPauseFactor
                                                                       : usual);
}

void SimulatedFabric::transmit(std::size_t to, const Header& header,
                               std::span<const std::byte> note, Buffer body) {
  if (body.holds_objects() && !one_process()) {
    fail("a buffer of C++ objects cannot be sent to another process");
  }
  const bool lent = body.holds_objects() ||
                    (body.size() > kSmallBytes && (one_process() || pool().in_home(body.data())));
  if (!lent && body.size() <= kSmallBytes) {
    body = pool().copy(body.bytes());
  }
  if (lent) {
    body = lend(to, std::move(body));
  }
  unflushed_.push_back({Lane::sends, to, {header, pool().copy(note), std::move(body)}, lent});
  if (weather_.flushes_early) {
    launch_packets();
  }
}

Buffer SimulatedFabric::lend(std::size_t to, Buffer body) {
  Block& block = *body.block();
  const bool handed_over = std::exchange(block.handed_over, false);
  // The loan is a block of its own, which says whether the borrower is the only reader.
  const bool shared = block.shared || (block.references > 1 && !handed_over);
  body = world_.fabric(to).borrow(index(), std::move(body));
  body.block()->shared = shared;
  return body;
}

bool SimulatedFabric::post(std::span<const Share> shares, const Header& header,
                           std::span<const std::byte> note, const Buffer& body) {
  const bool within_reach = one_process() || (!body.holds_objects() && pool().in_home(body.data()));
  if (!tally_ || !within_reach || world_.random().one_in(5)) {
    return false;
  }
  for (const auto [worker, word] : shares) {
    ensure(cluster_of[worker] == cluster_of[shares[0].worker], "a post goes to one cluster");
    Buffer own_note = pool().copy(note);
    std::memcpy(own_note.data(), &word, sizeof(word));
    const Header from{header.channel, header.tag, static_cast<std::uint32_t>(index())};
    unflushed_.push_back(
        {Lane::posts, worker, {from, std::move(own_note), lend(worker, body)}, true});
  }
  if (weather_.flushes_early) {
    launch_packets();
  }
  return true;
}

void SimulatedFabric::transmit_to_all(const Header& header, std::span<const std::byte> body) {
  for (std::size_t to = 0; to < peers(); ++to) {
    if (to != index()) {
      broadcast_to(to, header, body);
    }
  }
}

void SimulatedFabric::broadcast_to(std::size_t worker, const Header& header,
                                   std::span<const std::byte> body) {
  const bool waits = !logs_[worker].backlog.empty();
  logs_[worker].backlog.push({header, {}, pool().copy(body)});
  if (!waits) {
    drain_log(worker);
  }
  if (weather_.flushes_early) {
    launch_packets();
  }
}

std::uint64_t SimulatedFabric::behind() const {
  return weather_.kind == Weather::Kind::small_group ? behind_ : kAnyone;
}

void SimulatedFabric::drain_log(std::size_t to) {
  Log& log = logs_[to];
  for (; !log.backlog.empty() && log.unread < weather_.log_messages; ++log.unread) {
    unflushed_.push_back({Lane::log, to, log.backlog.pop()});
  }
  const std::uint64_t bit = std::uint64_t{1} << to;
  behind_ = log.backlog.empty() ? behind_ & ~bit : behind_ | bit;
}

void SimulatedFabric::drain_logs() {
  for (std::uint64_t rest = behind_; rest != 0; rest &= rest - 1) {
    drain_log(std::countr_zero(rest));
  }
}

void SimulatedFabric::throw_if_failed() const {
  if (const auto& failure = world_.failure()) {
    throw PeerError(fmt::format("worker {} failed: {}", failure->worker, failure->message));
  }
}

void SimulatedFabric::await_lock(std::uint32_t& /*word*/, std::uint32_t /*value*/) {
  throw_if_failed();
  world_.spend(draw_cost() + std::chrono::nanoseconds(kQuickestNs << weather_.speed_classes));
}

void SimulatedFabric::launch_packets() {
  Random& random = world_.random();
  for (Packet& packet : unflushed_) {
    Link& link = links_[3 * packet.to + static_cast<std::size_t>(packet.lane) % 3];
    if (link.delay_ns == 0) {
      link.delay_ns = weather_.delay_ns * (random.one_in(5) ? kSlowLinkFactor : 1);
    }
    const Clock::duration delay = std::chrono::nanoseconds(random.below(2 * link.delay_ns));
    packet.arrival = link.last_arrival = std::max(link.last_arrival, now() + delay);
    SimulatedFabric& receiver = world_.fabric(packet.to);
    packet.number = receiver.inbound_count_++;
    world_.nudge(packet.to, packet.arrival);
    receiver.inbound_.push_back(std::move(packet));
    std::push_heap(receiver.inbound_.begin(), receiver.inbound_.end());
  }
  unflushed_.clear();
}

void SimulatedFabric::flush() {
  if (congested()) {
    world_.spend(draw_cost());  // Readers may make room at any moment.
    drain_logs();
  }
  launch_packets();
}

Buffer SimulatedFabric::borrow(std::size_t lender, Buffer body) {
  auto* block = arena_new<Block>();
  block->data = body.data();
  block->size = static_cast<std::uint32_t>(body.size());
  block->capacity =
      static_cast<std::uint32_t>(std::max(body.size(), kPooledBytes[pooled_size_for(body.size())]));
  block->lender = static_cast<std::uint16_t>(lender);
  block->borrowed = true;
  block->release = give_back;
  block->owner = this;
  if (body.holds_objects()) {
    block->destroy = [](std::byte*, std::size_t) noexcept {};  // The lender destroys them.
  }
  block->token = reinterpret_cast<std::uintptr_t>(body.detach());
  return Buffer(block);
}

void SimulatedFabric::give_back(Block* block) noexcept {
  static_cast<SimulatedFabric*>(block->owner)
      ->unflushed_.push_back(
          {Lane::returns, block->lender, {.body = Buffer(reinterpret_cast<Block*>(block->token))}});
  arena_delete(block);
}

void SimulatedFabric::deliver(Packet packet, ReceiveAction action) {
  HeldMessage& held = packet.message;
  if (packet.lane == Lane::log) {
    SimulatedFabric& writer = world_.fabric(held.header.source);
    Log& log = writer.logs_[index()];
    --log.unread;
    if (!log.backlog.empty()) {
      world_.nudge(writer.index(), now());
    }
  }
  if (packet.lent) {
    std::move(held).deliver(action);
  } else {
    Message message(held.note.bytes(), held.body.bytes(), pool());
    action(held.header, message);
  }
}

std::size_t SimulatedFabric::poll(ReceiveAction action) {
  // A worker that polls in vain gets slower, or a busy wait would take most of the run's turns.
  world_.spend(draw_cost() +
               std::chrono::nanoseconds(std::min(empty_polls_++ * cost_ns_, kMostBackOffNs)));
  throw_if_failed();
  std::size_t count = 0;
  if (tally_) {
    host_->import_arrived(*tally_);
    count = tally_->poll() ? 1 : 0;
    empty_polls_ = count != 0 ? 0 : empty_polls_;
  }
  for (const Clock::time_point start = now();
       !inbound_.empty() && inbound_.front().arrival <= start;) {
    std::pop_heap(inbound_.begin(), inbound_.end());
    Packet packet = std::move(inbound_.back());
    inbound_.pop_back();
    empty_polls_ = 0;
    if (packet.lane != Lane::returns) {
      ++count;
      deliver(std::move(packet), action);
    }
  }
  return count;
}

Fabric::Wakeup SimulatedFabric::sleep(const Wait& terms) {
  Clock::time_point news = inbound_.empty() ? World::kEndOfTime : inbound_.front().arrival;
  if (tally_) {
    news = std::min(news, tally_->has_news() ? now() : host_->next_arrival());
  }
  const Wakeup wakeup = world_.sleep(std::min(terms.deadline, news), terms.only_peers_can_wake);
  empty_polls_ = 0;
  drain_logs();
  launch_packets();
  return wakeup;
}

bool SimulatedFabric::drop_packets() {
  drop_held_messages();
  for (Log& log : logs_) {
    log.backlog.clear();
  }
  const bool any = !inbound_.empty() || !unflushed_.empty();
  std::exchange(inbound_, {});
  std::exchange(unflushed_, {});
  return any;
}

}  // namespace millrace::detail
