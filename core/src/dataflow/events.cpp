// Making events. None of this runs unless someone has subscribed, and none of it allocates.
#include <millrace/dataflow/worker_core.hpp>

namespace millrace::detail {

void WorkerCore::add_listener(const std::shared_ptr<EventListener>& listener) {
  std::erase_if(listeners_, [](const auto& own) { return own.expired(); });
  listeners_.push_back(listener);
  control.vitals().observed = 1;
}

void WorkerCore::emit(Event event) noexcept {
  event.worker = scheduler.index();
  event.time = scheduler.fabric().now();
  control.vitals().observed = 0;
  // By index: a listener may subscribe another.
  for (std::size_t i = 0; i < listeners_.size(); ++i) {
    if (const std::shared_ptr<EventListener> listener = listeners_[i].lock()) {
      control.vitals().observed = 1;
      (*listener)(event);
    }
  }
}

void WorkerCore::attach_monitor() {
  using Cue = SchedulerControl::Cue;
  control.show(monitor != nullptr ? monitor->vitals() : control.vitals(), [this](Cue cue) {
    if (cue == Cue::asked) {
      monitor->answer();
    } else {
      emit({cue == Cue::wait_started ? Event::Kind::wait_started : Event::Kind::wait_ended});
    }
  });
  if (const auto listener = monitor != nullptr ? monitor->listener() : nullptr) {
    add_listener(listener);
  }
}

void Dataflow::emit(Event event, const Operator* about) const {
  event.dataflow = name();
  if (about != nullptr) {
    const Name& own = graph.nodes[about->node].name;
    event.operator_number = about->number();
    event.operator_name = own.text;
    event.file = own.where.file_name();
    event.line = own.where.line();
  }
  worker_->emit(event);
}

void Dataflow::announce_start() {
  announced_ = true;
  if (Monitor* monitor = worker_->monitor) {
    monitor->started(*this);
  }
  if (observed()) {
    emit({Event::Kind::dataflow_started});
  }
}

void Dataflow::announce_end() {
  if (!announced_) {
    return;
  }
  if (Monitor* monitor = worker_->monitor) {
    monitor->ended(*this);
  }
  if (observed()) {
    const char* how = state() == FlowState::finished ? "finished"
                      : state() == FlowState::failed ? "failed"
                                                     : "cancelled";
    emit({.kind = Event::Kind::dataflow_ended, .text = how});
  }
}

std::uint64_t Operator::records_taken() const {
  std::uint64_t records = records_fed;
  for (const Edge* input : inputs) {
    records += input->records_pulled;
  }
  return records;
}

void Operator::take_observed_turn(FunctionRef<void()> code) {
  const std::uint64_t before = records_taken();
  const auto stopped = [&] {
    dataflow.emit({.kind = Event::Kind::operator_stopped, .records = records_taken() - before},
                  this);
  };
  dataflow.emit({Event::Kind::operator_started}, this);
  try {
    code();
  } catch (...) {
    stopped();
    throw;
  }
  stopped();
}

}  // namespace millrace::detail
