#include "roster.hpp"

#include <millrace/numa/topology.hpp>

#include <fmt/core.h>
#include <algorithm>

namespace millrace::detail {
namespace {

/// Runs `step` and returns what it gave on each rank. If it throws on any, this throws on all.
std::vector<std::string> on_all_ranks(const MpiWorld& world, FunctionRef<std::string()> step) {
  std::string own;
  try {
    own = '+' + step();
  } catch (const std::exception& error) {
    own = std::string("-") + error.what();
  }
  std::vector<std::string> all = world.gather(own);
  for (std::size_t rank = 0; rank < all.size(); ++rank) {
    if (all[rank].starts_with('-')) {
      fail(fmt::format("rank {}: {}", rank, all[rank].substr(1)));
    }
    all[rank].erase(0, 1);
  }
  return all;
}

/// The same text for the ranks that the launcher has left on the same CPUs.
std::string describe_cpus(const Topology& topology) {
  std::string host(MPI_MAX_PROCESSOR_NAME, '\0');
  int length = 0;
  MPI_Get_processor_name(host.data(), &length);
  host.resize(static_cast<std::size_t>(length));
  for (const Topology::Cpu& cpu : topology.cpus()) {
    host += fmt::format(" {}", cpu.id);
  }
  return host;
}

void check_choices(const Config& config, std::size_t ranks) {
  check_memory_budget(config.memory_bytes);
  if (config.processes > 1 || config.placement.process_per != Placement::ProcessPer::none) {
    fail("under MPI the launcher starts the processes; leave out --processes and --process-per");
  }
  if (config.workers != 0 && config.workers < ranks) {
    fail(fmt::format("--workers counts those of all ranks, so it must be at least {}, not {}",
                     ranks, config.workers));
  }
}

/// Plans for all ranks with the same CPUs as if they were processes of one group, so that they do
/// not pin their workers to the same cores, and keeps this rank's seats.
Config seat_own_workers(const Config& config, const Topology& topology,
                        const std::vector<std::string>& cpus, std::size_t own) {
  const std::size_t ranks = cpus.size();
  std::size_t sharers = 0;
  std::size_t own_place = 0;
  std::size_t workers = 0;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    if (cpus[rank] == cpus[own]) {
      own_place = rank == own ? sharers : own_place;
      ++sharers;
      workers += config.workers / ranks + (rank < config.workers % ranks ? 1 : 0);
    }
  }
  const Plan shared = plan(topology, config.placement, workers, sharers);
  std::vector<int> seats;
  for (const Seat& seat : shared.workers) {
    if (seat.process == own_place) {
      seats.push_back(seat.cpu);
    }
  }
  Config local = config;
  local.workers = seats.size();
  for (std::string* file : {&local.trace, &local.graph}) {
    *file += file->empty() || own == 0 ? "" : fmt::format(".{}", own);
  }
  if (sharers > 1 && shared.oversubscribed) {
    local.spin = {};
    local.placement.policy = Placement::Policy::none;
    local.placement.cpus.clear();
    local.placement.nodes.clear();
    if (config.warnings && own_place == 0) {
      warn(fmt::format("oversubscribed: {} workers of {} ranks share {} CPUs",
                       shared.workers.size(), sharers, topology.cpus().size()));
    }
  } else if (sharers > 1 && seats[0] >= 0) {
    local.placement.policy = Placement::Policy::list;
    local.placement.cpus = seats;
  }
  return local;
}

}  // namespace

Roster::Roster(const MpiWorld& world, const Config& config) {
  std::optional<Topology> topology;
  const std::vector<std::string> cpus = on_all_ranks(world, [&] {
    check_choices(config, world.ranks());
    return describe_cpus(topology.emplace(Topology::local()));
  });
  const std::vector<std::string> counts = on_all_ranks(world, [&] {
    local_ = seat_own_workers(config, *topology, cpus, world.rank());
    world.require_threads(local_.workers);
    return std::to_string(local_.workers);
  });
  std::size_t most = 0;
  for (std::size_t rank = 0; rank < counts.size(); ++rank) {
    const std::size_t count = std::stoul(counts[rank]);
    first_.push_back(rank_of_.size());
    rank_of_.insert(rank_of_.end(), count, rank);
    most = std::max(most, count);
  }
  if (workers() > max_planned_workers) {
    fail(fmt::format("at most {} workers are supported, not {}; give fewer with --workers",
                     max_planned_workers, workers()));
  }
  inboxes_.resize(most);
  for (MPI_Comm& inbox : inboxes_) {
    MPI_Comm_dup(world.communicator(), &inbox);
  }
}

Roster::~Roster() {
  for (MPI_Comm& inbox : inboxes_) {
    MPI_Comm_free(&inbox);
  }
}

}  // namespace millrace::detail
