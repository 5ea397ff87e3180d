// What an edge keeps about other workers, if they send to it.
#pragma once

#include <millrace/dataflow/edge.hpp>

#include <map>

namespace millrace::detail {

struct Edge::Remote {
  struct Link {
    std::uint32_t unbilled = 0;    // Bytes sent since the last bill.
    std::uint32_t unanswered = 0;  // Bills.
    std::uint32_t sent = 0;        // Batches, which are numbered since posts can overtake.
    std::uint32_t received = 0;
  };
  /// A buffer that is lent to many, and holds its credit until it is back.
  struct Metered : Block {
    Buffer buffer;
    Edge* edge;  // Null once that is gone.
    Metered* previous;
    Metered* next;
  };
  using Early = std::pair<const std::uint64_t, std::unique_ptr<Queued>>;
  struct Sorted {
    const Word* key;
    std::size_t place;
    Queued* item;
  };

  Traffic traffic;
  Vec<Link> links;
  /// Batches that have overtaken another, by sender and number.
  std::map<std::uint64_t, std::unique_ptr<Queued>, std::less<>, ArenaAllocator<Early>> early;
  Metered* metered = nullptr;
  std::uint64_t harvest = 0;   // The dataflow's count of them, when it last sent.
  std::size_t times_sent = 0;  // Since that harvest,
  Word last_time = 0;          // by this digest.
  TimeAntichain earliest_sent;
  std::uint64_t last_relayed = ~std::uint64_t{0};  // The dataflow's run when a small batch was.
  std::size_t ungrouped = 0;  // Changes of time in the queue since the last `regroup`,
  std::size_t grouped = 0;    // and how many batches that found.
  Vec<Sorted> sorted;         // Scratch.
};

}  // namespace millrace::detail
