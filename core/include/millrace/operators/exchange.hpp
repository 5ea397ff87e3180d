// Moving records between workers.
#pragma once

#include <millrace/containers/hash.hpp>
#include <millrace/containers/partition.hpp>
#include <millrace/operators/stateless.hpp>

namespace millrace::detail {

/// Sends each whole batch to one worker, or to all.
std::shared_ptr<Receiver> make_batch_router(Edge& edge, std::optional<std::size_t> worker);

/// Fills a batch for each worker in place. It holds none of them between activations.
template <class T, class Time, class Route>
class Router final : public Receiver, private Flushable {
 public:
  Router(Edge& edge, Route&& route)
      : edge_(&edge),
        flow_(&edge.consumer().dataflow),
        pool_(&flow_->fabric().pool()),
        route_(std::move(route)),
        partition_(flow_->fabric().peers()) {}

  void push(const Word* time, const RawBatch& batch) override {
    if (const Time now = decode<Time>(time); now != time_) {
      ship_rest(false);
      time_ = now;
    }
    flow_->flush_later(*this);
    partition_.deal(batch, route_, *pool_, [this](std::size_t to, Sealed full) {
      edge_->send(to, encode(time_).data(), std::move(full));
    });
  }

 private:
  void flush() override { ship_rest(true); }

  void ship_rest(bool may_run) {
    // Starting with the next worker spreads the load, and leaves this worker's own part for last.
    const std::span<Filler<T>> fillers = partition_.fillers();
    const std::size_t own = flow_->fabric().index();
    for (std::size_t i = 0, to = own; i < fillers.size(); ++i) {
      to = to + 1 == fillers.size() ? 0 : to + 1;
      if (!fillers[to].is_open()) {
        continue;
      }
      Sealed batch = fillers[to].seal();
      if (batch.count == 0) {
        continue;
      }
      if (to == own && may_run) {
        edge_->deliver(encode(time_).data(), std::move(batch));
      } else {
        edge_->send(to, encode(time_).data(), std::move(batch));
      }
    }
  }

  Edge* edge_;
  Dataflow* flow_;
  Pool* pool_;
  Route route_;
  Time time_{};
  Partition<T> partition_;
};

template <class T, class Time>
class ExchangeOperators {
 public:
  /// Sends each record to worker `route(record) % peers`. Records from one worker to another keep
  /// their order.
  template <class F>
  Stream<T, Time> exchange(F route, Where where = Where::current()) const {
    static_assert(RecordFunction<F, T>, "exchange's function takes one record, as View<T> or auto");
    static_assert(std::integral<ResultOf<F, T>>,
                  "exchange's function returns an integer; to route by any key, use exchange_by");
    return routed({"Exchange", where}, [&](Edge& edge) -> std::shared_ptr<Receiver> {
      return std::make_shared<Router<T, Time, F>>(edge, std::move(route));
    });
  }

  /// Sends records with equal `key(record)` to the same worker, by its `hash`.
  template <class F>
  Stream<T, Time> exchange_by(F key, Where where = Where::current()) const {
    static_assert(RecordFunction<F, T>,
                  "exchange_by's function takes one record, as View<T> or auto");
    return exchange(
        [of = std::move(key)](Argument<T> record) mutable { return millrace::hash(of(record)); },
        where);
  }

  /// Sends all records to one worker, without copying them.
  Stream<T, Time> gather(std::size_t worker = 0, Where where = Where::current()) const {
    if (worker >= self(this).scope().peers()) {
      fail("gather names a worker that does not exist: an index must be below peers()");
    }
    return routed({"Gather", where}, [&](Edge& edge) { return make_batch_router(edge, worker); });
  }

  /// Sends all records to every worker. They read the same buffers.
  Stream<T, Time> broadcast(Where where = Where::current()) const {
    return routed({"Broadcast", where}, [](Edge& edge) { return make_batch_router(edge, {}); });
  }

 private:
  Stream<T, Time> routed(Name name, FunctionRef<std::shared_ptr<Receiver>(Edge&)> router) const {
    const StreamRef& input = Access::core(self(this));
    const Fabric& fabric = input->scope.building().fabric();
    require_can_travel<T>(fabric);
    if (fabric.peers() == 1) {
      return Access::make<Stream<T, Time>>(
          concatenate(input->scope, {&input, 1}, std::move(name), type_name<T>()));
    }
    const Relay relay = add_relay(input->scope, std::move(name), type_name<T>());
    feed(input->scope, *relay.edge, input, router(*relay.edge));
    return Access::make<Stream<T, Time>>(relay.output);
  }
};

}  // namespace millrace::detail
