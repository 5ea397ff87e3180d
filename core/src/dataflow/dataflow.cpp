// A dataflow at run time: its activations and its messages.
#include <millrace/dataflow/worker.hpp>

#include <fmt/core.h>
#include <algorithm>

namespace millrace::detail {
namespace {

Signal signal_of(const Header& header) {
  return static_cast<Signal>(header.tag & ((1U << kSignalBits) - 1));
}

std::span<const Word> words_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const Word*>(bytes.data()), bytes.size() / sizeof(Word)};
}

std::string_view text_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Takes the next line off a graph's description.
std::string_view next_operator(std::string_view& description) {
  if (description.empty()) {
    return "missing";
  }
  const std::size_t end = description.find('\0');
  return std::exchange(description, description.substr(end + 1)).substr(0, end);
}

// Workers may build the same operator from different lines, so the place is no difference.
bool same_operator(std::string_view a, std::string_view b) {
  const auto without_place = [](std::string_view line) {
    const std::size_t rest = std::min(line.rfind(") reading ["), line.size());
    return std::pair(line.substr(0, line.rfind(" (", rest)), line.substr(rest));
  };
  return without_place(a) == without_place(b);
}

}  // namespace

void Dataflow::fail_with_current_exception() {
  try {
    throw;
  } catch (const std::exception& error) {
    cancel(fmt::format("on worker {}: {}", fabric_->index(), error.what()));
  } catch (...) {
    cancel(fmt::format("an operator threw on worker {}", fabric_->index()));
  }
}

bool Dataflow::schedule(Activations& activations) {
  if (!running()) {
    return state_ == State::building;
  }
  if (entered_) {
    fail("a worker cannot step or wait inside an operator: return, and ask for another activation");
  }
  run_assured_ = true;
  ++runs_;
  enter([&] {
    const auto prepare = [&] {
      // Peers may be waiting for this worker's news, so that goes first unless an operator runs.
      if (!deferred_.empty()) [[unlikely]] {
        resume_deferred();
      } else if (!activations.empty() || (changes_.untouched() && first_unflushed_ == nullptr)) {
        propagate();
      }
      flush_outputs();
    };
    activations.for_each(prepare, [this](Activations& child) {
      Operator& next = *operators_[child.index()];
      if (running() && next.logic) {
        next.take_turn([this, &next] {
          if (!next.run()) {
            next.dismantle();
            --unfinished_operators_;
          }
        });
      }
    });
  });
  if (!running()) {
    return false;
  }
  if (!changes_.untouched() || !uncounted_.empty() || owes_changes_) {
    publish();
  }
  run_assured_ = false;
  propagate();
  if (holds_back_ || held_back_) [[unlikely]] {
    set_holding_back(std::exchange(holds_back_, false));
    if (held_back_ && counts_moved_) {
      request_run();
    }
  }
  counts_moved_ = false;
  if (unfinished_operators_ == 0 && tracker_.empty() && changes_.untouched() &&
      unbuilt_peers_ == 0) {
    if (owes_changes_) {
      send_to_each({}, 0);
    }
    state_ = State::finished;
  }
  return running();
}

void Dataflow::defer(std::shared_ptr<Deferred> holder) {
  if (!std::exchange(holder->listed_, true)) {
    deferred_.push_back(std::move(holder));
  }
  request_run();
}

void Dataflow::resume_deferred() {
  propagate();
  resuming_.swap(deferred_);
  for (std::shared_ptr<Deferred>& holder : resuming_) {
    holder->listed_ = false;
    if (running() && !holder->resume()) {
      defer(std::move(holder));
    }
  }
  resuming_.clear();
}

void Dataflow::hold_back_until(Clock::time_point deadline) {
  holds_back_ = true;
  if (deadline < alarm_ || alarm_ <= fabric_->now()) {
    activator_.activate_at(alarm_ = deadline);
  }
}

void Dataflow::set_holding_back(bool holding) {
  worker_->holding_back_ += std::size_t{holding} - std::size_t{std::exchange(held_back_, holding)};
}

void Dataflow::propagate() {
  if (tracker_.stale()) {
    tracker_.propagate([this](std::uint32_t watcher) { frontier_moved(watcher); });
    for (const Activator& watcher : doom_watchers_) {
      watcher.activate();
    }
  }
}

void Dataflow::frontier_moved(std::uint32_t watcher) {
  while ((watcher & kProbeBit) != 0) {
    if (watcher == Tracker::kNoWatcher) {
      return;
    }
    const ProbeWatcher& own = probe_watchers_[watcher & ~kProbeBit];
    probe_moved(own);
    watcher = own.next;
  }
  if ((watcher & kCrowdingBit) != 0) [[unlikely]] {
    return crowding_moved(crowdings_[watcher & ~kCrowdingBit]);
  }
  const Edge& edge = *edges_[watcher];
  if (edge.wake == Wake::always || edge.frontier().empty() ||
      (edge.wake == Wake::while_holding && edge.consumer().holds_capability())) {
    edge.consumer().activator.activate();
  }
}

void Dataflow::crowding_moved(const Crowding& crowding) {
  for (Operator* entry : crowding.back_edge->throttled) {
    if (tracker_.frontier(crowding.location).empty()) {
      entry->regain_credit();
    } else {
      entry->lose_credit();
    }
  }
}

bool Dataflow::is_crowding(Location location) const {
  return std::ranges::binary_search(crowdings_, location, {}, &Crowding::location);
}

inline void Dataflow::probe_moved(const ProbeWatcher& watcher) {
  ProbeState& probe = *watcher.probe;
  ProbeState::Tap& moved = probe.taps[watcher.tap];
  const TimeAntichain& now = tracker_.frontier(moved.location);
  if (probe.domain->scalar) [[likely]] {
    moved.frontier.set(now.earliest());
    Earliest all;
    for (const ProbeState::Tap& tap : probe.taps) {
      all.meet(tap.frontier.earliest());
    }
    probe.frontier.set(all);
  } else {
    moved.frontier = now;
    probe.frontier.clear();
    for (const ProbeState::Tap& tap : probe.taps) {
      tap.frontier.for_each(*probe.domain,
                            [&](const Word* time) { probe.frontier.insert(*probe.domain, time); });
    }
  }
  if (observed()) [[unlikely]] {
    announce_probe(moved.location);
  }
}

void Dataflow::broadcast(Signal signal, std::span<const std::byte> body) {
  fabric_->broadcast(header(signal, fingerprint_), body);
}

void Dataflow::poll() {
  fabric_->receive(channel_, [this](const Header& header, Message& message) {
    receive(header, message, false);
  });
}

void Dataflow::receive(const Header& header, Message& message, bool may_run) {
  const Signal signal = signal_of(header);
  if (!running()) [[unlikely]] {
    return;
  }
  if (signal == Signal::progress && header.tag >> kSignalBits == fingerprint_) {
    tracker_.apply(words_of(message.body()));
    return request_run();
  }
  if (signal == Signal::data && Edge::fingerprint_of(message) == fingerprint_) {
    return edges_[header.tag >> kSignalBits]->on_data(header, message, may_run && !entered_);
  }
  receive_rare(header, message);
}

void Dataflow::receive_rare(const Header& header, Message& message) {
  const bool same_graph = header.tag >> kSignalBits == fingerprint_;
  switch (signal_of(header)) {
    case Signal::data:
    case Signal::progress:
      return set_differs();  // Or `receive` would have taken them.
    case Signal::credit:
      return edges_[header.tag >> kSignalBits]->on_credit(header.source,
                                                          words_of(message.note())[0]);
    case Signal::hello:
      if (!same_graph) {
        return set_differs();
      }
      --unbuilt_peers_;
      return request_run();
    case Signal::graph:
      // If this worker's is the same, it differs from a third, which will describe its own.
      return same_graph ? void() : on_graph(header.source, text_of(message.body()));
    case Signal::cancel:
      failure_ = text_of(message.body());
      if (!failure_.empty()) {
        worker_->peer_failure_ = std::make_exception_ptr(PeerError(failure_));
      }
      return stop(failure_.empty() ? State::cancelled : State::failed);
    case Signal::question:
      return same_graph ? on_question(header.source, words_of(message.body())) : void();
    case Signal::answer:
      return on_answer(header.source, words_of(message.body()));
  }
}

void Dataflow::on_graph(std::size_t source, std::string_view theirs) {
  const std::string description = graph.description();
  std::string_view own = description;
  std::size_t index = 0;
  std::string_view here = next_operator(own);
  std::string_view there = next_operator(theirs);
  for (; same_operator(here, there) && !(own.empty() && theirs.empty()); ++index) {
    here = next_operator(own);
    there = next_operator(theirs);
  }
  enter([&] {
    fail(fmt::format(
        "workers built different dataflows \"{}\": operator {} is {} on worker {}, but {} on "
        "worker {}. All workers must build the same operators in the same order",
        name(), index, here, fabric_->index(), there, source));
  });
}

}  // namespace millrace::detail
