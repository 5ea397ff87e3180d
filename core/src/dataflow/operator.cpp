#include <millrace/dataflow/capability.hpp>
#include <millrace/dataflow/dataflow.hpp>

#include <fmt/core.h>

namespace millrace::detail {
namespace {

// How often one activation looks for batches that arrived while it ran.
constexpr std::uint8_t kPollsPerActivation = 4;

}  // namespace

NamedState::NamedState() = default;
NamedState::~NamedState() = default;

OutputBase::~OutputBase() {
  while (first_ != nullptr) {
    unlink(*first_);
  }
}

void OutputBase::move(const Word* from, const Word* to) {
  owner_->dataflow.update(location_, from, -1);
  owner_->dataflow.update(location_, to, 1);
}

void OutputBase::update(const Word* time, std::int32_t delta) {
  owner_->dataflow.update(location_, time, delta);
  // It may have been the last thing that kept the operator alive.
  if (first_ == nullptr && owner_->activation % 2 == 0) {
    owner_->activator.activate();
  }
}

std::string Operator::label() const { return dataflow.graph.nodes[node].label(); }

bool Operator::run() {
  if (blocked()) {
    if (edges_over_credit == 0) {
      dataflow.run_again();  // So that the inlined operator that has paused goes on.
    }
    return true;
  }
  pulled = false;
  polls_left = kPollsPerActivation;
  ++activation;
  const bool wants_to_live = logic->run();
  // It may have left work undone for want of credit, even if it has credit again by now.
  const bool waits = blocked() || activator.pending();
  dataflow.flush_outputs();
  ++activation;

  bool more_input = false;
  for (Edge* input : inputs) {
    more_input |= !input->frontier().empty();
    if (input->empty() || waits) {
      continue;
    }
    if (pulled) {
      activator.activate();
    } else if (!waits_for_outside) {
      input->put_off();  // It waits for another input or a frontier, which may need this credit.
    }
  }
  return wants_to_live || more_input || blocked() || holds_capability();
}

void Operator::tell_listener(int change) const {
  if (const auto listener = dataflow.blocking_listener.lock()) {
    listener->blocking_changed(*this, change);
  }
}

void Operator::dismantle() {
  states.reset();  // A key's state may refer to what the user's functions have captured.
  logic.reset();
  relay = nullptr;
  for (const OutputBase* output : outputs) {
    delete output;
  }
  outputs.clear();
}

void fail_port(const Operator& owner, std::string_view problem) {
  fail(fmt::format("operator {} {}", owner.label(), problem));
}

void fail_time_backwards(const TimeDomain& domain, const Word* from, const Word* to) {
  fail(fmt::format("time cannot move from {} to {}: it only moves forward", domain.to_string(from),
                   domain.to_string(to)));
}

void fail_no_capability() {
  fail("this capability is empty: it was dropped or moved from, or its dataflow has ended");
}

}  // namespace millrace::detail
