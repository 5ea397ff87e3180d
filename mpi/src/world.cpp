#include "world.hpp"

#include <millrace/error.hpp>
#include <millrace/io/kernel_handles.hpp>
#include <millrace/mpi.hpp>

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <utility>

namespace millrace {
namespace detail {
namespace {

constexpr std::size_t kLargestBroadcastBytes = std::size_t{1} << 30;  // MPI counts in `int`.

bool started_by_launcher() {
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  return is_set("OMPI_COMM_WORLD_SIZE") || is_set("PMIX_RANK") || is_set("PMI_RANK");
}

bool mpi_says(int (*question)(int*)) {
  int answer = 0;
  question(&answer);
  return answer != 0;
}

void flush_output() {
  std::cout.flush();
  std::fflush(stdout);
}

}  // namespace

MpiWorld* MpiWorld::get() {
  if (mpi_says(MPI_Finalized)) {
    fail("MPI has been finalised; call execute before MPI_Finalize");
  }
  if (!started_by_launcher() && !mpi_says(MPI_Initialized)) {
    return nullptr;
  }
  static MpiWorld world;
  return &world;
}

MpiWorld::MpiWorld() : started_here_(!mpi_says(MPI_Initialized)) {
  if (started_here_) {
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &thread_level_);
    ::on_exit([](int status, void* world) { static_cast<MpiWorld*>(world)->at_exit(status); },
              this);
  }
  MPI_Query_thread(&thread_level_);
  MPI_Comm_dup(MPI_COMM_WORLD, &communicator_);
  MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_ARE_FATAL);
  int number = 0;
  MPI_Comm_rank(communicator_, &number);
  rank_ = static_cast<std::size_t>(number);
  MPI_Comm_size(communicator_, &number);
  ranks_ = static_cast<std::size_t>(number);
}

// Finalising waits for the other ranks. One that fails leaves without, so that the launcher ends
// those too.
void MpiWorld::at_exit(int status) const {
  if (status == 0 && !running_ && !mpi_says(MPI_Finalized)) {
    if (!deserted_) {
      static_cast<void>(all_go_on(false));
    }
    MPI_Finalize();
  }
}

bool MpiWorld::all_go_on(bool own) const {
  int all = own ? 1 : 0;
  MPI_Allreduce(MPI_IN_PLACE, &all, 1, MPI_INT, MPI_MIN, communicator_);
  return all != 0;
}

void MpiWorld::require_threads(std::size_t threads) const {
  if (thread_level_ < (threads > 1 ? MPI_THREAD_MULTIPLE : MPI_THREAD_SERIALIZED)) {
    fail(
        "MPI must be started with MPI_THREAD_MULTIPLE, or with MPI_THREAD_SERIALIZED for one "
        "worker on each rank");
  }
}

std::vector<std::string> MpiWorld::gather(std::string_view own) const {
  std::vector<std::uint64_t> sizes(ranks_);
  sizes[rank_] = own.size();
  MPI_Allgather(MPI_IN_PLACE, 1, MPI_UINT64_T, sizes.data(), 1, MPI_UINT64_T, communicator_);
  std::vector<std::string> all(ranks_);
  all[rank_] = own;
  for (std::size_t rank = 0; rank < ranks_; ++rank) {
    all[rank].resize(sizes[rank]);
    for (std::size_t at = 0; at < sizes[rank]; at += kLargestBroadcastBytes) {
      const auto bytes = static_cast<int>(std::min(sizes[rank] - at, kLargestBroadcastBytes));
      MPI_Bcast(&all[rank][at], bytes, MPI_BYTE, static_cast<int>(rank), communicator_);
    }
  }
  return all;
}

void MpiWorld::begin_run() {
  if (running_) {
    fail("under MPI, only one execute can run at a time");
  }
  deserted_ = deserted_ || !all_go_on(true);
  if (deserted_) {
    fail("another rank has ended; all ranks must call execute equally often");
  }
  running_ = true;
  if (real_output_ >= 0) {
    flush_output();
    ::dup2(real_output_, STDOUT_FILENO);
    ::close(std::exchange(real_output_, -1));
  }
}

// Every rank now has all the results, and a program that knows nothing of MPI will print them.
void MpiWorld::end_run() {
  running_ = false;
  if (started_here_ && rank_ != 0) {
    flush_output();
    if (const int nowhere = open_file("/dev/null", O_WRONLY); nowhere >= 0) {
      real_output_ = ::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
      ::dup2(nowhere, STDOUT_FILENO);
      ::close(nowhere);
    }
  }
}

void MpiWorld::abort(std::string_view reason) const {
  std::fputs(fmt::format("millrace: rank {}: {}\n", rank_, reason).c_str(), stderr);
  MPI_Abort(communicator_, 1);
  std::abort();
}

}  // namespace detail

std::size_t mpi::rank() {
  const detail::MpiWorld* world = detail::MpiWorld::get();
  return world != nullptr ? world->rank() : 0;
}

std::size_t mpi::ranks() {
  const detail::MpiWorld* world = detail::MpiWorld::get();
  return world != nullptr ? world->ranks() : 1;
}

}  // namespace millrace
