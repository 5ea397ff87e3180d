#include <millrace/dataflow/dataflow.hpp>
#include <millrace/dataflow/pausing.hpp>

#include <algorithm>

namespace millrace::detail {

PausingOperator::PausingOperator(const StreamCore& input)
    : flow_(input.scope.flow),
      pool_(&input.scope.fabric().pool()),
      producers_(input.producers),
      location_(input.location) {}

PausingOperator::~PausingOperator() = default;

bool PausingOperator::out_of_credit() const {
  return flow_->running() && std::ranges::none_of(producers_, [](const Operator* producer) {
           return producer->edges_over_credit == 0;
         });
}

void PausingOperator::pause(const Word* time, const RawBatch& batch, std::size_t done) {
  if (paused_.empty()) {
    for (Operator* producer : producers_) {
      producer->reader_paused();
    }
    flow_->defer(shared_from_this());
  }
  const std::size_t words = flow_->tracker().domain(location_).words;
  paused_.push({keep(batch, flow_->fabric().pool()), SmallVec<Word>({time, words}), done});
  flow_->update(location_, time, 1);
}

void PausingOperator::push(const Word* time, const RawBatch& batch) {
  if (!paused_.empty()) [[unlikely]] {
    pause(time, batch, 0);
    resume();
    return;
  }
  for (std::size_t done = 0; (done = work(time, batch, done)) != batch.count;) [[unlikely]] {
    if (out_of_credit()) {
      return pause(time, batch, done);
    }
  }
}

bool PausingOperator::has_paused(Location location, const Word* time) const {
  bool found = false;
  paused_.for_each([&](const Paused& own) {
    found |= location == location_ &&
             flow_->tracker().domain(location).compare(own.time.data(), time) == 0;
  });
  return found;
}

bool PausingOperator::resume() {
  if (paused_.empty()) {
    return true;
  }
  while (flow_->running() && !out_of_credit()) {
    Paused& next = paused_.front();
    next.done = work(next.time.data(), next.batch.raw(), next.done);
    if (next.done != next.batch.count) {
      continue;
    }
    flow_->update(location_, next.time.data(), -1);
    paused_.pop();
    if (paused_.empty()) {
      for (Operator* producer : producers_) {
        producer->reader_resumed();
      }
      return true;
    }
  }
  return false;
}

}  // namespace millrace::detail
