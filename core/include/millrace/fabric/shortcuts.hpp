// What millrace's own fabrics can do for a dataflow, beyond what every `Fabric` does. Each has a
// plain way that a fabric of the user's gets. Only the worker's thread may use them.
#pragma once

#include <millrace/fabric/message.hpp>

#include <chrono>

namespace millrace::detail {

class Tally;

/// A cluster is workers that share an L3 cache or a node, and has at most this many.
inline constexpr std::size_t kMostInCluster = 16;

/// A worker that is to read a lent buffer, and what takes the place of its note's first word.
struct Share {
  std::uint32_t worker;
  std::uint64_t word;
};

/// When a dataflow changes its ways. The simulator lowers these, so that small runs take every
/// path.
struct Tuning {
  /// From this many workers on, an exchange sorts its records instead of filling a buffer for each.
  std::size_t sorts_from = kMostInCluster + 1;
  /// Up to this size, a few records would hold on to a whole buffer.
  std::size_t posts_above_bytes = 4096;
  /// With fewer records in play, waiting for more gains nothing and costs latency.
  std::size_t bulky_records = 64;
  /// How long a worker that is not stuck may take to get round to a message.
  std::chrono::nanoseconds patience = std::chrono::milliseconds(5);
  /// From this many open times on, a worker publishes only the earliest.
  std::size_t many_times = 16;
  /// A loop turns to its latest time when it holds this share of what it may.
  std::size_t loop_divisor = 1;
  /// No edge has more credit than this, whatever the budget.
  std::size_t most_credit = SIZE_MAX;
};

class Shortcuts {
 public:
  /// The result of `behind` that names nobody in particular.
  static constexpr std::uint64_t kAnyone = ~std::uint64_t{0};

  /// A bit for each worker whose broadcasts wait for room, or `kAnyone`. Ask only while the fabric
  /// is congested.
  [[nodiscard]] virtual std::uint64_t behind() const { return kAnyone; }
  /// A broadcast that only one worker gets, for a fabric whose `behind` names workers.
  virtual void broadcast_to(std::size_t /*worker*/, const Header& /*header*/,
                            std::span<const std::byte> /*body*/) {}

  /// Lends `body` to other workers of one cluster with a single message, unless it returns false.
  /// That message may overtake those of `send`, and they it.
  virtual bool post(std::span<const Share> /*shares*/, const Header& /*header*/,
                    std::span<const std::byte> /*note*/, const Buffer& /*body*/) {
    return false;
  }

  /// Each worker's cluster. If it is empty, all are one.
  std::span<const std::uint16_t> cluster_of;
  /// All workers, cluster by cluster. If it is empty, that is their own order.
  std::span<const std::uint16_t> by_cluster;
  /// If there is one, progress goes through it and is not broadcast.
  Tally* tally = nullptr;
  Tuning tuning;

  Shortcuts() = default;
  Shortcuts(const Shortcuts&) = delete;
  Shortcuts& operator=(const Shortcuts&) = delete;
  virtual ~Shortcuts() = default;
};

}  // namespace millrace::detail
