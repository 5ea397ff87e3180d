// The memory that a group of workers shares, and what they do with it as a group.
//
// It is anonymous and made before any fork, so it has no name to leak, lies at the same addresses
// in every process, and costs only the pages that are touched. Any thread may use a group.
#pragma once

#include <millrace/containers/pool.hpp>
#include <millrace/fabric/fabric.hpp>

#include "fabric/doorbell.hpp"
#include "fabric/ring.hpp"

#include <memory>
#include <string>
#include <vector>

namespace millrace::detail {

/// One worker's part, which is bound to its node.
struct Part {
  std::span<std::byte> whole;
  Doorbell* bell;
  std::span<ReadPosition> ring_positions;  // This worker's, in each sender's ring.
  std::span<ReadPosition> log_positions;   // Each other worker's, in this worker's log.
  std::span<Slot> log;                     // Its broadcasts.
  std::span<Slot> rings;                   // Inbound: one for each sender.
  std::span<std::byte> pool;
};

class Group {
 public:
  struct Options {
    std::vector<std::size_t> process_of;  // For each worker.
    std::size_t pool_bytes = 0;
    std::size_t spare_cap_bytes = 0;
    Clock::duration spin{};
    bool oversubscribed = false;
    std::uint64_t first_position = 0;  // Of every ring.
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
  [[nodiscard]] std::span<Slot> ring(std::size_t from, std::size_t to) const {
    return parts_[to].rings.subspan(from * ring_slots_, ring_slots_);
  }
  [[nodiscard]] Bells<> bells() const { return Bells<>(shared_->asleep_for_good); }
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

  /// Called by the sleeper that may be the last: wakes everyone if the group has stalled.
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
    alignas(kApartBytes) std::int32_t asleep_for_good;
  };
  struct Report;
  class Mapping;

  Options options_;
  std::size_t ring_slots_;
  std::vector<Mapping> mappings_;
  Shared* shared_ = nullptr;
  Report* reports_ = nullptr;
  std::vector<Part> parts_;
};

}  // namespace millrace::detail
