// Queries 3, 5 and 8 with no runtime, to check the dataflows against.
#include "queries.hpp"

#include <map>

namespace nexmark {
namespace {

using Rows = std::vector<std::string>;
using Milliseconds = std::uint64_t;
constexpr Milliseconds kWindow = 10'000;
constexpr Milliseconds kSlide = 2'000;

Milliseconds time_of(const auto& event) { return event.date_time.time_since_epoch().count(); }

template <class T>
void for_each_event(const Mix& mix, std::uint64_t events, auto&& visit) {
  for (std::uint64_t number = 0; number < events; ++number) {
    const Event event = make_event(mix, number);
    if (const T* own = std::get_if<T>(&event)) {
      visit(*own);
    }
  }
}

Rows seller_rows(std::uint64_t query, const Mix& mix, std::uint64_t events) {
  std::map<Id, Person> by_id;
  for_each_event<Person>(mix, events, [&](const Person& person) { by_id[person.id] = person; });
  Rows rows;
  for_each_event<Auction>(mix, events, [&](const Auction& auction) {
    const auto found = by_id.find(auction.seller);
    if (found == by_id.end()) {
      return;
    }
    const Person& seller = found->second;
    if (query == 3 && is_local(seller.state) && auction.category == 10) {
      rows.push_back(row(seller.name, seller.city, seller.state, auction.id));
    }
    if (query == 8 && time_of(seller) / kWindow == time_of(auction) / kWindow) {
      rows.push_back(row(seller.id, seller.name, auction.reserve));
    }
  });
  return rows;
}

Rows hot_item_rows(const Mix& mix, std::uint64_t events) {
  std::map<Milliseconds, std::map<Id, std::uint64_t>> counts_by_end;
  for_each_event<Bid>(mix, events, [&](const Bid& bid) {
    for (auto end = (time_of(bid) / kSlide + 1) * kSlide; end <= time_of(bid) + kWindow;
         end += kSlide) {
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

Rows run_sequential(std::uint64_t query, const Mix& mix, std::uint64_t events) {
  return query == 5 ? hot_item_rows(mix, events) : seller_rows(query, mix, events);
}

}  // namespace nexmark
