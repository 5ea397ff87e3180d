// One worker's copy of a dataflow, without its types: the tasklet that runs the operators of a
// `Structure`. Its other jobs each have a part of their own. It belongs to its worker's thread.
#pragma once

#include <millrace/dataflow/checkpoints.hpp>
#include <millrace/dataflow/diagnosis.hpp>
#include <millrace/dataflow/events.hpp>
#include <millrace/dataflow/handshake.hpp>
#include <millrace/dataflow/lifetime.hpp>
#include <millrace/dataflow/progress_exchange.hpp>
#include <millrace/dataflow/structure.hpp>
#include <millrace/dataflow/watchers.hpp>
#include <millrace/dataflow/wire.hpp>
#include <millrace/support/flag_guard.hpp>

namespace millrace::detail {

class WorkerCore;

class BlockingListener {
 public:
  /// The operator has one reason more, or one less, to wait for credit.
  virtual void blocking_changed(const Operator& blocked, int change) = 0;

 protected:
  ~BlockingListener() = default;
};

class Dataflow final : public Structure, public std::enable_shared_from_this<Dataflow> {
 public:
  Dataflow(WorkerCore& worker, const Name& name, const TimeDomain& domain);

  [[nodiscard]] WorkerCore& worker() const { return *worker_; }
  [[nodiscard]] Fabric& fabric() const { return *fabric_; }
  [[nodiscard]] const Tuning& tuning() const { return fabric_->shortcuts().tuning; }
  [[nodiscard]] FlowState state() const { return lifetime.state; }
  [[nodiscard]] bool running() const { return state() == FlowState::running; }
  /// How often it was scheduled.
  [[nodiscard]] std::uint64_t runs() const { return runs_; }
  [[nodiscard]] const Activator& activator() const { return activator_; }

  // Building.
  void start();
  Location add_location(const TimeDomain& domain, std::uint32_t depth, NodeId node);
  Operator& add_operator(NodeId node);
  Edge& add_edge(Operator& consumer, Location location);
  void seal();

  // Running.
  void update(Location location, const Word* time, std::int32_t delta) {
    if (state() <= FlowState::running) {
      progress.update(location, time, delta);
      request_run();
    }
  }
  void request_run() {
    if (!run_assured_) {
      run_assured_ = true;
      activator_.activate();
    }
  }
  void run_again() { activator_.activate(); }
  void flush_later(Flushable& holder) {
    if (holder.next_ == &holder) {
      holder.next_ = nullptr;
      (first_unflushed_ == nullptr ? first_unflushed_ : last_unflushed_->next_) = &holder;
      last_unflushed_ = &holder;
      request_run();
    }
  }
  void flush_outputs() {
    // Flushing one may fill another, further along the push path.
    while (Flushable* holder = first_unflushed_) {
      first_unflushed_ = holder->next_;
      holder->next_ = holder;
      holder->flush();
    }
  }
  /// Resumes `holder` in each of its runs, until that is through.
  void defer(std::shared_ptr<Deferred> holder);
  [[nodiscard]] const Vec<std::shared_ptr<Deferred>>& deferred() const { return deferred_; }
  /// Records are held back. It runs again when counts change, and at `deadline` at the latest.
  void hold_back_until(Clock::time_point deadline);
  /// Runs user code from outside an activation. If that throws, the dataflow fails.
  template <class Code>
  void enter(Code&& code) {
    const FlagGuard guard(entered_);
    try {
      code();
    } catch (...) {
      lifetime.fail_with_current_exception();
      throw;
    }
  }
  /// Whether user code of this dataflow is on the stack.
  [[nodiscard]] bool entered() const { return entered_; }

  // Ending.
  void close_inputs();
  /// Frees one that has stopped: at once, unless its code may be on the stack.
  void remove_tasklet();

  [[nodiscard]] bool observed() const { return vitals_->observed != 0; }
  void emit(Event event, const Operator* about = nullptr) const;

  Lifetime lifetime{*this};
  Wire wire;
  Handshake handshake{*this};
  ProgressExchange progress;
  Watchers watchers{*this};
  Diagnosis diagnosis{*this};

  /// Hears from the operators that have `reports_blocking`.
  std::weak_ptr<BlockingListener> blocking_listener;
  /// That of the batches which are queued now.
  std::uint32_t origin = 0;
  /// While it is set, what arrives is only queued, and no operator runs.
  bool frozen = false;
  std::unique_ptr<Checkpoints> checkpoints;  // Null unless it takes any.

 private:
  class Runner;

  bool schedule(Activations& activations);
  void propagate() {
    if (tracker_.stale()) {
      watchers.propagate();
    }
  }
  void run_operators(Activations& activations);
  void resume_deferred();
  void set_holding_back(bool holding);
  void tear_down();
  void announce_start();
  void announce_end();

  WorkerCore* worker_;
  Fabric* fabric_;
  Vitals* vitals_;
  std::uint32_t tasklet_ = 0;
  Activator activator_;
  bool run_assured_ = false;  // `schedule` was asked for or is on the stack, and will harvest.
  bool entered_ = false;
  bool announced_ = false;
  bool holds_back_ = false;  // In this run.
  bool held_back_ = false;   // As the worker knows it.

  std::size_t unfinished_operators_ = 0;
  Flushable* first_unflushed_ = nullptr;
  Flushable* last_unflushed_ = nullptr;
  Vec<std::shared_ptr<Deferred>> deferred_;
  Vec<std::shared_ptr<Deferred>> resuming_;
  Clock::time_point alarm_;
  std::uint64_t runs_ = 0;
};

}  // namespace millrace::detail
