// `nexmark-q*`: the example's queries. Each round is an epoch of `events` events, which are made
// while the clock stands still. bench/peers/dbsp does the same.
#include "nexmark/queries.hpp"
#include "workers.hpp"

namespace bench::auctions {

using namespace nexmark;

/// One kind of event on its way in.
template <class T>
struct Feed {
  void send() {
    for (const T& event : waiting) input.send(event);
  }
  std::vector<T> waiting;
  mr::Input<T> input;
};

/// What a result adds to the checksum. A retraction takes that back.
template <class T>
u64 weigh(const T& result) {
  return hash(hash(result));
}
template <class T>
u64 weigh(const mr::Update<T>& update) {
  return hash(hash(update.first)) * static_cast<u64>(update.second);
}

Report measure(const Args& args, mr::Worker& worker) {
  const u64 query = args.number("query");
  const u64 events = args.number("events");
  const bool reads_persons = query == 3 || query == 8;
  const bool reads_auctions = reads_persons || query == 4 || query == 9;
  Report report;
  std::tuple<Feed<Person>, Feed<Auction>, Feed<Bid>> feeds;
  const auto each_feed = [&](auto action) {
    std::apply([&](auto&... feed) { (action(feed), ...); }, feeds);
  };
  mr::Probe<> probe;
  mr::Barrier barrier(worker);
  auto flow = worker.dataflow("nexmark", [&](mr::Scope<>& scope) {
    const Events all =
        std::apply([&](auto&... feed) { return Events{scope.from(feed.input)...}; }, feeds);
    const auto check = [&](u64 number, auto build) {
      if (number != query) return;
      build(all)
          .inspect([&](const auto& result) { report.checksum += weigh(result); })
          .probe(probe);
    };
    check(3, q3);
    check(4, q4);
    check(5, q5);
    check(7, q7);
    check(8, q8);
    check(9, q9);
    check(17, q17);
    check(19, q19);
  });
  for (u64 round = 0, rounds = args.number("rounds"); round < rounds; ++round) {
    each_feed([](auto& feed) { feed.waiting.clear(); });
    for (u64 number = round * events + worker.index(); number < (round + 1) * events;
         number += worker.peers()) {
      const u64 place = number % 50;
      if (place == 0 ? reads_persons : place <= 3 ? reads_auctions : !reads_persons) {
        std::visit(
            [&]<class T>(T event) { std::get<Feed<T>>(feeds).waiting.push_back(std::move(event)); },
            make_event(kUsual, number));
      }
    }
    barrier.wait();
    const Stopwatch watch;
    const mr::Epoch next = (round + 1) * events / kUsual.events_per_ms;
    each_feed([&](auto& feed) {
      feed.send();
      round + 1 == rounds ? feed.input.close() : feed.input.advance_to(next);
    });
    round + 1 == rounds ? void(flow.wait()) : void(worker.run_until(probe, next));
    barrier.wait();
    report.ns += watch.ns();
  }
  return report;
}

void run(const Args& args) {
  execute(args, [&](mr::Worker& worker) { return measure(args, worker); });
}

const Workload workload("nexmark", run);

}  // namespace bench::auctions
