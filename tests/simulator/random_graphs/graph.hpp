// Builds a plan's dataflow from the public operators, with a watch on every scheduled input.
#pragma once

#include "ledger.hpp"
#include "trial.hpp"

#include <deque>

namespace simulator {

/// What all workers' copies of one dataflow share.
struct Books {
  Ledger& ledger(const Plan& plan, std::size_t node, std::size_t from, int port = 0) {
    return ledgers.try_emplace({node, port}, node, plan.nodes[from].output).first->second;
  }

  std::map<std::pair<std::size_t, int>, Ledger> ledgers;
  std::optional<U64> runs_until_cancel;
  bool finished = false;
};

/// One worker's copy.
struct Copy {
  struct Tap {
    mr::Probe<> probe;
    Watch<mr::Epoch> watch;
    bool follows_epochs;  // After a watermark it does not.
  };

  /// Called by each operator that runs.
  void ran(bool throttled);

  const Plan& plan;
  Books& books;
  Coverage& met;
  mr::Worker& worker;
  std::map<std::size_t, mr::Input<Bulky>> inputs;
  std::deque<Tap> taps;
  std::optional<mr::Flow> flow;
};

/// The worker that brings an event of an input or source into the dataflow.
std::size_t owner(const Node& node, const Event& event, std::size_t workers);

void build(Copy& copy, mr::Scope<>& scope);

}  // namespace simulator
