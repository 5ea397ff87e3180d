// Progress between ranks: what reaches the root of this rank's `Tally` goes to each other rank as
// one message, on a communicator of its own, so that it never waits behind data.
//
// All workers of the rank share it, and whichever looks first imports what has come. Sums for a
// rank that takes none are added up, so they need no more memory than the counts do.
#pragma once

#include <millrace/fabric/tally.hpp>
#include <millrace/support/function_ref.hpp>

#include "world.hpp"

#include <list>
#include <mutex>

namespace millrace::detail {

class RankLinks {
 public:
  using Take = FunctionRef<void(std::span<const Tally::Word>)>;

  /// All ranks make theirs together.
  explicit RankLinks(const MpiWorld& world);
  RankLinks(const RankLinks&) = delete;
  RankLinks& operator=(const RankLinks&) = delete;
  /// All ranks destroy theirs together, once their workers have ended.
  ~RankLinks();

  /// Returns how many messages that adds.
  std::size_t send(std::span<const Tally::Word> sum);
  /// Moves sends on, and hands `take` the sums that have come, in order. Returns their number, or 0
  /// at once if another worker is at it.
  std::size_t trade(Take take);

 private:
  using Words = std::vector<Tally::Word>;

  struct Transfer {
    MPI_Request request = MPI_REQUEST_NULL;
    Words words;
  };
  struct Link {
    std::list<Transfer> sends;
    std::list<Transfer> receives;
    std::uint64_t sent = 0;
    std::map<Words, Tally::Word> held;  // Each count's delta. It is one message to come.
  };

  static Transfer& add(std::list<Transfer>& to, std::list<Transfer>& spares);
  /// Moves the first to the front of `spares`, if it has finished.
  static bool finish(std::list<Transfer>& from, std::list<Transfer>& spares);
  void start_send(std::size_t to, std::span<const Tally::Word> words);
  void finish_sends();
  std::size_t receive(Take take);

  MPI_Comm communicator_ = MPI_COMM_NULL;
  std::size_t rank_;
  std::mutex receiving_;  // Taken before the tally's locks,
  std::mutex sending_;    // and this one after.
  std::vector<Link> links_;
  std::list<Transfer> spare_sends_;
  std::list<Transfer> spare_receives_;
  std::size_t ended_ = 0;  // Links.
};

}  // namespace millrace::detail
