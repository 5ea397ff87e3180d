#include <millrace/dataflow/worker_core.hpp>
#include <millrace/operators/worker.hpp>

namespace millrace {

Worker::Worker(Fabric& fabric, const WorkerOptions& options)
    : Scheduler(fabric),
      core_(new detail::WorkerCore(*this, options.memory_bytes, options.monitor)) {
  if (options.checkpoints != nullptr) {
    core_->folder = detail::CheckpointFolder::make(*core_, *options.checkpoints);
  }
}

Worker::~Worker() noexcept(false) { core_->shut_down(); }

Flow Worker::start(const Name& name, const detail::TimeDomain& domain,
                   FunctionRef<void(const detail::ScopeCore&)> build, bool saved) {
  return Flow(core_->start(name, domain, build, saved));
}

void Worker::run_until(FunctionRef<bool()> done) { core_->run_until(done); }

void Worker::await(const detail::ProbeState& probe, FunctionRef<bool()> done) {
  core_->await(probe, done);
}

Explanation Worker::explain(const detail::ProbeState* probe, Clock::duration patience) {
  return core_->explain(probe, patience);
}

Observation Worker::observe(EventListener listener) {
  if (!listener) {
    detail::fail("observe needs a function to call, and this one is empty");
  }
  auto shared = std::make_shared<EventListener>(std::move(listener));
  core_->add_listener(shared);
  return Observation(std::move(shared));
}

std::vector<kit::StateInfo> Worker::states() const {
  std::vector<kit::StateInfo> all;
  for (const detail::Dataflow* flow : core_->dataflows) {
    for (const auto& owner : flow->operators()) {
      for (auto* state = owner->states.get(); state != nullptr; state = state->next.get()) {
        const auto [entries, bytes] = state->size();
        all.push_back({flow->name(), flow->graph.nodes[owner->node].name.text, owner->number(),
                       state->name, entries, bytes});
      }
    }
  }
  return all;
}

}  // namespace millrace
