// What the workers say to each other about one dataflow's checkpoints. Worker 0 leads.
#pragma once

#include <millrace/dataflow/saved_part.hpp>
#include <millrace/scheduling/scheduler.hpp>

#include <deque>

namespace millrace::detail {

enum class Subject : std::uint8_t {
  // From the leader. Each but the last four is answered.
  verify,  // Is checkpoint `value` whole?
  ask,     // At which time could your inputs stop?
  align,   // Stop them at `value`, if they get there soon.
  settle,  // Stop all sources, and freeze once nothing is left to do.
  save,    // Write checkpoint `value`, and go on.
  start,   // Go on from checkpoint `value`, or from nothing.
  committed,
  give_up,
  stop,

  // To the leader.
  answer,
  wanted,   // Checkpoint `value` is due.
  spoiled,  // A frozen worker has got work.
};

struct Letter {
  // For `flags`.
  static constexpr std::uint64_t kStopping = 1;  // There was a request to stop.
  static constexpr std::uint64_t kComplete = 2;  // The dataflow has run to its end.
  static constexpr std::uint64_t kFailed = 4;    // What was asked for could not be done.

  Subject subject = Subject::answer;
  std::uint64_t round = 0;  // Counts the leader's questions.
  std::uint64_t value = 0;
  std::uint64_t flags = 0;
  std::string text;
  std::size_t sender = 0;
};

class Letterbox {
 public:
  explicit Letterbox(Scheduler& scheduler);
  Letterbox(const Letterbox&) = delete;
  Letterbox& operator=(const Letterbox&) = delete;
  ~Letterbox();

  void to_leader(const Letter& letter);
  /// To this worker too.
  void to_all(const Letter& letter);

  std::deque<Letter> orders;
  std::deque<Letter> replies;  // Only the leader has any.
  Activator reader;

 private:
  void deliver(Letter letter);

  Scheduler& scheduler_;
  std::uint32_t channel_;
};

}  // namespace millrace::detail
