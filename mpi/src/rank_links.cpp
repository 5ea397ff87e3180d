#include "rank_links.hpp"

#include <algorithm>
#include <thread>

namespace millrace::detail {
namespace {

// As with packets, only a synchronous send shows that the receiver keeps up.
constexpr std::uint64_t kSumsPerSynchronous = 32;
constexpr std::size_t kMostUnfinishedSums = 4 * kSumsPerSynchronous;
constexpr std::size_t kSumsPerTrade = 256;

}  // namespace

RankLinks::RankLinks(const MpiWorld& world) : rank_(world.rank()), links_(world.ranks()) {
  MPI_Comm_dup(world.communicator(), &communicator_);
}

// An empty message is the last on each link.
RankLinks::~RankLinks() {
  for (std::size_t to = 0; to < links_.size(); ++to) {
    links_[to].held.clear();
    start_send(to, {});
  }
  const auto is_sending = [](const Link& link) { return !link.sends.empty(); };
  while (ended_ != links_.size() || std::ranges::any_of(links_, is_sending)) {
    finish_sends();
    if (receive([](std::span<const Tally::Word>) {}) == 0) {
      std::this_thread::yield();
    }
  }
  MPI_Comm_free(&communicator_);
}

RankLinks::Transfer& RankLinks::add(std::list<Transfer>& to, std::list<Transfer>& spares) {
  if (spares.empty()) {
    spares.emplace_back();
  }
  to.splice(to.end(), spares, spares.begin());
  return to.back();
}

bool RankLinks::finish(std::list<Transfer>& from, std::list<Transfer>& spares) {
  int done = 0;
  if (!from.empty()) {
    MPI_Test(&from.front().request, &done, MPI_STATUS_IGNORE);
  }
  if (done != 0) {
    spares.splice(spares.begin(), from, from.begin());
  }
  return done != 0;
}

void RankLinks::start_send(std::size_t to, std::span<const Tally::Word> words) {
  Link& link = links_[to];
  Transfer& send = add(link.sends, spare_sends_);
  send.words.assign(words.begin(), words.end());
  (++link.sent % kSumsPerSynchronous == 0 ? MPI_Issend : MPI_Isend)(
      send.words.data(), static_cast<int>(words.size()), MPI_UINT64_T, static_cast<int>(to), 0,
      communicator_, &send.request);
}

std::size_t RankLinks::send(std::span<const Tally::Word> sum) {
  const std::lock_guard lock(sending_);
  finish_sends();
  std::size_t messages = 0;
  for (std::size_t to = 0; to < links_.size(); ++to) {
    Link& link = links_[to];
    if (to == rank_) {
      continue;
    }
    messages += link.held.empty() ? 1 : 0;
    if (link.held.empty() && link.sends.size() < kMostUnfinishedSums) {
      start_send(to, sum);
      continue;
    }
    for (auto rest = sum; !rest.empty(); rest = rest.subspan(Tally::change_words(rest))) {
      const auto change = rest.first(Tally::change_words(rest));
      const auto count = link.held.try_emplace(Words(change.begin(), change.end() - 1)).first;
      count->second += change.back();
      if (count->second == 0 && link.held.size() > 1) {
        link.held.erase(count);
      }
    }
  }
  return messages;
}

void RankLinks::finish_sends() {
  for (std::size_t to = 0; to < links_.size(); ++to) {
    Link& link = links_[to];
    while (finish(link.sends, spare_sends_)) {
    }
    if (!link.held.empty() && link.sends.size() < kMostUnfinishedSums) {
      Words sum;
      for (const auto& [name, delta] : std::exchange(link.held, {})) {
        sum.insert(sum.end(), name.begin(), name.end());
        sum.push_back(delta);
      }
      start_send(to, sum);
    }
  }
}

std::size_t RankLinks::receive(Take take) {
  for (std::size_t i = 0; i < kSumsPerTrade; ++i) {
    int found = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, 0, communicator_, &found, &message, &status);
    if (found == 0) {
      break;
    }
    int words = 0;
    MPI_Get_count(&status, MPI_UINT64_T, &words);
    Transfer& receive = add(links_[status.MPI_SOURCE].receives, spare_receives_);
    receive.words.resize(static_cast<std::size_t>(words));
    MPI_Imrecv(receive.words.data(), words, MPI_UINT64_T, &message, &receive.request);
  }
  std::size_t sums = 0;
  for (Link& link : links_) {
    while (finish(link.receives, spare_receives_)) {
      if (const Words& sum = spare_receives_.front().words; sum.empty()) {
        ++ended_;
      } else {
        ++sums;
        take(sum);
      }
    }
  }
  return sums;
}

std::size_t RankLinks::trade(Take take) {
  const std::unique_lock lock(receiving_, std::try_to_lock);
  if (!lock) {
    return 0;
  }
  {
    const std::lock_guard also(sending_);
    finish_sends();
  }
  return receive(take);
}

}  // namespace millrace::detail
