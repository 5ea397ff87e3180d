// A dataflow at run time: its activations, its messages, and the trade in progress.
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
  enter([&] {
    const auto prepare = [&] {
      // Peers may be waiting for this worker's news, so that goes first unless an operator runs.
      if (!activations.empty() || (changes_.untouched() && first_unflushed_ == nullptr)) {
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
  harvest();
  run_assured_ = false;
  propagate();
  if (unfinished_operators_ == 0 && tracker_.empty() && changes_.untouched() && unverified_ == 0) {
    state_ = State::finished;
  }
  return running();
}

inline void Dataflow::harvest() {
  if (changes_.untouched() && uncounted_.empty()) {
    return;
  }
  // Changes that are held back go on compacting, so a slow reader costs no memory.
  if (fabric_->congested()) [[unlikely]] {
    worker_->activate_when_clear(activator_);
    return;
  }
  for (Edge* edge : uncounted_) {
    edge->count_queued();
  }
  uncounted_.clear();
  if (const std::span<const Word> changes = changes_.harvest(); !changes.empty()) {
    broadcast(Signal::progress, std::as_bytes(changes));
    tracker_.apply(changes);
  }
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
  const Edge& edge = *edges_[watcher];
  if (edge.wake == Wake::always || edge.frontier().empty() ||
      (edge.wake == Wake::while_holding && edge.consumer().holds_capability())) {
    edge.consumer().activator.activate();
  }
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
  fabric_->broadcast({channel_, static_cast<std::uint32_t>(signal)}, body);
}

void Dataflow::poll() {
  fabric_->receive(channel_, [this](const Header& header, Message& message) {
    receive(header, message, false);
  });
}

void Dataflow::receive(const Header& header, Message& message, bool may_run) {
  const Signal signal = signal_of(header);
  if (running() && (unverified_ == 0 || verified_[header.source])) [[likely]] {
    if (signal == Signal::progress) {
      tracker_.apply(words_of(message.body()));
      return request_run();
    }
    if (signal == Signal::data) {
      return edges_[header.tag >> kSignalBits]->on_data(header, message, may_run && !entered_);
    }
  }
  receive_rare(header, message, may_run);
}

void Dataflow::receive_rare(const Header& header, Message& message, bool may_run) {
  if (!running()) {
    return;
  }
  const Signal signal = signal_of(header);
  if (signal < Signal::hello && !verified_[header.source]) {
    auto found = std::ranges::find(early_, header.source, &decltype(early_)::value_type::first);
    auto& waiting = found != early_.end() ? *found : early_.emplace_back();
    waiting.first = header.source;
    waiting.second.push(HeldMessage::of(header, message, fabric_->pool()));
    return;
  }
  switch (signal) {
    case Signal::data:
    case Signal::progress:
      return;  // `receive` has taken them.
    case Signal::credit:
      return edges_[header.tag >> kSignalBits]->on_credit(words_of(message.note())[0]);
    case Signal::hello:
      return on_hello(header, message, may_run);
    case Signal::graph:
      return on_graph(header.source, text_of(message.body()));
    case Signal::cancel:
      failure_ = text_of(message.body());
      if (!failure_.empty()) {
        worker_->peer_failure_ = std::make_exception_ptr(PeerError(failure_));
      }
      return stop(failure_.empty() ? State::cancelled : State::failed);
    case Signal::question:
      return on_question(header.source, words_of(message.body()));
    case Signal::answer:
      return on_answer(header.source, words_of(message.body()));
  }
}

void Dataflow::on_hello(const Header& header, Message& message, bool may_run) {
  if (words_of(message.body())[0] != fingerprint_) {
    if (!std::exchange(described_, true)) {
      const std::string own = graph.description();
      broadcast(Signal::graph, std::as_bytes(std::span(own)));
    }
    return;
  }
  verified_[header.source] = true;
  --unverified_;
  request_run();
  const auto found = std::ranges::find(early_, header.source, &decltype(early_)::value_type::first);
  if (found != early_.end()) {
    Fifo<HeldMessage> waiting = std::move(found->second);
    early_.erase(found);
    while (!waiting.empty()) {
      waiting.pop().deliver(
          [&](const Header& early, Message& held) { receive(early, held, may_run); });
    }
  }
}

void Dataflow::on_graph(std::size_t source, std::string_view theirs) {
  if (verified_[source]) {
    return;  // It differs from a third worker, whose description will come too.
  }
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
