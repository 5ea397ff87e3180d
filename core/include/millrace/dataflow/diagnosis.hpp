// Finding out who holds a frontier. The tracker knows the pointstamps but not whose they are, since
// that would cost every update; so the worker that wants to know asks the others.
#pragma once

#include <millrace/dataflow/explanation.hpp>
#include <millrace/dataflow/operator.hpp>

namespace millrace::detail {

/// As in "[(2, 1), (3, 0)]".
void write_frontier(const TimeDomain& domain, const TimeAntichain& frontier, ShortText& text);

class Diagnosis {
 public:
  /// A cause of a frontier, as one worker sees it without asking the others.
  struct Cause {
    const Operator& holder;
    Hold::Kind kind;
    bool here;  // This worker has it. Otherwise another has, or it is on its way.
    std::string_view time;
  };

  explicit Diagnosis(Dataflow& flow);
  ~Diagnosis();

  /// It allocates nothing.
  void for_each_cause(FunctionRef<void(const Cause&)> visit) const;

  /// Asks all workers what holds the frontiers of `targets`, or of everything if there are none.
  void ask(std::span<const Location> targets);
  void on_question(std::size_t source, std::span<const Word> question);
  void on_answer(std::size_t source, std::span<const Word> answer);
  [[nodiscard]] bool all_answered() const;
  void report(Explanation& explanation) const;
  void release();

 private:
  struct Inquiry;

  [[nodiscard]] std::vector<Tracker::Pointstamp> causes(std::span<const Location> targets) const;
  [[nodiscard]] std::optional<Hold::Kind> held_here(Location location, const Word* time) const;
  /// The edge's location for its approach, and otherwise the same.
  [[nodiscard]] Location frontier_after(Location location) const;
  [[nodiscard]] Hold describe(const Tracker::Pointstamp& point, Hold::Kind kind) const;

  Dataflow& flow_;
  std::unique_ptr<Inquiry> inquiry_;
};

}  // namespace millrace::detail
