#include <millrace/dataflow/dataflow.hpp>
#include <millrace/dataflow/gate.hpp>
#include <millrace/operators/exchange.hpp>

#include <algorithm>

namespace millrace::detail {
namespace {

/// Deals records by their keys. It ships those that fill no buffer when the time changes, and when
/// its producer returns unless a `Gate` says that more is coming.
class Router final : public Receiver,
                     public Deferred,
                     public std::enable_shared_from_this<Router>,
                     public Partition::Sink,
                     private Flushable {
 public:
  Router(Edge& edge, std::unique_ptr<Route> route, const StreamCore& input);
  void push(const Word* time, const RawBatch& batch) override;

 private:
  /// Has it wait for the exchanges whose records come to it.
  void watch_upstream(const StreamCore& input);
  void deal(const RawBatch& batch);
  void ship_full(std::size_t to, Sealed batch) override { ship(to, std::move(batch), false); }
  /// With `may_run`, no user code is on the stack.
  void ship(std::size_t to, Sealed batch, bool may_run);
  void ship_rest(bool may_run);
  void release(bool may_run);
  /// All that it had has left.
  void emptied();
  bool waits();
  void flush() override;
  bool resume() override;

  Edge& edge_;
  Dataflow& flow_;
  const TimeDomain& domain_;
  std::unique_ptr<Route> route_;
  std::optional<Partition> partition_;
  std::unique_ptr<Sorter> sorter_;  // In place of that, among many workers.
  Sealed lone_;                     // A first record is its own batch, unless more follow.
  std::uint16_t lone_to_ = 0;
  SmallVec<Word> time_;
  Gate gate_;
  std::size_t records_ = 0;  // Since it was last empty.
  std::size_t volume_ = 0;   // Of late.
  bool counted_ = false;     // It holds `time_`.
};

Router::Router(Edge& edge, std::unique_ptr<Route> route, const StreamCore& input)
    : edge_(edge),
      flow_(edge.consumer().dataflow),
      domain_(flow_.tracker().domain(edge.location())),
      route_(std::move(route)) {
  Fabric& fabric = flow_.fabric();
  if (fabric.peers() >= flow_.tuning().sorts_from) {
    sorter_ = std::make_unique<Sorter>(*route_, fabric.peers(), fabric.shortcuts().by_cluster,
                                       fabric.pool());
  } else {
    partition_.emplace(route_->layout, fabric.peers(), fabric.pool(), *this);
  }
  edge.accept_remote(sorter_ ? Edge::Traffic::sorted : Edge::Traffic::batches);
  time_.resize(domain_.words);
  domain_.write_minimum(time_.data());
  watch_upstream(input);
}

// Operators are built after all that they read, but for a back edge, which has a gate of its own.
void Router::watch_upstream(const StreamCore& input) {
  constexpr std::size_t kMostVisited = 64;
  SmallVec<Operator*, 8> found;
  found.assign(input.producers);
  const Tracker& tracker = flow_.tracker();
  for (std::size_t i = 0; i < found.size() && i < kMostVisited; ++i) {
    for (Edge* edge : found[i]->inputs) {
      if (edge->back_edge || &tracker.domain(edge->location()) != &domain_) {
        continue;
      }
      if (edge->remote()) {
        gate_.watch(*edge);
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

void Router::push(const Word* time, const RawBatch& batch) {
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

void Router::ship(std::size_t to, Sealed batch, bool may_run) {
  if (batch.count == 0) {
    return;
  }
  if (may_run && to == flow_.fabric().index()) {
    edge_.deliver(time_.data(), std::move(batch));
  } else {
    edge_.send(to, time_.data(), std::move(batch));
  }
}

void Router::deal(const RawBatch& batch) {
  if (!sorter_) {
    if (records_ == 1 && batch.bytes <= kSmallBytes && route_->layout.destroy == nullptr) {
      std::uint64_t key = 0;
      route_->find_keys(batch, 0, 1, &key);
      lone_to_ = static_cast<std::uint16_t>(partition_->modulus().remainder(key));
      lone_ = keep(batch, flow_.fabric().pool());
      return;
    }
    if (lone_.count != 0) {
      const Sealed first = std::exchange(lone_, {});
      route_->copy({first.raw(), false, 0, {kRunPositions.data(), 1}}, &lone_to_, *partition_);
    }
    return route_->deal(batch, *partition_);
  }
  sorter_->run_bytes = std::clamp(edge_.limit() / 5 * 4, kBufferBytes, 8 * kBufferBytes);
  sorter_->add(batch);
  if (sorter_->full()) {
    ship_rest(false);
    emptied();
  }
}

void Router::ship_rest(bool may_run) {
  if (sorter_) {
    if (!sorter_->empty()) {
      sorter_->finish([this](Sealed batch, std::span<const Portion> portions) {
        edge_.send_portions(time_.data(), std::move(batch), portions);
      });
    }
    return;
  }
  if (lone_.count != 0) {
    return ship(lone_to_, std::exchange(lone_, {}), may_run);
  }
  // Starting with the next worker spreads the load, and leaves this worker's own part for last.
  const std::span<FillerCore> fillers = partition_->fillers();
  for (std::size_t i = 0, to = flow_.fabric().index(); i < fillers.size(); ++i) {
    to = to + 1 == fillers.size() ? 0 : to + 1;
    if (fillers[to].is_open()) {
      ship(to, fillers[to].seal(), may_run);
    }
  }
}

void Router::emptied() {
  records_ = 0;
  gate_.restart();
  if (std::exchange(counted_, false)) {
    flow_.update(edge_.location(), time_.data(), -1);
  }
}

void Router::release(bool may_run) {
  if (records_ != 0) {
    emptied();
    ship_rest(may_run);
  }
}

bool Router::waits() {
  if (!(sorter_ || gate_.watches()) || records_ == 0 || volume_ < flow_.tuning().bulky_records) {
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
                        (sorter_ && std::ranges::any_of(edge_.throttled, goes_on));
  return gate_.holds(flow_, expected, records_);
}

void Router::flush() {
  if (!waits()) {
    volume_ /= 2;
    return release(true);
  }
  if (!std::exchange(counted_, true)) {
    flow_.update(edge_.location(), time_.data(), 1);
  }
  flow_.defer(shared_from_this());
}

bool Router::resume() {
  if (counted_) {
    flush();
  }
  return true;
}

}  // namespace

StreamRef add_routed(const StreamRef& input, Name name, const Cargo& cargo, MakeRouter make) {
  const Fabric& fabric = input->scope.fabric();
  if (!cargo.portable && !fabric.one_process()) {
    fail_not_portable(cargo.type);
  }
  if (fabric.peers() == 1) {
    return concatenate(input->scope, {&input, 1}, std::move(name), cargo.type);
  }
  const Relay relay = add_relay(input->scope, std::move(name), cargo.type, cargo.merge);
  feed(input->scope, *relay.edge, input, make(*relay.edge));
  return relay.output;
}

StreamRef add_routed(const StreamRef& input, Where where, const Cargo& cargo, Route* route) {
  std::unique_ptr<Route> owned(route);
  return add_routed(input, {"Exchange", where}, cargo, [&](Edge& edge) {
    return std::make_shared<Router>(edge, std::move(owned), *input);
  });
}

}  // namespace millrace::detail
