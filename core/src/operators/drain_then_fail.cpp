#include <millrace/dataflow/dataflow.hpp>
#include <millrace/operators/drain_then_fail.hpp>

#include <algorithm>

namespace millrace::detail {
namespace {

// A location as a time that is neither before nor after any other's, so each moves the frontier.
using Mark = Product<Word, Word>;

bool has_count(const Tracker& tracker, Location location) {
  bool found = false;
  tracker.counts(location).for_each(tracker.domain(location), [&](const Word*, std::int64_t count) {
    found = count > 0;
    return !found;
  });
  return found;
}

}  // namespace

Drain::Drain(const StreamCore& source, CaughtUp compare)
    : flow_(source.scope.flow),
      node_(source.node),
      source_(source.location),
      outermost_(source.scope.depth == 0),
      caught_up_(compare),
      stuck_(flow_->add_location(kDomain<Mark>, 0, node_)) {}

void hide_from(const StreamCore& stream) { stream.scope.flow->hide_locations(stream.location); }

void Drain::start(const std::string& failure, const Activator& caller) {
  flow_->lifetime.fail_later(failure, caller);
}

std::vector<bool> Drain::nodes_after(std::vector<bool> nodes) const {
  for (bool grew = true; std::exchange(grew, false);) {
    for (NodeId node = 0; node < nodes.size(); ++node) {
      if (!nodes[node] && std::ranges::any_of(flow_->graph.nodes[node].inputs,
                                              [&](NodeId input) { return nodes[input]; })) {
        nodes[node] = grew = true;
      }
    }
  }
  return nodes;
}

void Drain::watch_times_from(Location start, bool instead) {
  const Tracker& tracker = flow_->tracker();
  const TimeDomain* domain = &tracker.domain(source_);
  const std::vector<bool> reached = tracker.reached_from(start);
  for (Location at = 0; at < reached.size(); ++at) {
    if (reached[at] && instead) {
      limits_[at].clear();
    }
    if (reached[at] && &tracker.domain(start) == domain &&
        (outermost_ || &tracker.domain(at) == domain)) {
      limits_[at].push_back(start);
    }
  }
}

void Drain::survey() {
  flow_->progress.track_exactly();
  const Tracker& tracker = flow_->tracker();
  limits_.resize(tracker.size());
  is_stuck_.resize(tracker.size());
  watch_times_from(source_, false);
  std::vector<bool> own(flow_->graph.nodes.size());
  own[node_] = true;
  own = nodes_after(own);
  std::vector<bool> others = own;
  others.flip();
  others = nodes_after(others);

  for (const auto& after : flow_->operators()) {
    if (!own[after->node] || others[after->node] || after->inputs.empty() ||
        flow_->is_hidden(after->inputs[0]->location())) {
      continue;
    }
    readers_.push_back(after.get());
    // An operator such as a watermark starts times of its own.
    for (const OutputBase* output : after->outputs) {
      if (limits_[output->location()].empty()) {
        watch_times_from(output->location(), false);
      }
    }
  }
}

bool Drain::is_behind(Location location) const {
  const Tracker& tracker = flow_->tracker();
  return std::ranges::any_of(limits_[location], [&](Location limit) {
    return !caught_up_(tracker.frontier(location), tracker.domain(location),
                       tracker.frontier(limit));
  });
}

bool Drain::has_all_input(const Operator& reader) const {
  const auto is_through = [this](Location location) {
    return !has_count(flow_->tracker(), location) && !is_behind(location);
  };
  return std::ranges::all_of(reader.inputs, [&](const Edge* input) {
    return input->queued_bytes == input->put_off_bytes &&
           (!input->remote() || is_through(input->approach())) &&
           (!input->empty() || is_stuck_[input->location()] || is_through(input->location()));
  });
}

// The locations where this worker's copy has put input off, or has a capability that is behind.
std::vector<Location> Drain::early_times_of(const Operator& holder) const {
  const Tracker& tracker = flow_->tracker();
  std::vector<Location> found;
  for (const Edge* input : holder.inputs) {
    if (!input->empty()) {
      found.push_back(input->location());
    }
  }
  for (const OutputBase* output : holder.outputs) {
    const Location at = output->location();
    for (auto* link = output->capabilities(); link != nullptr; link = link->next) {
      if (tracker.frontier(at).contains(tracker.domain(at), link->time) && is_behind(at)) {
        found.push_back(at);
        break;
      }
    }
  }
  return found;
}

bool Drain::has_finished(const Operator& reader, const Activator& caller) {
  if (!has_all_input(reader)) {
    return false;
  }
  const std::vector<Location> early = early_times_of(reader);
  const bool holds_stuck = std::ranges::any_of(reader.outputs, [this](const OutputBase* output) {
    return is_stuck_[output->location()] && output->capabilities() != nullptr;
  });
  if (early.empty() && !holds_stuck) {
    return true;
  }
  if (reader.activator.pending() || reader.blocked() || reader.waits_for_outside) {
    return false;
  }
  bool all_known = true;
  for (const Word location : early) {
    if (!is_stuck_[location]) {
      flow_->update(stuck_, encode(Mark{location, ~location}).data(), 1);
      caller.activate();
      all_known = false;
    }
  }
  return all_known;
}

bool Drain::finished(const Activator& caller) {
  if (limits_.empty()) {
    survey();
  }
  const Tracker& tracker = flow_->tracker();
  tracker.counts(stuck_).for_each(kDomain<Mark>, [this](const Word* mark, std::int64_t) {
    if (const auto location = static_cast<Location>(decode<Mark>(mark).outer);
        !is_stuck_[location]) {
      is_stuck_[location] = true;
      watch_times_from(location, true);
    }
    return true;
  });
  bool finished = true;
  for (const Operator* reader : readers_) {
    finished &= has_finished(*reader, caller);
  }
  for (Location at = 0; finished && at < limits_.size(); ++at) {
    finished = !is_behind(at);
  }
  return finished;
}

}  // namespace millrace::detail
