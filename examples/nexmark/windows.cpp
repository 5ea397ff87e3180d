// The queries over windows of bids.
#include "queries.hpp"

namespace nexmark {

// Which auctions had the most bids in each window?
mr::Stream<std::tuple<std::uint64_t, Id, std::uint64_t>> q5(const Events& events) {
  using Bids = mr::Windowed<Id, Count, Time>;
  // A window's counts share a time, so an operator that works on each time works on each window.
  return events.bids.by_key<&Bid::auction>()
      .sliding<&Bid::date_time>(10s, 2s)
      .count()
      .by_key([](const Bids& bids) { return bids.window.end.time_since_epoch().count(); })
      .summarize(mr::agg::argmax(mr::get<&Bids::value>()))
      .flat_map<std::tuple<std::uint64_t, Id, Count>>([](const auto& most, auto& out) {
        for (const Bids& bids : most.second) {
          out.give(static_cast<std::uint64_t>(most.first), bids.key, bids.value);
        }
      });
}

// Which bids were the highest of each window?
mr::Stream<ShortBid> q7(const Events& events) {
  return events.bids.by_key([](mr::View<Bid>) { return 0; })
      .tumbling<&Bid::date_time>(10s)
      .summarize(mr::agg::argmax(kPrice, kShort))
      .flat_map<ShortBid>([](const auto& highest, auto& out) {
        for (const auto [key, window, bids] = highest; const auto& bid : bids) {
          out.give(bid);
        }
      });
}

// How many bids did each bidder make in each session?
Lines q11(const Events& events) {
  return events.bids.by_key<&Bid::bidder>().sessions<&Bid::date_time>(10s).count().map(
      [](const auto& bids) {
        return row(bids.key, bids.value, bids.window.start, bids.window.end);
      });
}

// The same for each 10 seconds by the clock.
Lines q12(const Events& events) {
  return events.bids.processing_time().by_key<&Bid::bidder>().tumbling(10'000).count().map(
      [](const auto& bids) { return row(bids.key, bids.value); });
}

}  // namespace nexmark
