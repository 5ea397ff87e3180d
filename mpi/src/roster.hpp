// Which workers each rank has. It is made before the workers start, and they only read it.
#pragma once

#include <millrace/shm/config.hpp>

#include "world.hpp"

namespace millrace::detail {

class Roster {
 public:
  /// All ranks make theirs together, and all throw if any cannot seat its workers.
  Roster(const MpiWorld& world, const Config& config);
  Roster(const Roster&) = delete;
  Roster& operator=(const Roster&) = delete;
  ~Roster();

  /// How this rank runs its own workers.
  [[nodiscard]] const Config& local_config() const { return local_; }

  [[nodiscard]] std::size_t workers() const { return rank_of_.size(); }
  [[nodiscard]] std::size_t rank_of(std::size_t worker) const { return rank_of_[worker]; }
  /// A rank's workers have consecutive indices.
  [[nodiscard]] std::size_t worker_at(std::size_t rank, std::size_t place) const {
    return first_[rank] + place;
  }
  [[nodiscard]] std::size_t place_of(std::size_t worker) const {
    return worker - first_[rank_of(worker)];
  }
  /// What is sent to a worker travels on this communicator, so that it can probe for any tag.
  [[nodiscard]] MPI_Comm inbox_of(std::size_t worker) const { return inboxes_[place_of(worker)]; }

 private:
  Config local_;
  std::vector<std::size_t> rank_of_;
  std::vector<std::size_t> first_;
  std::vector<MPI_Comm> inboxes_;
};

}  // namespace millrace::detail
