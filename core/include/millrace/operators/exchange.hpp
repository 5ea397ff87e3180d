// Moving records between workers.
//
// An exchange is a router on the sender's push path, an edge, and a relay that pushes what arrives
// on through the receiver's inlined operators. In a small group, the router fills a buffer for each
// worker. In a large one it sorts a run of records by worker, and lends each buffer of the run to
// the clusters whose records lie in it, with one message for each. Say that 384 workers get 85
// records each of a run of 32,768: that is 8 buffers and about 31 messages. A receiver copies its
// portions from many senders into one batch.
#pragma once

#include <millrace/containers/hash.hpp>
#include <millrace/containers/sorter.hpp>
#include <millrace/dataflow/gate.hpp>
#include <millrace/operators/stateless.hpp>

namespace millrace::detail {

/// Sends each whole batch to one worker, or to all.
std::shared_ptr<Receiver> make_batch_router(Edge& edge, std::optional<std::size_t> worker);

/// Sends each whole batch to the nearest worker that has room.
std::shared_ptr<Receiver> make_balancer(Edge& edge);

/// Decides when a router ships the records that fill no buffer: when the time changes, and when its
/// producer returns unless a `Gate` says that more is coming.
class RouterCore : public Receiver,
                   public Deferred,
                   public std::enable_shared_from_this<RouterCore>,
                   private Flushable {
 public:
  void push(const Word* time, const RawBatch& batch) final;

 protected:
  explicit RouterCore(Edge& edge);

  virtual void deal(const RawBatch& batch) = 0;
  /// With `may_run`, no user code is on the stack.
  virtual void ship_rest(bool may_run) = 0;

  void ship(std::size_t to, Sealed batch, bool may_run);
  void ship_sorted(Sealed batch, std::span<const Portion> portions);
  /// All that it had has left as a full run.
  void emptied();

  Edge& edge_;
  Pool& pool_;
  const bool sorts_;

 private:
  friend void watch_upstream(RouterCore& router, const StreamCore& input);

  void flush() override;
  bool resume() override;
  bool waits();
  void release(bool may_run);

  Dataflow& flow_;
  const TimeDomain& domain_;
  SmallVec<Word> time_;
  Gate gate_;
  std::size_t records_ = 0;  // Since it was last empty.
  std::size_t volume_ = 0;   // Of late.
  bool counted_ = false;     // It holds `time_`.
};

/// Has the router wait for the exchanges whose records come to it.
void watch_upstream(RouterCore& router, const StreamCore& input);

template <class T, class Route>
class Router final : public RouterCore {
 public:
  Router(Edge& edge, Route&& route) : RouterCore(edge), route_(std::move(route)) {
    const Fabric& fabric = edge.consumer().dataflow.fabric();
    if (sorts_) {
      sorter_.emplace(fabric.peers(), fabric.shortcuts().by_cluster);
    } else {
      partition_.emplace(fabric.peers());
    }
  }

 private:
  void deal(const RawBatch& batch) override {
    if (!sorts_) {
      return partition_->deal(batch, route_, pool_, [this](std::size_t to, Sealed full) {
        ship(to, std::move(full), false);
      });
    }
    sorter_->run_bytes = std::clamp(edge_.limit() / 5 * 4, kBufferBytes, 8 * kBufferBytes);
    sorter_->add(batch, route_, pool_);
    if (sorter_->full()) {
      ship_rest(false);
      emptied();
    }
  }

  void ship_rest(bool may_run) override {
    if (sorts_) {
      if (!sorter_->empty()) {
        sorter_->finish(pool_, [this](Sealed batch, std::span<const Portion> portions) {
          ship_sorted(std::move(batch), portions);
        });
      }
      return;
    }
    // Starting with the next worker spreads the load, and leaves this worker's own part for last.
    const std::span<Filler<T>> fillers = partition_->fillers();
    for (std::size_t i = 0, to = edge_.consumer().dataflow.fabric().index(); i < fillers.size();
         ++i) {
      to = to + 1 == fillers.size() ? 0 : to + 1;
      if (fillers[to].is_open()) {
        ship(to, fillers[to].seal(), may_run);
      }
    }
  }

  Route route_;
  std::optional<Partition<T>> partition_;
  std::optional<Sorter<T>> sorter_;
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
      auto router = std::make_shared<Router<T, F>>(edge, std::move(route));
      watch_upstream(*router, *Access::core(self(this)));
      return router;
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

  /// Sends each whole batch to whichever worker has room for it, this one and the nearest first, so
  /// that faster workers get more. It is for uneven work that needs no key.
  Stream<T, Time> balance(Where where = Where::current()) const {
    return routed({"Balance", where}, [](Edge& edge) { return make_balancer(edge); });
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
    const Relay relay = add_relay(input->scope, std::move(name), type_name<T>(), merge_for<T>());
    feed(input->scope, *relay.edge, input, router(*relay.edge));
    return Access::make<Stream<T, Time>>(relay.output);
  }
};

}  // namespace millrace::detail
