// What a worker does, as it happens: the events that `--trace` writes and `Worker::observe` gives.
#pragma once

#include <millrace/fabric/fabric.hpp>

#include <functional>
#include <memory>
#include <string_view>

namespace millrace {

/// One thing that a worker did. Its texts are valid only while the listener runs.
struct Event {
  /// What can happen. Fields that a kind does not mention are empty or zero.
  enum class Kind : std::uint8_t {
    dataflow_started,  ///< It has been built.
    dataflow_ended,    ///< `text` is "finished", "cancelled" or "failed".
    operator_started,  ///< It runs, and so do the inlined operators after it.
    operator_stopped,  ///< It has taken in `records` since it started.
    batch_sent,        ///< `records` left for this operator on worker `peer`.
    probe_moved,       ///< `text` is the new frontier, as in "[5]"; "[]" is the end.
    wait_started,      ///< The worker has nothing to do: it spins, and then sleeps.
    wait_ended,        ///< It has been woken.
  };

  Kind kind = Kind::wait_started;  ///< What happened.
  std::size_t worker = 0;          ///< Who did it.
  Clock::time_point time;          ///< When.
  std::string_view dataflow;       ///< Empty for waits.

  /// The operator, for the three kinds that have one. Its number is the same on all workers.
  std::uint64_t operator_number = 0;
  std::string_view operator_name;  ///< Its name.
  std::string_view file;           ///< The source file that built it.
  unsigned line = 0;               ///< The line in that file.

  std::uint64_t records = 0;  ///< For `operator_stopped` and `batch_sent`.
  std::size_t peer = 0;       ///< For `batch_sent`.
  std::string_view text;      ///< For `dataflow_ended` and `probe_moved`.
};

/// Runs on the worker's thread. It must not throw, step or wait.
using EventListener = std::function<void(const Event&)>;

/// Keeps a listener subscribed. Declare it after what the listener refers to.
class [[nodiscard]] Observation {
 public:
  /// @private For the runtime.
  explicit Observation(std::shared_ptr<EventListener> listener) : listener_(std::move(listener)) {}

 private:
  std::shared_ptr<EventListener> listener_;
};

namespace detail {

class Dataflow;
struct Vitals;

/// Shows one worker to the outside. The worker calls it on its own thread.
class Monitor {
 public:
  virtual Vitals& vitals() = 0;
  /// Null if it wants no events.
  virtual std::shared_ptr<EventListener> listener() = 0;
  /// From here until `ended`, the dataflow's graph and its list of operators do not change.
  virtual void started(const Dataflow& dataflow) = 0;
  virtual void ended(const Dataflow& dataflow) = 0;
  /// `Vitals::asked` is set, and a step has just ended.
  virtual void answer() = 0;

 protected:
  ~Monitor() = default;
};

}  // namespace detail
}  // namespace millrace
