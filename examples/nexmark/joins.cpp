// The queries that join persons, auctions and bids.
#include "queries.hpp"

namespace nexmark {
namespace {

bool in_category_10(mr::View<Auction> auction) {
  return mr::get<&Auction::category>(auction) == 10;
}

struct Lot {
  Id id, seller;
  std::uint64_t category;
  Time opens, expires;
};
struct Offer {
  Id auction;
  Price price;
  Time at;
};
using LotAndOffer = std::pair<Lot, Offer>;
constexpr auto kOffered = [](const LotAndOffer& both) { return both.second.price; };

/// The bids that were made while their auctions were open.
mr::Stream<LotAndOffer> valid_bids(const Events& events) {
  const auto lots = events.auctions.map([](mr::View<Auction> auction) {
    const auto [id, item, about, initial, reserve, at, expires, seller, category, extra] = auction;
    return Lot{id, seller, category, at, expires};
  });
  const auto offers = events.bids.map([](mr::View<Bid> bid) {
    return Offer{mr::get<&Bid::auction>(bid), kPrice(bid), mr::get<&Bid::date_time>(bid)};
  });
  return lots.by_key<&Lot::id>()
      .running()
      .join(offers.by_key<&Offer::auction>().running(),
            [](const Lot& lot, const Offer& offer) { return std::pair(lot, offer); })
      .filter([](const LotAndOffer& both) {
        return both.first.opens <= both.second.at && both.second.at <= both.first.expires;
      });
}

}  // namespace

// Who sells in category 10 in Oregon, Idaho or California?
mr::Stream<std::tuple<std::string, std::string, std::string, Id>> q3(const Events& events) {
  const auto locals =
      events.persons
          .filter([](mr::View<Person> person) { return is_local(mr::get<&Person::state>(person)); })
          .map(mr::get<&Person::id, &Person::name, &Person::city, &Person::state>());
  const auto wanted =
      events.auctions.filter(in_category_10).map(mr::get<&Auction::seller, &Auction::id>());
  const auto first = [](const auto& fields) { return std::get<0>(fields); };
  return locals.by_key(first).running().join(
      wanted.by_key(first).running(), [](const auto& person, const auto& auction) {
        const auto [id, name, city, state] = person;
        return std::tuple(name, city, state, std::get<1>(auction));
      });
}

// What is the mean winning price in each category? A higher bid retracts the one before.
Updates<std::pair<std::uint64_t, double>> q4(const Events& events) {
  return valid_bids(events)
      .by_key([](const LotAndOffer& both) { return std::pair(both.first.id, both.first.category); })
      .updating()
      .summarize(mr::agg::max(kOffered))
      .updates_by_key([](const auto& best) { return best.first.second; })
      .summarize(mr::agg::mean([](const auto& best) { return best.second; }));
}

// What did each seller's last eleven auctions bring? An auction's bids meet when it expires.
Lines q6(const Events& events) {
  return valid_bids(events)
      .delay([](mr::Epoch, const LotAndOffer& both) -> mr::Epoch {
        return both.first.expires.time_since_epoch().count();
      })
      .by_key([](const LotAndOffer& both) { return std::pair(both.first.id, both.first.seller); })
      .summarize(mr::agg::max(kOffered))
      .by_key([](const auto& best) { return best.first.second; })
      .count_windows(11, 1)
      .summarize(mr::agg::mean([](const auto& best) { return best.second; }))
      .map([](const auto& mean) { return row(mean.key, mean.value); });
}

// Who opened an auction in the window in which they joined?
mr::Stream<std::tuple<Id, std::string, Price>> q8(const Events& events) {
  const auto joined = events.persons.map(mr::get<&Person::id, &Person::date_time, &Person::name>());
  const auto opened =
      events.auctions.map(mr::get<&Auction::seller, &Auction::date_time, &Auction::reserve>());
  const auto id = [](const auto& fields) { return std::get<0>(fields); };
  const auto ms = [](const auto& fields) { return std::get<1>(fields).time_since_epoch().count(); };
  return joined.by_key(id)
      .tumbling(10'000, ms)
      .join(opened.by_key(id).tumbling(10'000, ms), [](const auto& person, const auto& auction) {
        return std::tuple(std::get<0>(person), std::get<2>(person), std::get<2>(auction));
      });
}

// Which bid wins each auction?
Updates<std::pair<Auction, ShortBid>> q9(const Events& events) {
  const auto auction_of = [](const auto& bid) { return std::get<0>(bid); };
  return events.auctions.by_key<&Auction::id>()
      .running()
      .join(
          events.bids.map(kShort).by_key(auction_of).running(),
          [](mr::View<Auction> auction, mr::View<ShortBid> bid) { return std::pair(auction, bid); })
      .filter([](const auto& both) {
        const auto [opens, expires] = mr::get<&Auction::date_time, &Auction::expires>()(both.first);
        return opens <= std::get<Time>(both.second) && std::get<Time>(both.second) <= expires;
      })
      .by_key([](const auto& both) { return std::get<0>(both.second); })
      .updating()
      .keep_last([](const auto& both) {
        return std::pair(std::get<2>(both.second), -std::get<Time>(both.second).time_since_epoch());
      });
}

// Each bid in category 10, with its auction.
Lines q20(const Events& events) {
  return events.bids.by_key<&Bid::auction>().running().join(
      events.auctions.filter(in_category_10).by_key<&Auction::id>().running(), row);
}

}  // namespace nexmark
