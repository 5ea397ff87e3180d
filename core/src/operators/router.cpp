#include <millrace/operators/exchange.hpp>

#include <algorithm>

namespace millrace::detail {

RouterCore::RouterCore(Edge& edge)
    : edge_(edge),
      pool_(edge.consumer().dataflow.fabric().pool()),
      sorts_(edge.consumer().dataflow.fabric().peers() >=
             edge.consumer().dataflow.tuning().sorts_from),
      flow_(edge.consumer().dataflow),
      domain_(flow_.tracker().domain(edge.location())) {
  edge.accept_remote(sorts_ ? Edge::Traffic::sorted : Edge::Traffic::batches);
  time_.resize(domain_.words);
  domain_.write_minimum(time_.data());
}

// Operators are built after all that they read, but for a back edge, which has a gate of its own.
void watch_upstream(RouterCore& router, const StreamCore& input) {
  constexpr std::size_t kMostVisited = 64;
  SmallVec<Operator*, 8> found;
  found.assign(input.producers);
  const Tracker& tracker = router.flow_.tracker();
  for (std::size_t i = 0; i < found.size() && i < kMostVisited; ++i) {
    for (Edge* edge : found[i]->inputs) {
      if (edge->back_edge || &tracker.domain(edge->location()) != &router.domain_) {
        continue;
      }
      if (edge->remote()) {
        router.gate_.watch(*edge);
        continue;
      }
      for (Operator* producer : edge->throttled) {
        if (std::ranges::count(found, producer) == 0) {
          found.push_back(producer);
        }
      }
    }
  }
}

void RouterCore::push(const Word* time, const RawBatch& batch) {
  if (domain_.compare(time, time_.data()) != 0) {
    release(false);
    time_.assign({time, time_.size()});
  }
  flow_.flush_later(*this);
  records_ += batch.count;
  volume_ += batch.count;
  edge_.bulky = volume_ >= flow_.tuning().bulky_records;
  deal(batch);
  if (batch.bytes > kBufferBytes) [[unlikely]] {
    release(false);  // Or it could sit on a huge record for each worker, whatever the budget.
  }
}

void RouterCore::ship(std::size_t to, Sealed batch, bool may_run) {
  if (batch.count == 0) {
    return;
  }
  if (may_run && to == flow_.fabric().index()) {
    edge_.deliver(time_.data(), std::move(batch));
  } else {
    edge_.send(to, time_.data(), std::move(batch));
  }
}

void RouterCore::ship_sorted(Sealed batch, std::span<const Portion> portions) {
  edge_.send_portions(time_.data(), std::move(batch), portions);
}

void RouterCore::emptied() {
  records_ = 0;
  gate_.restart();
  if (std::exchange(counted_, false)) {
    flow_.update(edge_.location(), time_.data(), -1);
  }
}

void RouterCore::release(bool may_run) {
  if (records_ != 0) {
    emptied();
    ship_rest(may_run);
  }
}

bool RouterCore::waits() {
  if (!(sorts_ || gate_.watches()) || records_ == 0 || volume_ < flow_.tuning().bulky_records) {
    return false;
  }
  // Among many workers, what a source has left over when it pauses would be a message for each. An
  // input's owner may never step again, though.
  const auto goes_on = [this](const Operator* producer) {
    if (producer->records_fed != 0 || !producer->logic || producer->relay != nullptr) {
      return false;
    }
    if (!producer->blocked() && producer->activator.queued()) {
      flow_.run_again();
      return true;
    }
    return producer->blocked();
  };
  const bool expected = gate_.expects(flow_, time_.data()) ||
                        (sorts_ && std::ranges::any_of(edge_.throttled, goes_on));
  return gate_.holds(flow_, expected, records_);
}

void RouterCore::flush() {
  if (!waits()) {
    volume_ /= 2;
    return release(true);
  }
  if (!std::exchange(counted_, true)) {
    flow_.update(edge_.location(), time_.data(), 1);
  }
  flow_.defer(shared_from_this());
}

bool RouterCore::resume() {
  if (counted_) {
    flush();
  }
  return true;
}

}  // namespace millrace::detail
