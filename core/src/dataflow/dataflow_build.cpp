// A dataflow's beginning and end.
#include <millrace/dataflow/worker.hpp>

#include "dataflow/inquiry.hpp"

#include <fmt/format.h>
#include <algorithm>

namespace millrace::detail {

class Dataflow::Runner final : public Tasklet {
 public:
  explicit Runner(std::shared_ptr<Dataflow> dataflow) : dataflow_(std::move(dataflow)) {}
  ~Runner() override { dataflow_->tear_down(); }
  bool schedule(Activations& activations) override { return dataflow_->schedule(activations); }

 private:
  std::shared_ptr<Dataflow> dataflow_;
};

Dataflow::Dataflow(Worker& worker, const Name& name, const TimeDomain& domain)
    : worker_(&worker),
      fabric_(&worker.fabric()),
      vitals_(worker.vitals_),
      channel_(fabric_->open_channel()),
      tally_(fabric_->shortcuts().tally) {
  graph.scopes.push_back({name.text, 0, domain.name});
}

Dataflow::~Dataflow() = default;

void Dataflow::start() {
  tasklet_ = worker_->spawn(std::make_unique<Runner>(shared_from_this()));
  activator_ = worker_->activator({tasklet_});
  worker_->dataflows_.push_back(this);
}

Location Dataflow::add_location(const TimeDomain& domain, std::uint32_t depth, NodeId node) {
  const Location location = tracker_.add_location(domain, depth);
  changes_.add_location(location, domain);
  node_of_.push_back(node);
  tally_ = domain.one_encoding ? tally_ : nullptr;
  return location;
}

Operator& Dataflow::add_operator(NodeId node) {
  const auto index = static_cast<std::uint32_t>(operators_.size());
  return *operators_.emplace_back(std::make_unique<Operator>(
      *this, node, worker_->activator({tasklet_, index}), *vitals_, worker_->operators_built_++));
}

Edge& Dataflow::add_edge(Operator& consumer, Location location) {
  if (edges_.size() >> (32 - kSignalBits) != 0) {
    fail("a dataflow can have at most 2^29 queues");
  }
  const auto id = static_cast<std::uint32_t>(edges_.size());
  Edge& edge = *edges_.emplace_back(std::make_unique<Edge>(*this, consumer, id, location));
  consumer.inputs.push_back(&edge);
  tracker_.watch(location, id);
  worker_->count_edges(1);
  return edge;
}

Location Dataflow::add_crowding(Edge& back_edge) {
  const Location location = add_location(kDomain<Epoch>, 0, back_edge.consumer().node);
  tracker_.watch(location, kCrowdingBit | static_cast<std::uint32_t>(crowdings_.size()));
  crowdings_.push_back({location, &back_edge});
  hide_locations(location);
  return location;
}

void Dataflow::hide_locations(Location first) {
  hidden_.resize(first);
  hidden_.resize(node_of_.size(), true);
}

void Dataflow::add_probe(const std::shared_ptr<ProbeState>& probe, Location location) {
  // A probe that is used for one dataflow after another must not collect the finished ones.
  const auto finished = [](const ProbeState::Tap& tap) {
    return tap.dataflow->state() == State::finished;
  };
  const auto spent = std::ranges::find_if(probe->taps, finished);
  ProbeState::Tap& tap = spent != probe->taps.end() ? *spent : probe->taps.emplace_back();
  tap = {shared_from_this(), location};
  std::array<Word, kMaxTimeWords> minimum{};
  probe->domain->write_minimum(minimum.data());
  tap.frontier.insert(*probe->domain, minimum.data());
  probe->frontier = tap.frontier;
  const auto watcher = kProbeBit | static_cast<std::uint32_t>(probe_watchers_.size());
  probe_watchers_.push_back({probe, static_cast<std::size_t>(&tap - probe->taps.data()),
                             tracker_.watch(location, watcher)});
}

// A back edge over its credit closes the loop's entries, never its body, so waits form no cycle.
void Dataflow::wire_back_edges() {
  std::vector<std::pair<Edge*, SmallVec<Operator*>>> entries;
  for (const auto& back : edges_) {
    if (!back->back_edge) {
      continue;
    }
    if (graph.nodes[back->consumer().node].inputs.empty()) {
      fail(fmt::format("{} was never connected: call connect with the stream that goes round",
                       back->consumer().label()));
    }
    const auto inside = [&](Location location) {
      return tracker_.in_one_loop(location, back->location());
    };
    auto& found = entries.emplace_back(back.get(), SmallVec<Operator*>()).second;
    for (const auto& edge : edges_) {
      if (inside(edge->location())) {
        std::ranges::copy_if(edge->throttled, std::back_inserter(found), [&](Operator* producer) {
          // An operator that reads from the loop is part of its body, whatever paths it declares.
          return !inside(producer->location) &&
                 std::ranges::none_of(producer->inputs, inside, &Edge::location);
        });
      }
    }
  }
  for (auto& [back, found] : entries) {
    back->throttled = std::move(found);
  }
}

void Dataflow::seal() {
  for (const auto& built : operators_) {
    if (!built->logic) {
      fail(fmt::format("operator {} has no logic: call build on its builder", built->label()));
    }
    built->activator.activate();
  }
  if (const std::vector<Location> cycle = tracker_.seal(); !cycle.empty()) {
    std::vector<std::string> labels;
    for (const Location location : cycle) {
      labels.push_back(graph.nodes[node_of_[location]].label());
    }
    labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
    fail(
        fmt::format("a cycle never advances time, so it could never finish: {}. Give its feedback "
                    "a summary that is not zero",
                    fmt::join(labels, ", ")));
  }
  wire_back_edges();
  for (const auto& edge : edges_) {
    edge->seal(tracker_.frontier(edge->location()));
  }
  for (const auto& built : operators_) {
    built->logic->start();
  }

  unfinished_operators_ = operators_.size();
  state_ = State::running;
  fingerprint_ = static_cast<std::uint32_t>(graph.fingerprint() >> (32 + kSignalBits));
  join_peers();
  announce_start();
  propagate();
  for (std::uint32_t i = 0; i < probe_watchers_.size(); ++i) {
    frontier_moved(kProbeBit | i);  // Also those that nothing can ever reach.
  }
  run_assured_ = true;
  activator_.activate();
  worker_->listen(
      channel_, [this](const Header& header, Message& message) { receive(header, message, true); });
}

void Dataflow::close_inputs() {
  for (std::size_t i = 0; running() && i < operators_.size(); ++i) {
    if (operators_[i]->logic) {
      operators_[i]->logic->close();
    }
  }
}

void Dataflow::cancel(std::string_view failure) {
  const std::shared_ptr<Dataflow> alive = shared_from_this();
  if (state_ > State::running) {
    if (activator_.pending()) {
      stop(state_);  // It has stopped, and has not yet been freed.
    }
    return;
  }
  failure_ = failure;
  failed_here_ = true;
  broadcast(Signal::cancel, std::as_bytes(std::span(failure)));
  fabric_->flush();
  stop(failure.empty() ? State::cancelled : State::failed);
}

void Dataflow::doom(const std::string& failure, const Activator& watcher) {
  doom_ = failure;
  doom_watchers_.push_back(watcher);
  for (const auto& own : operators_) {
    if (own->waits_for_outside) {
      own->activator.activate();  // It may stop listening, which lets a stall be found.
    }
  }
}

// From here on no progress is published, so what is dropped cannot look like a completion.
void Dataflow::stop(State state) {
  state_ = state;
  if (entered_ || worker_->stepping()) {
    activator_.activate();  // Its code may be on the stack, so it goes when it is next scheduled.
  } else {
    worker_->remove(tasklet_);
  }
}

void Dataflow::tear_down() {
  if (state_ <= State::running) {
    state_ = State::cancelled;
  }
  announce_end();
  if (Tally* tally = fabric_->shortcuts().tally) {
    tally->close(channel_, state_ != State::finished);
  }
  set_holding_back(false);
  worker_->stop_listening(channel_);
  fabric_->close_channel(channel_);
  std::erase(worker_->dataflows_, this);
  worker_->count_edges(-static_cast<std::ptrdiff_t>(edges_.size()));
  // Probes and handles may keep this object for long, so all but its name goes now.
  for (const auto& spent : operators_) {
    spent->logic.reset();
  }
  const auto release = [](auto&... members) {
    (std::exchange(members, std::remove_reference_t<decltype(members)>()), ...);
  };
  release(first_unflushed_, uncounted_, probe_watchers_, deferred_, resuming_, operators_, edges_,
          inquiry_, crowdings_, initial_, hidden_, withheld_, edge_at_, for_tally_, unsent_,
          tracker_, changes_, node_of_, doom_watchers_, activator_);
  graph.drop_nodes();
}

void Dataflow::throw_if_stopped(bool unexpected) const {
  if (state_ == State::failed) {
    const std::string message = fmt::format("dataflow \"{}\" failed: {}", name(), failure_);
    if (failed_here_) {
      throw Error(message);
    }
    throw PeerError(message);
  }
  if (state_ == State::cancelled && unexpected) {
    fail(fmt::format("dataflow \"{}\" was cancelled, so this wait can never end", name()));
  }
}

}  // namespace millrace::detail
