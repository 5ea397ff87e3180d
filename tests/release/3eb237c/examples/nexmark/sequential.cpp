// The same queries with no runtime, to check the dataflows against.
#include "events.hpp"

#include <map>

namespace nexmark {
namespace {

template <class T>
void for_each_event(std::uint64_t events, auto&& visit) {
  for (std::uint64_t number = 0; number < events; ++number) {
    const Event event = make_event(number);
    if (const T* own = std::get_if<T>(&event)) {
      visit(*own);
    }
  }
}

Rows seller_rows(std::uint64_t query, std::uint64_t events) {
  std::map<Id, Person> by_id;
  for_each_event<Person>(events, [&](const Person& person) { by_id[person.id] = person; });
  Rows rows;
  for_each_event<Auction>(events, [&](const Auction& auction) {
    const auto found = by_id.find(auction.seller);
    if (found == by_id.end()) {
      return;
    }
    const Person& seller = found->second;
    if (query == 3 && is_local(seller.state) && auction.category == kWantedCategory) {
      rows.push_back(row(seller.name, seller.city, seller.state, auction.id));
    }
    if (query == 8 && seller.time / kWindow == auction.time / kWindow) {
      rows.push_back(row(seller.id, seller.name, auction.reserve));
    }
  });
  return rows;
}

Rows hot_item_rows(std::uint64_t events) {
  std::map<Milliseconds, std::map<Id, std::uint64_t>> counts_by_end;
  for_each_event<Bid>(events, [&](const Bid& bid) {
    for (auto end = (bid.time / kSlide + 1) * kSlide; end <= bid.time + kWindow; end += kSlide) {
      ++counts_by_end[end][bid.auction];
    }
  });
  Rows rows;
  for (const auto& [end, counts] : counts_by_end) {
    std::uint64_t most = 0;
    for (const auto& [auction, count] : counts) {
      most = std::max(most, count);
    }
    for (const auto& [auction, count] : counts) {
      if (count == most) {
        rows.push_back(row(end, auction, count));
      }
    }
  }
  return rows;
}

}  // namespace

Rows run_sequential(std::uint64_t query, std::uint64_t events) {
  return query == 5 ? hot_item_rows(events) : seller_rows(query, events);
}

}  // namespace nexmark
