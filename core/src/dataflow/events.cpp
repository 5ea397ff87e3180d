// Making events. None of this runs unless someone has subscribed, and none of it allocates.
#include <millrace/dataflow/worker.hpp>

namespace millrace {

Observation Worker::observe(EventListener listener) {
  if (!listener) {
    detail::fail("observe needs a function to call, and this one is empty");
  }
  auto shared = std::make_shared<EventListener>(std::move(listener));
  std::erase_if(listeners_, [](const auto& own) { return own.expired(); });
  listeners_.push_back(shared);
  vitals_->observed = 1;
  return Observation(std::move(shared));
}

void Worker::emit(Event event) noexcept {
  event.worker = index();
  event.time = fabric().now();
  vitals_->observed = 0;
  // By index: a listener may subscribe another.
  for (std::size_t i = 0; i < listeners_.size(); ++i) {
    if (const std::shared_ptr<EventListener> listener = listeners_[i].lock()) {
      vitals_->observed = 1;
      (*listener)(event);
    }
  }
}

void Worker::attach_monitor() {
  on_cue_ = [this](Cue cue) {
    if (cue == Cue::asked) {
      options_.monitor->answer();
    } else {
      emit({cue == Cue::wait_started ? Event::Kind::wait_started : Event::Kind::wait_ended});
    }
  };
  if (options_.monitor != nullptr) {
    vitals_ = &options_.monitor->vitals();
    if (const auto listener = options_.monitor->listener()) {
      listeners_.push_back(listener);
      vitals_->observed = 1;
    }
  }
}

namespace detail {

void write_frontier(const TimeDomain& domain, const TimeAntichain& frontier, ShortText& text) {
  text.add("[");
  std::string_view separator;
  frontier.for_each(domain, [&](const Word* time) {
    text.add(std::exchange(separator, ", "));
    domain.write_text(time, text);
  });
  text.add("]");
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
  if (Monitor* monitor = worker_->options_.monitor) {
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
  if (Monitor* monitor = worker_->options_.monitor) {
    monitor->ended(*this);
  }
  if (observed()) {
    const char* how = state_ == State::finished ? "finished"
                      : state_ == State::failed ? "failed"
                                                : "cancelled";
    emit({.kind = Event::Kind::dataflow_ended, .text = how});
  }
}

void Dataflow::announce_probe(Location location) const {
  ShortText text;
  write_frontier(tracker_.domain(location), tracker_.frontier(location), text);
  emit({.kind = Event::Kind::probe_moved, .text = text.view()});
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

}  // namespace detail
}  // namespace millrace
