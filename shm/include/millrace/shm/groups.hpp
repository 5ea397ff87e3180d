// The groups of workers that this user runs on this machine, as the `millrace` command sees them.
// All texts come from other programs: make them printable before they reach a terminal.
#pragma once

#include <millrace/dataflow/explanation.hpp>

#include <chrono>
#include <memory>
#include <string_view>

namespace millrace::detail {

struct GroupInfo {
  enum class State : std::uint8_t {
    running,
    dead,        ///< It crashed or was killed, and has not yet been collected.
    unreadable,  ///< It runs, but its segment is of another version, or damaged.
  };

  std::string name;
  State state = State::running;
  std::uint32_t version = 0;
  std::string command;
  std::uint32_t pid = 0;  ///< In its own PID namespace.
  std::size_t workers = 0;
  std::size_t first_worker = 0;  ///< Above zero only on an MPI rank.
  std::size_t processes = 0;
  std::uint64_t memory_bytes = 0;  ///< Each worker's budget.
  std::int64_t started_unix_s = 0;
  std::vector<int> cpus;  ///< Those that it is pinned to, in order.
};

/// This user's groups, by name. It does not disturb them.
std::vector<GroupInfo> list_groups(std::string_view except = {});

/// Removes the status segments of this user's groups that have died, and returns the groups' names.
std::vector<std::string> collect_dead_groups();

struct OperatorName {
  std::string dataflow;
  std::string name;
  std::string file;
  unsigned line = 0;
};

/// Bytes in queues.
struct Backlog {
  std::uint64_t queued = 0;
  std::uint64_t put_off = 0;      ///< The part of `queued` that has become operators' state.
  std::uint64_t over_credit = 0;  ///< Sent beyond the credit of the queues.
};

struct WorkerSample {
  enum class Activity : std::uint8_t { own_code, stepping, waiting, returned, in_operator };

  std::size_t index = 0;  ///< In the whole group.
  std::size_t process = 0;
  std::optional<int> cpu;
  std::optional<int> node;
  Activity activity = Activity::own_code;
  std::optional<OperatorName> in_operator;
  bool answered = false;  ///< Otherwise it has not stepped, and all from `reported` on is older.
  double busy_share = 0;
  double own_code_share = 0;

  bool reported = false;
  bool cut_short = false;  ///< Its report had no room for all its operators, or for any.
  double records_per_s = 0;
  double messages_per_s = 0;
  double sent_bytes_per_s = 0;
  std::uint64_t used_bytes = 0;
  std::uint64_t spare_bytes = 0;
  std::uint64_t recycled_buffers = 0;
  std::uint64_t fresh_buffers = 0;
  Backlog backlog;
};

struct ProcessSample {
  std::uint32_t pid = 0;
  std::uint64_t resident_bytes = 0;
  std::uint64_t buffer_bytes = 0;  ///< Its workers', used and spare.

  [[nodiscard]] std::uint64_t other_bytes() const {
    return resident_bytes > buffer_bytes ? resident_bytes - buffer_bytes : 0;
  }
};

/// A scheduled operator, over all workers.
struct OperatorSample : OperatorName {
  std::uint64_t number = 0;
  double time_share = 0;  ///< Of all workers' time.
  double records_per_s = 0;
  double runs_per_s = 0;
  std::uint64_t records = 0;
  Backlog backlog;
  std::uint64_t state_entries = 0;  ///< Of its named states.
  std::uint64_t state_bytes = 0;
  std::uint64_t late_records = 0;
  std::size_t blocked_workers = 0;
  std::string frontier;  ///< As the latest report has it; empty if there is none.
};

struct GroupSample {
  double seconds = 0;
  std::vector<WorkerSample> workers;
  std::vector<ProcessSample> processes;
  std::vector<OperatorSample> operators;
  std::vector<Hold> holds;  ///< In the order in which their operators were built.
};

/// Looks into one running group. Any number of watches may do so at once.
class GroupWatch {
 public:
  using Duration = std::chrono::steady_clock::duration;

  /// `wanted` is a group's name, its program's name or its process id, or is empty if only one
  /// runs. Throws `Error` unless that fits exactly one.
  explicit GroupWatch(std::string_view wanted);
  ~GroupWatch();

  [[nodiscard]] const GroupInfo& info() const;
  /// Watches for `interval`, and then waits at most `patience` for the workers' reports. With no
  /// interval there are no rates. Nothing once the group has ended.
  std::optional<GroupSample> sample(Duration interval, Duration patience);

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace::detail
