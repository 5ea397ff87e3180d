#include "simulator/simulated_hosts.hpp"

#include <millrace/support/flag_guard.hpp>

#include <sys/mman.h>
#include <numeric>

namespace millrace::detail {
namespace {

constexpr std::size_t kSimulatedRootBytes = std::size_t{1} << 30;
constexpr std::size_t kMostHosts = 3;

}  // namespace

void SimulatedHost::Unmap::operator()(std::byte* pages) const {
  ::munmap(pages, kSimulatedRootBytes);
}

SimulatedHost::SimulatedHost(World& world, std::deque<SimulatedHost>& all, std::uint64_t delay_ns)
    : world_(world), all_(all), number_(all.size()), delay_ns_(delay_ns) {
  void* pages = ::mmap(nullptr, kSimulatedRootBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (pages == MAP_FAILED) {
    fail_errno("cannot map the memory that the simulated group tracks its progress in");
  }
  ::madvise(pages, kSimulatedRootBytes, MADV_NOHUGEPAGE);
  root_.reset(static_cast<std::byte*>(pages));
}

void SimulatedHost::add_cluster(std::span<const std::uint16_t> members) {
  clusters_.push_back(cluster_memory_.emplace_back().bytes.data());
  workers_.insert(workers_.end(), members.begin(), members.end());
}

Tally::Memory SimulatedHost::memory(std::size_t first_log_lines) const {
  return {{root_.get(), kSimulatedRootBytes}, clusters_, workers_.size(), first_log_lines};
}

void SimulatedHost::wake_all(Clock::time_point when) {
  for (const std::uint16_t worker : workers_) {
    world_.nudge(worker, when + std::chrono::nanoseconds(world_.random().below(delay_ns_)));
  }
}

void SimulatedHost::export_sum(std::span<const Tally::Word> sum) {
  for (SimulatedHost& other : all_) {
    if (&other != this) {
      const auto delay = std::chrono::nanoseconds(world_.random().below(8 * delay_ns_));
      other.inbound_[number_].push_back({world_.now() + delay, {sum.begin(), sum.end()}});
      other.wake_all(world_.now() + delay);
    }
  }
}

Clock::time_point SimulatedHost::next_arrival() const {
  Clock::time_point next = World::kEndOfTime;
  for (const auto& [from, sums] : inbound_) {
    next = sums.empty() ? next : std::min(next, sums.front().arrival);
  }
  return next;
}

void SimulatedHost::import_arrived(Tally& tally) {
  if (importing_) {
    return;
  }
  const FlagGuard guard(importing_);
  for (auto& [from, sums] : inbound_) {
    for (const auto start = world_.now(); !sums.empty() && sums.front().arrival <= start;) {
      const std::vector<Tally::Word> words = std::move(sums.front().words);
      sums.pop_front();
      tally.import(words);
    }
  }
}

SimulatedHosts::SimulatedHosts(World& world, std::uint64_t delay_ns)
    : seats(world.simulation().workers), cluster_of(seats.size()), by_cluster(seats.size()) {
  Random& random = world.random();
  std::iota(by_cluster.begin(), by_cluster.end(), 0);
  for (std::size_t i = random.one_in(2) ? by_cluster.size() : 0; i > 1; --i) {
    std::swap(by_cluster[i - 1], by_cluster[random.below(i)]);
  }
  const std::size_t most = 1 + random.below(std::min(seats.size(), kMostInCluster));
  std::span<const std::uint16_t> rest = by_cluster;
  for (std::uint16_t cluster = 0; !rest.empty(); ++cluster) {
    if (hosts.empty() || (hosts.size() < kMostHosts && random.one_in(3))) {
      hosts.emplace_back(world, hosts, delay_ns);
    }
    const auto members = rest.first(std::min(rest.size(), most - random.below((most + 1) / 2)));
    rest = rest.subspan(members.size());
    for (const std::uint16_t worker : members) {
      seats[worker] = {&hosts.back(), hosts.back().clusters()};
      cluster_of[worker] = cluster;
    }
    hosts.back().add_cluster(members);
  }
}

}  // namespace millrace::detail
