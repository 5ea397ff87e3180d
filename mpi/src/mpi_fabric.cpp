#include "mpi_fabric.hpp"

#include <millrace/simd/bytes.hpp>

#include <fmt/core.h>
#include <algorithm>

namespace millrace::detail {
namespace {

using namespace std::chrono_literals;

// A nap is an eighth of the time that the worker has been idle, which bounds what it adds to a
// message's delay.
constexpr Clock::duration kShortestNap = 20us;
constexpr Clock::duration kLongestNap = 2ms;
constexpr Clock::duration kIdleBeforeCensus = 100ms;
constexpr unsigned kDistanceToOtherRank = 255;

}  // namespace

MpiFabric::MpiFabric(const Roster& roster, std::size_t rank, Fabric& local, RankLinks& ranks)
    : Fabric(roster.worker_at(rank, local.index()), roster.workers(), local.pool()),
      roster_(roster),
      rank_(rank),
      local_(local),
      links_(roster, index(), local.pool()),
      ranks_(ranks) {
  tuning = local.shortcuts().tuning;
  tally = local.shortcuts().tally;
  tally->join(*this, peers());
  offer_shortcuts(*this);
}

Site MpiFabric::site(std::size_t worker) const {
  if (worker >= peers()) {
    fail(fmt::format("there is no worker {}: there are {}", worker, peers()));
  }
  Site site = is_local(worker) ? local_.site(roster_.place_of(worker)) : Site{};
  site.process = roster_.rank_of(worker);
  return site;
}

unsigned MpiFabric::distance(std::size_t worker) const {
  return site(worker).process == rank_ ? local_.distance(roster_.place_of(worker))
                                       : kDistanceToOtherRank;
}

void MpiFabric::transmit(std::size_t to, const Header& header, std::span<const std::byte> note,
                         Buffer body) {
  if (is_local(to)) {
    local_.send(roster_.place_of(to), header, note, std::move(body));
  } else if (body.holds_objects()) {
    fail("a buffer of C++ objects cannot be sent to another rank");
  } else {
    const auto bytes = body.bytes();
    links_.send(to, static_cast<std::uint8_t>(Kind::message), header, note, bytes, std::move(body));
  }
  ++counts_.sent;
}

void MpiFabric::transmit_to_all(const Header& header, std::span<const std::byte> body) {
  local_.broadcast(header, body);
  const Buffer copy = body.size() > kSmallBytes ? pool().copy(body) : Buffer();
  for (std::size_t to = 0; to < peers(); ++to) {
    if (!is_local(to)) {
      links_.send(to, static_cast<std::uint8_t>(Kind::message), header, {}, body, copy);
    }
  }
  counts_.sent += peers() - 1;
}

void MpiFabric::tell(std::size_t to, Kind kind, std::span<const std::byte> body) {
  if (!said_goodbye_) {
    links_.send(to, static_cast<std::uint8_t>(kind), {}, {}, body);
  }
}

void MpiFabric::tell_all(Kind kind, std::span<const std::byte> body) {
  for (std::size_t to = 0; to < peers(); ++to) {
    tell(to, kind, body);
  }
}

void MpiFabric::flush() {
  links_.flush();
  local_.flush();
}

void MpiFabric::trade_progress() {
  counts_.received += ranks_.trade([this](std::span<const Tally::Word> sum) {
    try {
      tally->import(sum);
    } catch (const Error& error) {
      if (!finishing_) {
        throw;
      }
      if (failure_.empty()) {
        announce_failure(error.what());  // This worker has its result, but the others have not.
      }
    }
  });
  const std::uint64_t more = tally->activity() - std::exchange(tally_activity_, tally->activity());
  counts_ = {counts_.sent + more, counts_.received + more};
}

std::size_t MpiFabric::poll(ReceiveAction action) {
  if (!failure_.empty() && !finishing_) [[unlikely]] {
    throw PeerError(failure_);
  }
  trade_progress();
  const std::size_t from_this_rank = local_.receive([&](Header header, Message& message) {
    header.source = static_cast<std::uint32_t>(roster_.worker_at(rank_, header.source));
    ++counts_.received;
    action(header, message);
  });
  const std::uint64_t before = counts_.received;
  links_.look();
  links_.deliver([&](std::uint8_t kind, const Header& header, Message& message) {
    if (static_cast<Kind>(kind) == Kind::message) {
      ++counts_.received;
      action(header, message);
    } else {
      on_control(static_cast<Kind>(kind), message.body());
    }
  });
  return from_this_rank + (counts_.received - before);
}

void MpiFabric::on_control(Kind kind, std::span<const std::byte> body) {
  switch (kind) {
    case Kind::failure:
      if (failure_.empty()) {
        failure_.assign(reinterpret_cast<const char*>(body.data()), body.size());
      }
      break;
    case Kind::question:
      asked_ = true;
      break;
    case Kind::answer: {
      const auto counts = load<Counts>(body.data());
      census_.sum = {census_.sum.sent + counts.sent, census_.sum.received + counts.received};
      if (--census_.unanswered == 0) {
        const Counts sum = std::exchange(census_.sum, {});
        if (std::exchange(census_.previous, sum) == sum && sum.sent == sum.received) {
          census_.previous.reset();
          tell_all(Kind::stalled);
        }
      }
      break;
    }
    case Kind::stalled:
      told_stalled_ = true;
      break;
    case Kind::returned:
      ++returned_;
      break;
    case Kind::goodbye:
      ++goodbyes_;
      break;
    case Kind::message:
      break;
  }
}

bool MpiFabric::take_part_in_census(Clock::duration idle) {
  // A worker that heard of the stall sooner may have given this one work since.
  if (std::exchange(told_stalled_, false) && counts_ == answered_) {
    return true;
  }
  if (std::exchange(asked_, false)) {
    answered_ = counts_;
    tell(0, Kind::answer, std::as_bytes(std::span(&answered_, 1)));
  }
  if (const Clock::time_point now = Clock::now();
      index() == 0 && census_.unanswered == 0 && idle >= kIdleBeforeCensus && now >= census_.due) {
    census_.unanswered = peers();
    census_.due = now + kIdleBeforeCensus;
    tell_all(Kind::question);
  }
  return false;
}

Fabric::Wakeup MpiFabric::sleep(const Wait& terms) {
  trade_progress();
  const Clock::time_point now = Clock::now();
  if (std::exchange(counts_when_idle_, counts_) != counts_) {
    idle_since_ = now;
  }
  if ((!failure_.empty() && !finishing_) || tally->has_news()) {
    return Wakeup::look_again;
  }
  if (terms.only_peers_can_wake && terms.deadline == Clock::time_point::max() && !congested() &&
      take_part_in_census(now - idle_since_)) {
    return Wakeup::stalled;
  }
  // It spins by returning at once, so that the caller looks at both transports.
  const bool spins = now - idle_since_ < roster_.local_config().spin;
  if (!links_.flush() && !links_.look() && !spins) {
    const Clock::duration nap = std::clamp((now - idle_since_) / 8, kShortestNap, kLongestNap);
    local_.wait({std::min(terms.deadline, now + nap)});
  }
  return Wakeup::look_again;
}

void MpiFabric::announce_failure(std::string_view message) {
  failure_ = fmt::format("worker {} failed: {}", index(), message);
  tell_all(Kind::failure, std::as_bytes(std::span(failure_)));
}

void MpiFabric::finish() {
  finishing_ = true;
  drop_held_messages();
  tell(0, Kind::returned);
  for (;;) {
    receive([](const Header&, Message&) {});
    if (returned_ == peers() || goodbyes_ != 0) {
      tell_all(Kind::goodbye);
      said_goodbye_ = true;
    }
    flush();
    if (goodbyes_ == peers() && !links_.sending()) {
      return;
    }
    wait({.only_peers_can_wake = true});
  }
}

}  // namespace millrace::detail
