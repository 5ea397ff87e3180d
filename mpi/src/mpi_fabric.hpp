// The fabric of an MPI job: the rank's own fabric between its workers, and MPI to all the others.
//
// MPI has no wait that a futex can end, so an idle worker naps on the rank's fabric and looks at
// MPI between naps. Worker 0 finds stalls by Mattern's four counters: it asks all workers twice how
// many messages they have sent and received, and each answers only while it waits for good. If all
// four sums are equal, nothing was in flight and nobody woke in between.
#pragma once

#include <millrace/fabric/fabric.hpp>

#include "links.hpp"
#include "rank_links.hpp"

namespace millrace::detail {

class MpiFabric final : public Fabric, private Shortcuts, private Tally::Uplink {
 public:
  /// `local` joins the workers of this rank, and has a tally.
  MpiFabric(const Roster& roster, std::size_t rank, Fabric& local, RankLinks& ranks);

  void flush() override;
  void wake() override { local_.wake(); }
  [[nodiscard]] bool congested() const override { return local_.congested() || links_.congested(); }
  [[nodiscard]] bool one_process() const override { return false; }
  [[nodiscard]] Site site(std::size_t worker) const override;
  [[nodiscard]] unsigned distance(std::size_t worker) const override;

  /// Makes every other worker's `receive` throw `PeerError`.
  void announce_failure(std::string_view message);
  /// Ends this worker's part, also after a failure: drops what still arrives until every worker
  /// has done the same, and MPI holds none of its buffers.
  void finish();

 private:
  enum class Kind : std::uint8_t {
    message,
    failure,
    question,  // From worker 0.
    answer,    // To worker 0, with `Counts`.
    stalled,   // From worker 0.
    returned,  // To worker 0.
    goodbye,   // The last frame on each link. Worker 0 starts, once all have returned.
  };

  struct Counts {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    bool operator==(const Counts&) const = default;
  };

  /// Worker 0's search for a stall.
  struct Census {
    std::size_t unanswered = 0;
    Counts sum;
    std::optional<Counts> previous;
    Clock::time_point due;
  };

  void transmit(std::size_t to, const Header& header, std::span<const std::byte> note,
                Buffer body) override;
  void transmit_to_all(const Header& header, std::span<const std::byte> body) override;
  std::size_t poll(ReceiveAction action) override;
  Wakeup sleep(const Wait& terms) override;

  void export_sum(std::span<const Tally::Word> sum) override { counts_.sent += ranks_.send(sum); }
  void trade_progress();
  [[nodiscard]] bool is_local(std::size_t worker) const { return roster_.rank_of(worker) == rank_; }
  void tell(std::size_t to, Kind kind, std::span<const std::byte> body = {});
  void tell_all(Kind kind, std::span<const std::byte> body = {});
  void on_control(Kind kind, std::span<const std::byte> body);
  /// Called while it waits for good. Returns whether the job has stalled.
  bool take_part_in_census(Clock::duration idle);

  const Roster& roster_;
  std::size_t rank_;
  Fabric& local_;
  Links links_;
  RankLinks& ranks_;

  std::uint64_t tally_activity_ = 0;  // It counts as messages, both sent and received.
  Counts counts_;
  Counts counts_when_idle_;
  Clock::time_point idle_since_ = Clock::now();
  bool asked_ = false;
  Counts answered_;
  bool told_stalled_ = false;
  Census census_;

  std::string failure_;
  bool finishing_ = false;
  bool said_goodbye_ = false;
  std::size_t returned_ = 0;
  std::size_t goodbyes_ = 0;
};

}  // namespace millrace::detail
