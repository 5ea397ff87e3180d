// Worker 0's part in a checkpoint: it finds a cut, and commits what the workers have written.
//
// Sources stop, and each worker freezes as soon as it has nothing to do. It then answers with its
// count of batches sent less received, and with a digest of its frontiers. A frozen worker sends
// nothing, so if the counts add up to zero, nothing is in flight; if the digests agree too, that is
// the cut. Otherwise all thaw and try again. One that gets work while it is frozen says so, since
// others may be waiting for its credit.
//
// Say that A has frozen, and B sends it a batch and freezes. The counts are 0 and 1, so there is a
// second round, in which A takes the batch. Then they are -1 and 1, and both save.
#pragma once

#include "checkpoint/disk_queue.hpp"
#include "checkpoint/opening.hpp"

namespace millrace::detail {

/// Runs a tasklet at the earliest of the times that it is given. Timers cannot be withdrawn, so it
/// sets few.
class Alarm {
 public:
  /// Whether `time` has come. If not, `target` runs by then.
  bool passed(Clock::time_point time, Clock::time_point now, const Activator& target) {
    if (time > now && (time < set_ || set_ <= now)) {
      target.activate_at(set_ = time);
    }
    return time <= now;
  }

 private:
  Clock::time_point set_;
};

class CheckpointLeader {
 public:
  /// `manifest` has the dataflow's identity. Unless it `aligns`, it has no input to align.
  CheckpointLeader(Manifest manifest, const Opening& opening, bool aligns, Letterbox& letters,
                   DiskQueue& queue, const Fabric& fabric);

  /// While it `defers`, only a request to stop begins a checkpoint.
  void run(bool defers);

 private:
  enum class Phase : std::uint8_t { idle, asking, aligning, settling, saving, committing, over };

  void hear(const Letter& letter);
  void ask(Phase phase, Subject subject, std::uint64_t value = 0, std::uint64_t flags = 0);
  void begin();
  void conclude_round();
  void settle_again_later();
  void give_up(std::string_view reason);
  void commit();
  void remove_all_but(std::vector<std::string> kept);
  [[nodiscard]] std::vector<std::string> files_of(const Manifest& manifest) const;

  Manifest manifest_;
  std::string folder_;
  bool aligns_;
  Letterbox& letters_;
  DiskQueue& queue_;
  const Fabric& fabric_;
  Alarm alarm_;
  std::vector<std::string> last_files_;
  std::uint64_t last_number_ = 0;

  Phase phase_ = Phase::idle;
  bool wanted_ = false;
  bool stopping_ = false;
  bool stops_after_ = false;  // This checkpoint.
  bool warned_ = false;

  std::uint64_t round_ = 0;
  std::vector<Letter> answers_;
  std::optional<Clock::time_point> retry_at_;
  Clock::time_point begun_at_;
  unsigned tries_ = 0;
  unsigned stuck_rounds_ = 0;
  unsigned unaligned_left_ = 0;  // Checkpoints that do not wait for inputs,
  unsigned unaligned_next_ = 1;  // and how many after the next wait in vain.
};

}  // namespace millrace::detail
