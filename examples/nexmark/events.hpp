// The events of NEXMark's auction site. Each generated one is a function of its number alone, so
// any number of workers can share the work of making them.
#pragma once

#include <millrace/millrace.hpp>

namespace nexmark {

namespace mr = millrace;
using namespace std::chrono_literals;
using Id = std::uint64_t;
using Price = std::uint64_t;
using Time = std::chrono::sys_time<std::chrono::milliseconds>;
using Day = std::chrono::sys_days;

struct Person {
  Id id;
  std::string name;
  std::string email_address;
  std::string credit_card;
  std::string city;
  std::string state;
  Time date_time;
  std::string extra;
};

struct Auction {
  Id id;
  std::string item_name;
  std::string description;
  Price initial_bid;
  Price reserve;
  Time date_time;
  Time expires;
  Id seller;
  std::uint64_t category;
  std::string extra;
};

struct Bid {
  Id auction;
  Id bidder;
  Price price;
  std::string channel;
  std::string url;
  Time date_time;
  std::string extra;
};

using Event = std::variant<Person, Auction, Bid>;

/// How events are spread over time and over ids.
struct Mix {
  std::uint64_t events_per_ms;
  std::uint64_t disorder_ms;
  std::chrono::milliseconds watermark_lag;
  std::uint64_t hot_span;     // The hot id moves on after this many.
  std::uint64_t person_odds;  // All but one in this many bidders and sellers are hot.
  std::uint64_t active_persons;
  std::uint64_t open_auctions;
};
inline constexpr Mix kDisordered{1, 500, 500ms, 16, 2, 200, 200};
/// That of the public suite.
inline constexpr Mix kUsual{10, 0, 4s, 100, 4, 1000, 100};

/// Of each 50 events, 1 is a person, 3 are auctions and 46 are bids.
Event make_event(const Mix& mix, std::uint64_t number);

struct Events {
  mr::Stream<Person> persons;
  mr::Stream<Auction> auctions;
  mr::Stream<Bid> bids;
};

/// The first `count` events, under a watermark.
Events generate(mr::Scope<>& scope, const Mix& mix, std::uint64_t count);

}  // namespace nexmark
