// Moving records between workers.
//
// An exchange is a router on the sender's push path, an edge, and a relay that pushes what arrives
// on through the receiver's inlined operators. With `exchange([](int n) { return n; })` on two
// workers, a batch of 1 2 3 4 on worker 0 becomes 2 4 in its own queue and 1 3 in worker 1's. The
// buffer with 1 3 is lent, not copied, and goes back to worker 0's pool when it has been read.
//
// In a small group, the router fills a buffer for each worker. In a large one that would take
// memory for every pair, so it sorts a run of records by worker, and lends each buffer of the run
// to the clusters whose records lie in it, with one message for each. Say that 384 workers get 85
// records each of a run of 32,768: that is 8 buffers and about 31 messages. A receiver copies its
// portions from many senders into one batch.
#pragma once

#include <millrace/containers/hash.hpp>
#include <millrace/containers/partition.hpp>
#include <millrace/operators/stream_base.hpp>

namespace millrace::detail {

using MakeRouter = FunctionRef<std::shared_ptr<Receiver>(Edge&)>;

/// Sends each whole batch to one worker, or to all.
std::shared_ptr<Receiver> make_batch_router(Edge& edge, std::optional<std::size_t> worker);
/// The same to each of `workers`.
std::shared_ptr<Receiver> make_multicaster(Edge& edge, std::vector<std::size_t> workers);
inline constexpr auto make_broadcaster = [](Edge& edge) { return make_batch_router(edge, {}); };
/// Sends each whole batch to the nearest worker that has room.
std::shared_ptr<Receiver> make_balancer(Edge& edge);
/// Sends whole batches to each worker in turn.
std::shared_ptr<Receiver> make_dealer(Edge& edge);

/// What an exchange must know of its stream's type.
struct Cargo {
  std::string_view type;
  bool portable;
  Merge merge;
};
template <class T>
inline constexpr Cargo kCargo{type_name<T>(), PortableRecord<T>, merge_for<T>()};

StreamRef add_routed(const StreamRef& input, Name name, const Cargo& cargo, MakeRouter make);
/// It takes over `route`.
StreamRef add_routed(const StreamRef& input, Where where, const Cargo& cargo, Route* route);

template <class T, class Time>
Stream<T, Time> add_batch_exchange(const Stream<T, Time>& input, Name name, MakeRouter make) {
  return Access::make<Stream<T, Time>>(
      add_routed(Access::core(input), std::move(name), kCargo<T>, make));
}

template <class T, class Time>
Stream<T, Time> add_gather(const Stream<T, Time>& input, std::size_t worker, Where where) {
  if (worker >= input.scope().peers()) {
    fail("gather names a worker that does not exist: an index must be below peers()");
  }
  return add_batch_exchange(input, {"Gather", where},
                            [worker](Edge& edge) { return make_batch_router(edge, worker); });
}

template <class T, class Time, class F>
Stream<T, Time> add_exchange(const Stream<T, Time>& input, F route, Where where) {
  static_assert(RecordFunction<F, T>, "exchange's function takes one record, as View<T> or auto");
  static_assert(std::integral<ResultOf<F, T>>,
                "exchange's function returns an integer; to route by any key, use exchange_by");
  return Access::make<Stream<T, Time>>(
      add_routed(Access::core(input), where, kCargo<T>, new FusedRoute<T, F>(std::move(route))));
}

template <class T, class F>
struct HashOfKey {
  static_assert(RecordFunction<F, T>,
                "exchange_by's function takes one record, as View<T> or auto");
  [[gnu::always_inline]] std::uint64_t operator()(Argument<T> record) {
    return millrace::hash(key_of(record));
  }
  F key_of;
};

/// As `exchange_by`, with far less code. It is for operators that do more with a record than route
/// it.
template <class T, class Time, class F>
Stream<T, Time> exchange_by_key(const Stream<T, Time>& input, F key_of, Where where) {
  return Access::make<Stream<T, Time>>(
      add_routed(Access::core(input), where, kCargo<T>,
                 new KeyRoute<T, HashOfKey<T, F>>({std::move(key_of)})));
}

}  // namespace millrace::detail
