// The process's part in an MPI job. Only the thread that calls `execute` uses it.
//
// millrace's communicators abort the job on any error, so no call's result is checked.
#pragma once

#include <mpi.h>
#include <string>
#include <string_view>
#include <vector>

namespace millrace::detail {

class MpiWorld {
 public:
  /// Starts MPI, unless the program has. Null if neither it nor a launcher has asked for MPI.
  static MpiWorld* get();

  [[nodiscard]] std::size_t rank() const { return rank_; }
  [[nodiscard]] std::size_t ranks() const { return ranks_; }
  [[nodiscard]] MPI_Comm communicator() const { return communicator_; }
  /// Throws unless that many threads of a rank may call MPI.
  void require_threads(std::size_t threads) const;

  /// Every rank's `own`, by rank. All ranks call it.
  [[nodiscard]] std::vector<std::string> gather(std::string_view own) const;

  /// Bracket one `execute`. `begin_run` throws if another rank has ended instead.
  void begin_run();
  void end_run();

  /// Ends the whole job, for a failure that the other ranks cannot be told of.
  [[noreturn]] void abort(std::string_view reason) const;

 private:
  MpiWorld();
  [[nodiscard]] bool all_go_on(bool own) const;
  void at_exit(int status) const;

  MPI_Comm communicator_ = MPI_COMM_NULL;
  std::size_t rank_ = 0;
  std::size_t ranks_ = 1;
  int thread_level_ = MPI_THREAD_SINGLE;
  bool started_here_ = false;
  bool running_ = false;
  bool deserted_ = false;  // Some rank has ended.
  int real_output_ = -1;   // While standard output is discarded.
};

}  // namespace millrace::detail
