// A scheduled operator without its types. Its dataflow owns it, and runs it as a child tasklet.
#pragma once

#include <millrace/dataflow/edge.hpp>
#include <millrace/dataflow/graph.hpp>
#include <millrace/dataflow/named_state.hpp>
#include <millrace/scheduling/activator.hpp>
#include <millrace/scheduling/vitals.hpp>

namespace millrace::detail {

class OutputBase;

/// A capability's entry in its output's list.
struct CapabilityLink {
  OutputBase* output = nullptr;  // Null once dropped, or once the dataflow is gone.
  CapabilityLink* previous = nullptr;
  CapabilityLink* next = nullptr;
  const Word* time = nullptr;
};

class OutputBase : public Packed {
 public:
  OutputBase(Operator& owner, Location location) : owner_(&owner), location_(location) {}
  OutputBase(const OutputBase&) = delete;
  OutputBase& operator=(const OutputBase&) = delete;
  virtual ~OutputBase();

  [[nodiscard]] Operator& owner() const { return *owner_; }
  [[nodiscard]] Location location() const { return location_; }
  [[nodiscard]] const CapabilityLink* capabilities() const { return first_; }

  /// Lists and unlists a capability, without counting it.
  void link(CapabilityLink& capability) noexcept {
    capability.output = this;
    capability.previous = nullptr;
    capability.next = std::exchange(first_, &capability);
    if (capability.next != nullptr) {
      capability.next->previous = &capability;
    }
  }
  void unlink(CapabilityLink& capability) noexcept {
    (capability.previous != nullptr ? capability.previous->next : first_) = capability.next;
    if (capability.next != nullptr) {
      capability.next->previous = capability.previous;
    }
    capability.output = nullptr;
  }
  /// Counts a capability that was made or dropped.
  void update(const Word* time, std::int32_t delta);
  /// Counts one that was downgraded.
  void move(const Word* from, const Word* to);

  Tee readers;

 private:
  Operator* owner_;
  Location location_;
  CapabilityLink* first_ = nullptr;
};

class Logic : public Packed {
 public:
  virtual ~Logic() = default;
  /// The graph is complete.
  virtual void start() {}
  /// Returns true to stay alive even with no input to come and no capability.
  virtual bool run() = 0;
  /// The dataflow's handle is ending it: an input closes.
  virtual void close() {}
};

/// Which of its input an operator's results depend on. It says what a checkpoint must hold, and
/// what is wrong if the start of that input is missing.
enum class Reach : std::uint8_t {
  one_record,
  retimes,  // The same, but it sends at other times.
  one_time,
  windows,  // Of the times at which records are sent.
  all_times,
  named_state,  // Logic of the user's, which cannot change itself.
  unknown,      // The same, but it can.
};

class Operator : public Packed {
 public:
  Operator(Dataflow& flow, NodeId id, Activator own, Vitals& vitals, std::uint64_t number)
      : dataflow(flow),
        activator(std::move(own)),
        node(id),
        vitals_(&vitals),
        activity_(Vitals::kFirstOperator + number) {}
  Operator(const Operator&) = delete;
  Operator& operator=(const Operator&) = delete;
  ~Operator() { dismantle(); }

  /// One activation. Returns false once the operator has finished.
  bool run();
  /// Runs `code` in this operator's name, for `top` and for events.
  template <class Code>
  void take_turn(Code code) {
    const Doing doing(*vitals_, activity_);
    if (vitals_->observed == 0) [[likely]] {
      code();
    } else {
      Code copy = code;  // Only this one needs an address.
      take_observed_turn(copy);
    }
  }
  /// Destroys the user's state and the inlined operators that only this one feeds.
  void dismantle();

  [[nodiscard]] bool blocked() const { return (edges_over_credit | paused_readers) != 0; }
  /// One more edge stops it, or one of them no longer does.
  void lose_credit() {
    ++edges_over_credit;
    report_blocking(1);
  }
  void regain_credit() {
    report_blocking(-1);
    if (--edges_over_credit == 0) {
      activator.activate();
    }
  }
  /// The same for the inlined operators that it feeds.
  void reader_paused() {
    ++paused_readers;
    report_blocking(1);
  }
  void reader_resumed() {
    --paused_readers;
    report_blocking(-1);
    activator.activate();
  }
  /// A checkpoint is under way, or no longer.
  void pause(bool now) {
    if (std::exchange(paused, now) != now) {
      report_blocking(now ? 1 : -1);
      activator.activate();
    }
  }

  [[nodiscard]] bool holds_capability() const {
    for (const OutputBase* output : outputs) {
      if (output->capabilities() != nullptr) {
        return true;
      }
    }
    return false;
  }
  [[nodiscard]] std::string label() const;
  /// Counts all operators that its worker has built, so it is the same on every worker.
  [[nodiscard]] std::uint64_t number() const { return activity_ - Vitals::kFirstOperator; }
  [[nodiscard]] std::uint64_t records_taken() const;

  Dataflow& dataflow;
  Activator activator;
  SmallVec<Edge*> inputs;
  SmallVec<OutputBase*> outputs;       // It owns them.
  std::unique_ptr<Logic> logic;        // Null before it is built, and once it has finished.
  std::unique_ptr<NamedState> states;  // A list.
  Tee* relay = nullptr;                // Set if all it does is pass batches on to these readers.
  NodeId node;
  Location location = 0;  // Any one of its outputs'.

  std::uint32_t edges_over_credit = 0;
  std::uint32_t paused_readers = 0;  // Inlined ones.
  std::uint8_t polls_left = 0;       // In this activation.
  bool pulled = false;               // In this activation.
  bool waits_for_outside = false;
  bool reports_blocking = false;
  bool paused = false;  // For a checkpoint: a source sends nothing, and others keep nothing back.
  Reach reach = Reach::one_record;
  Word whole_from = 0;             // Its input lacks the records of earlier times.
  std::uint64_t activation = 0;    // Odd while it runs.
  std::uint64_t records_fed = 0;   // By the program, if it is an input.
  std::uint64_t late_records = 0;  // If it is a watermark.

 private:
  void take_observed_turn(FunctionRef<void()> code);
  void report_blocking(int change) const {
    if (reports_blocking) [[unlikely]] {
      tell_listener(change);
    }
  }
  void tell_listener(int change) const;

  Vitals* vitals_;
  std::uint64_t activity_;
};

/// Throws an `Error` that starts with the operator's name and place.
[[noreturn]] void fail_port(const Operator& owner, std::string_view problem);

}  // namespace millrace::detail
