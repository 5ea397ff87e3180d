// The memory that a group of workers shares, and what they do with it as a group.
//
// It is anonymous and made before any fork, so it has no name to leak, lies at the same addresses
// in every process, and costs only the pages that are touched. Any thread may use a group.
//
// A small group has two rings for each ordered pair of workers: one for sends, and one for
// broadcasts. That would not do for a large one, where a worker has one ring for each cluster,
// which that cluster's workers share, and each cluster has one more for each cluster's posts.
#pragma once

#include <millrace/containers/pool.hpp>
#include <millrace/fabric/fabric.hpp>
#include <millrace/fabric/tally.hpp>

#include "fabric/clusters.hpp"
#include "fabric/doorbell.hpp"
#include "fabric/ring.hpp"

#include <memory>
#include <string>
#include <vector>

namespace millrace::detail {

/// One worker's part, which is bound to its node. That of a cluster's first worker also holds what
/// the cluster shares.
struct Part {
  std::span<std::byte> whole;
  std::span<ReadPosition> ring_positions;  // This worker's, in each inbound ring.
  std::span<Slot> rings;
  std::span<std::byte> pool;
};

class Group {
 public:
  /// Up to this many workers are a small group.
  static constexpr std::size_t kMostInSmallGroup = 8;
  static constexpr std::size_t kPostSlots = 128;

  struct Options {
    std::vector<std::size_t> process_of;  // For each worker.
    std::size_t pool_bytes = 0;
    std::size_t spare_cap_bytes = 0;
    Clock::duration spin{};
    bool oversubscribed = false;
    std::uint64_t first_position = 0;  // Of every ring.
    std::vector<Seat> seats;           // None, or one for each worker.
    std::size_t workers_per_cpu = 1;
    bool joins_others = false;  // It is part of a larger group, and so needs a tally however small.
    bool huge_pages = false;    // Each part is made of whole huge pages, and its pool keeps them.
  };

  struct Failure {
    std::size_t worker;
    std::string message;
  };

  explicit Group(Options options);
  ~Group();

  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] std::size_t size() const { return parts_.size(); }
  [[nodiscard]] bool one_process() const { return options_.process_of.back() == 0; }
  [[nodiscard]] const Part& part(std::size_t worker) const { return parts_[worker]; }
  [[nodiscard]] bool small() const { return size() <= kMostInSmallGroup; }
  [[nodiscard]] const Clusters& clusters() const { return clusters_; }
  /// Empty unless it has a tally.
  [[nodiscard]] const Tally::Memory& tally() const { return tally_; }

  /// A worker's inbound rings: in a small group, each sender's sends and then its broadcasts, and
  /// in a large one each cluster's.
  [[nodiscard]] RingReader<> reader(std::size_t worker, std::size_t ring) const;
  [[nodiscard]] RingWriter<> writer(std::size_t from, std::size_t to, bool broadcasts) const;
  /// The ring that carries the posts of one cluster to another.
  [[nodiscard]] RingReader<> post_reader(std::size_t from_cluster, std::size_t worker) const;
  [[nodiscard]] RingWriter<> post_writer(std::size_t from_cluster, std::size_t to_cluster) const;

  [[nodiscard]] const Bed& bed(std::size_t worker) const {
    return beds_[clusters_.cluster_of[worker]][clusters_.place_of[worker]];
  }
  [[nodiscard]] std::span<const Bed> beds(std::size_t cluster) const { return beds_[cluster]; }
  void ring_all() const;
  /// Makes `count` workers step once more. A stall is neither missed nor made up by it.
  void nudge(std::size_t first, std::size_t count) const;

  /// Where each worker runs. A worker sets its own once it is bound.
  void set_site(std::size_t worker, const Site& site) const;
  [[nodiscard]] Site site(std::size_t worker) const;

  /// Records why `worker` stopped, and stops the others. A `consequence` of another worker's
  /// failure is reported only if no cause is recorded.
  void fail(std::size_t worker, std::string_view message, bool consequence) const;
  [[nodiscard]] bool failed() const {
    return Machine::load(shared_->failed, std::memory_order_relaxed) != 0;
  }
  /// The first cause so far.
  [[nodiscard]] std::optional<Failure> failure() const;

  /// Called by the last sleeper of a cluster: wakes everyone if the group has stalled.
  void check_for_stall(std::size_t worker) const;
  [[nodiscard]] std::uint32_t stalls() const {
    return Machine::load(shared_->stalls, std::memory_order_seq_cst);
  }

  /// A worker is `returned` when its function has, and `finished` when it also owes and is owed
  /// nothing. Memory may go away once all have finished.
  void note_returned() const;
  void note_finished() const;
  [[nodiscard]] bool all_returned() const;
  [[nodiscard]] bool all_finished() const;

 private:
  struct Shared {
    alignas(kApartBytes) std::uint32_t failed;  // Polled at every step.
    std::uint32_t stalls;
    std::uint32_t returned;
    std::uint32_t finished;
  };
  struct ClusterPart {
    std::span<SharedTail> tails;  // Of the rings that it writes: to each worker, then each cluster.
    std::span<ReadPosition> post_positions;  // By sending cluster, and then by reader.
    std::span<Slot> posts;                   // By sending cluster.
  };
  struct Report;
  class Mapping;

  void reserve_tally();

  Options options_;
  Clusters clusters_;
  std::size_t ring_slots_;
  std::vector<Mapping> mappings_;
  Shared* shared_ = nullptr;
  Report* reports_ = nullptr;
  std::vector<Part> parts_;
  std::vector<ClusterPart> cluster_parts_;
  std::vector<std::vector<Bed>> beds_;  // By cluster.
  std::vector<std::byte*> tally_clusters_;
  Tally::Memory tally_{};
};

}  // namespace millrace::detail
