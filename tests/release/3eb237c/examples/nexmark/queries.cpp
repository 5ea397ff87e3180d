// NEXMark's queries 3, 5 and 8 as dataflows.
#include "events.hpp"

namespace nexmark {
namespace {

using Events = mr::Stream<Event>;

/// The events of one kind, by its place in `Event`.
template <std::size_t Kind>
auto only(const Events& events) {
  return events.flat_map<std::variant_alternative_t<Kind, Event>>(
      [](const mr::View<Event>& event, auto& out) {
        if (event.index() == Kind) {
          out.give(std::get<Kind>(event));
        }
      });
}
auto persons(const Events& events) { return only<0>(events); }
auto auctions(const Events& events) { return only<1>(events); }
auto bids(const Events& events) { return only<2>(events); }

template <class T>
constexpr auto kTimeOf = [](mr::View<T> record) { return mr::get<&T::time>(record); };

Milliseconds event_time(const mr::View<Event>& event) {
  return std::visit([](const auto& own) { return kTimeOf<mr::Owned<decltype(own)>>(own); }, event);
}

// Query 3: who sells in the wanted category in Oregon, Idaho or California?
mr::Stream<std::string> local_sellers(const Events& events) {
  const auto locals = persons(events).filter(
      [](mr::View<Person> person) { return is_local(mr::get<&Person::state>(person)); });
  const auto wanted = auctions(events).filter(
      [](const Auction& auction) { return auction.category == kWantedCategory; });
  return locals.by_key<&Person::id>().running().join(
      wanted.by_key<&Auction::seller>().running(),
      [](mr::View<Person> person, const Auction& auction) {
        const auto [id, name, city, state, time] = person;
        return row(name, city, state, auction.id);
      });
}

// Query 5: which auctions had the most bids in each window?
mr::Stream<std::string> hot_items(const Events& events) {
  using Count = mr::Windowed<Id, std::uint64_t>;
  const auto counts =
      bids(events).by_key<&Bid::auction>().sliding(kWindow, kSlide, kTimeOf<Bid>).count();
  // A window's counts share a time, so operators that work on each time work on each window.
  const auto most = counts.top_k(1, [](const Count& count) { return count.value; });
  return counts.by_key<&Count::value>().join(most.by_key<&Count::value>(),
                                             [](const Count& count, const Count& /*most*/) {
                                               return row(count.window.end, count.key, count.value);
                                             });
}

// Query 8: who opened an auction in the window in which they joined?
mr::Stream<std::string> new_sellers(const Events& events) {
  const auto joined = persons(events).by_key<&Person::id>().tumbling(kWindow, kTimeOf<Person>);
  const auto opened =
      auctions(events).by_key<&Auction::seller>().tumbling(kWindow, kTimeOf<Auction>);
  return joined.join(opened, [](mr::View<Person> person, const Auction& auction) {
    return row(auction.seller, mr::get<&Person::name>(person), auction.reserve);
  });
}

}  // namespace

Rows run_dataflow(mr::Worker& worker, std::uint64_t query, std::uint64_t events) {
  const auto build = query == 3 ? local_sellers : query == 5 ? hot_items : new_sellers;
  Rows rows;
  mr::Input<Event> input;
  auto flow = worker.dataflow("nexmark", [&](mr::Scope<>& scope) {
    const auto [on_time, late] = scope.from(input).watermark(event_time, kDisorder);
    late.inspect([](const auto& /*event*/) { throw mr::Error("an event came too late"); });
    build(on_time).inspect([&](std::string_view line) { rows.emplace_back(line); });
  });
  for (std::uint64_t number = worker.index(); number < events; number += worker.peers()) {
    input.send(make_event(number));
  }
  flow.wait();
  return rows;
}

}  // namespace nexmark
