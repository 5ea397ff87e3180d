#include <millrace/dataflow/worker_core.hpp>

namespace millrace::detail {

class Dataflow::Runner final : public Tasklet {
 public:
  explicit Runner(std::shared_ptr<Dataflow> dataflow) : dataflow_(std::move(dataflow)) {}
  ~Runner() override { dataflow_->tear_down(); }
  bool schedule(Activations& activations) override { return dataflow_->schedule(activations); }

 private:
  std::shared_ptr<Dataflow> dataflow_;
};

Dataflow::Dataflow(WorkerCore& worker, const Name& name, const TimeDomain& domain)
    : wire(*this, worker.scheduler.fabric()),
      progress(*this, tracker_, worker.scheduler.fabric()),
      worker_(&worker),
      fabric_(&worker.scheduler.fabric()),
      vitals_(&worker.control.vitals()) {
  graph.scopes.push_back({name.text, 0, domain.name});
}

void Dataflow::start() {
  tasklet_ = worker_->scheduler.spawn(std::make_unique<Runner>(shared_from_this()));
  activator_ = worker_->scheduler.activator({tasklet_});
  worker_->dataflows.push_back(this);
}

Location Dataflow::add_location(const TimeDomain& domain, std::uint32_t depth, NodeId node) {
  const Location location = tracker_.add_location(domain, depth);
  progress.add_location(location, domain);
  node_of_.push_back(node);
  return location;
}

Operator& Dataflow::add_operator(NodeId node) {
  const auto index = static_cast<std::uint32_t>(operators_.size());
  return *operators_.emplace_back(
      std::make_unique<Operator>(*this, node, worker_->scheduler.activator({tasklet_, index}),
                                 *vitals_, worker_->operators_built++));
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

void Dataflow::seal() {
  seal_structure();
  for (const auto& built : operators_) {
    built->logic->start();
  }
  unfinished_operators_ = operators_.size();
  if (checkpoints) {
    checkpoints->seal(*this);
  }
  lifetime.state = FlowState::running;
  handshake.start();
  progress.join_peers();
  announce_start();
  propagate();
  watchers.start();
  run_assured_ = true;
  activator_.activate();
  wire.listen();
}

[[gnu::always_inline]] inline void Dataflow::run_operators(Activations& activations) {
  const auto prepare = [&] {
    // Peers may be waiting for this worker's news, so that goes first unless an operator runs.
    if (!deferred_.empty()) [[unlikely]] {
      resume_deferred();
    } else if (!activations.empty() || (progress.untouched() && first_unflushed_ == nullptr)) {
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
      watchers.note_run(next);
    }
  });
}

bool Dataflow::schedule(Activations& activations) {
  if (!running()) {
    return state() == FlowState::building;
  }
  if (entered_) {
    fail("a worker cannot step or wait inside an operator: return, and ask for another activation");
  }
  run_assured_ = true;
  ++runs_;
  enter([&] {
    if (checkpoints) [[unlikely]] {
      checkpoints->before_run();
      if (frozen) {
        flush_outputs();
        return propagate();
      }
    }
    run_operators(activations);
  });
  if (!running()) {
    return false;
  }
  const bool counts_moved = progress.has_news() && progress.publish();
  run_assured_ = false;
  propagate();
  if (holds_back_ || held_back_) [[unlikely]] {
    set_holding_back(std::exchange(holds_back_, false));
    if (held_back_ && counts_moved) {
      request_run();
    }
  }
  bool ends = unfinished_operators_ == 0 && tracker_.empty() && progress.untouched() &&
              handshake.all_have_built();
  if (checkpoints) [[unlikely]] {
    enter([&] { ends = checkpoints->after_run(activations.empty(), ends); });
  }
  if (ends) {
    progress.publish_rest();
    lifetime.state = FlowState::finished;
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
  worker_->control.holding_back() +=
      std::size_t{holding} - std::size_t{std::exchange(held_back_, holding)};
}

void Dataflow::close_inputs() {
  for (std::size_t i = 0; running() && i < operators_.size(); ++i) {
    if (operators_[i]->logic) {
      operators_[i]->logic->close();
    }
  }
}

void Dataflow::remove_tasklet() {
  if (entered_ || worker_->scheduler.stepping()) {
    activator_.activate();  // It goes when it is next scheduled.
  } else {
    worker_->scheduler.remove(tasklet_);
  }
}

void Dataflow::tear_down() {
  if (state() <= FlowState::running) {
    lifetime.state = FlowState::cancelled;
  }
  announce_end();
  progress.close(state() == FlowState::finished);
  set_holding_back(false);
  wire.close();
  std::erase(worker_->dataflows, this);
  worker_->count_edges(-static_cast<std::ptrdiff_t>(edges_.size()));
  // Probes and handles may keep this object for long, so all but its name goes now.
  for (const auto& spent : operators_) {
    spent->states.reset();
    spent->logic.reset();
  }
  checkpoints.reset();
  watchers.release();
  diagnosis.release();
  release_all(first_unflushed_, deferred_, resuming_);
  release_structure();
  activator_ = {};
}

}  // namespace millrace::detail
