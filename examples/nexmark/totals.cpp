// The queries whose results change with each bid.
#include "queries.hpp"

namespace nexmark {
namespace {

namespace agg = mr::agg;

Day day_of(mr::View<Bid> bid) {
  return std::chrono::floor<std::chrono::days>(mr::get<&Bid::date_time>(bid));
}

struct InRank {
  bool operator()(mr::View<Bid> bid) const {
    return rank == (kPrice(bid) < 10'000 ? 1 : kPrice(bid) < 1'000'000 ? 2 : 3);
  }
  int rank;
};

/// `first`, and then bids, bidders and auctions: in all, and for each rank of price.
Updates<std::string> by_rank(const auto& keyed, const auto&... first) {
  const auto bids = agg::count();
  const auto bidders = agg::count_distinct(mr::get<&Bid::bidder>());
  const auto auctions = agg::count_distinct(mr::get<&Bid::auction>());
  constexpr InRank kLow{1}, kMiddle{2}, kHigh{3};
  return as_lines(keyed.updating().summarize(
      first..., bids, bids.where(kLow), bids.where(kMiddle), bids.where(kHigh),    //
      bidders, bidders.where(kLow), bidders.where(kMiddle), bidders.where(kHigh),  //
      auctions, auctions.where(kLow), auctions.where(kMiddle), auctions.where(kHigh)));
}

}  // namespace

// What happened on each day?
Updates<std::string> q15(const Events& events) { return by_rank(events.bids.by_key(day_of)); }

// The same for each channel, with its latest minute.
Updates<std::string> q16(const Events& events) {
  return by_rank(events.bids.by_key([](mr::View<Bid> bid) {
    return std::pair(mr::get<&Bid::channel>(bid), day_of(bid));
  }),
                 agg::max([](mr::View<Bid> bid) {
                   return std::chrono::floor<std::chrono::minutes>(mr::get<&Bid::date_time>(bid));
                 }));
}

// What was bid for each auction on each day?
Updates<std::pair<std::pair<Id, Day>, Statistics>> q17(const Events& events) {
  const auto bids = agg::count();
  return events.bids
      .by_key([](mr::View<Bid> bid) { return std::pair(mr::get<&Bid::auction>(bid), day_of(bid)); })
      .updating()
      .summarize(bids, bids.where(InRank{1}), bids.where(InRank{2}), bids.where(InRank{3}),
                 agg::min(kPrice), agg::max(kPrice), agg::mean(kPrice), agg::sum(kPrice));
}

// What was each bidder's last bid on each auction?
Updates<Bid> q18(const Events& events) {
  return events.bids.by_key<&Bid::bidder, &Bid::auction>().updating().keep_last(
      mr::get<&Bid::date_time>());
}

// What are the ten highest bids of each auction?
Updates<Bid> q19(const Events& events) {
  return events.bids.by_key<&Bid::auction>().updating().top_k(10, kPrice);
}

}  // namespace nexmark
