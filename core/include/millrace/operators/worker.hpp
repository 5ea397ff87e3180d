// Layer 3: a worker that builds dataflows and runs them. It belongs to one thread.
#pragma once

#include <millrace/dataflow/events.hpp>
#include <millrace/dataflow/explanation.hpp>
#include <millrace/dataflow/flow.hpp>
#include <millrace/dataflow/probe.hpp>
#include <millrace/dataflow/wiring.hpp>
#include <millrace/scheduling/scheduler.hpp>
#include <millrace/support/hidden.hpp>

namespace millrace {
namespace detail {

class WorkerCore;
struct CheckpointOptions;
void check_memory_budget(std::size_t bytes);

}  // namespace detail

template <Timestamp Time = Epoch>
class Scope;

/// A worker's budget for data in flight, unless it is given another.
inline constexpr std::size_t kDefaultMemoryBytes = std::size_t{64} << 20;

/// What a worker is made with.
struct WorkerOptions {
  /// The budget for data in flight: from 64 KiB to 1 TiB. It is shared among the queues of the
  /// worker's dataflows, each of which gets at least 64 KiB.
  std::size_t memory_bytes = kDefaultMemoryBytes;
  /// @private Set by `execute`, for `millrace top`, `--trace` and `--graph`.
  detail::Monitor* monitor = nullptr;
  /// @private Set by `execute` and `simulate`, if dataflows take checkpoints.
  const detail::CheckpointOptions* checkpoints = nullptr;
};

/// One of the workers that run the same dataflows, each on its share of the records.
class Worker : public Scheduler {
 public:
  /// `execute` makes workers. Make one yourself to run on a fabric of your own.
  explicit Worker(Fabric& fabric, const WorkerOptions& options = {});
  /// Throws an error that a moved `Flow` could not.
  ~Worker() noexcept(false);

  /// Builds a dataflow by calling `build(scope)`, and starts it. All workers must build the same
  /// dataflows in the same order, though not at the same time. With checkpoints it first steps
  /// until all have come here.
  template <Timestamp Time = Epoch, class Build>
  Flow dataflow(const Name& name, Build&& build) {
    static_assert(std::invocable<Build&, Scope<Time>&>,
                  "a dataflow is built by a function that takes (Scope<Time>&)");
    return start<Time>(name, build, true);
  }

  using Scheduler::run_until;
  /// Steps until `done()`. If nothing is left that could make it true, it throws with an
  /// explanation: what another thread changes must come with a `RemoteActivator`.
  void run_until(FunctionRef<bool()> done);

  /// Steps until every time before `time` has passed the probe. Throws if that can never happen:
  /// the dataflow was cancelled, a worker failed, or all workers wait for each other.
  template <Timestamp Time>
  void run_until(const Probe<Time>& probe, const std::type_identity_t<Time>& time) {
    await(*probe.state(), [&] { return probe.reached(time); });
  }
  /// Steps until the probe's streams have ended.
  template <Timestamp Time>
  void run_until(const Probe<Time>& probe) {
    await(*probe.state(), [&] { return probe.done(); });
  }

  /// Finds what holds the probe's frontier. It steps, for at most `patience`, while the other
  /// workers answer.
  template <Timestamp Time>
  Explanation explain(const Probe<Time>& probe, Clock::duration patience = kPatience) {
    return explain(probe.state().get(), patience);
  }

  /// Calls `listener` with each of this worker's events for as long as the result exists.
  Observation observe(EventListener listener);

  /// The named state of this worker's operators, with its present size.
  [[nodiscard]] std::vector<kit::StateInfo> states() const;

  /// This worker's CPU and node, if it is bound to them.
  [[nodiscard]] Site site() const { return fabric().site(index()); }
  /// The relative cost of reading that worker's memory from this one; 10 is local.
  [[nodiscard]] unsigned distance(std::size_t worker) const { return fabric().distance(worker); }

 private:
  friend class Barrier;

  static constexpr Clock::duration kPatience = std::chrono::seconds(1);

  template <class Time>
  Flow start(const Name& name, auto& build, bool saved) {
    const auto typed = [&](const detail::ScopeCore& core) {
      Scope<Time> scope(core);
      build(scope);
    };
    return start(name, detail::kDomain<Time>, typed, saved);
  }
  Flow start(const Name& name, const detail::TimeDomain& domain,
             FunctionRef<void(const detail::ScopeCore&)> build, bool saved);
  void await(const detail::ProbeState& probe, FunctionRef<bool()> done);
  Explanation explain(const detail::ProbeState* probe, Clock::duration patience);

  detail::Hidden<detail::WorkerCore> core_;
};

}  // namespace millrace
