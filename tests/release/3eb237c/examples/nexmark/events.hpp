// Auction events in the style of the NEXMark benchmark. Each is a function of its number alone, so
// any number of workers can share the work of making them.
#pragma once

#include <millrace/millrace.hpp>

namespace nexmark {

namespace mr = millrace;
using Id = std::uint64_t;
using Milliseconds = std::uint64_t;

struct Person {
  Id id;
  std::string name;
  std::string city;
  std::string state;
  Milliseconds time;
};

struct Auction {
  Id id;
  Id seller;
  std::uint64_t category;
  std::uint64_t reserve;
  Milliseconds time;
};

struct Bid {
  Id auction;
  Id bidder;
  std::uint64_t price;
  Milliseconds time;
};

using Event = std::variant<Person, Auction, Bid>;

/// Events come one a millisecond, and are out of order by up to this much.
inline constexpr Milliseconds kDisorder = 500;

// The queries' parameters.
inline constexpr std::uint64_t kWantedCategory = 10;
inline constexpr Milliseconds kWindow = 10'000;
inline constexpr Milliseconds kSlide = 2'000;
inline bool is_local(std::string_view state) {
  return state == "OR" || state == "ID" || state == "CA";
}

/// Of each 50 events, 1 is a person, 3 are auctions and 46 are bids.
Event make_event(std::uint64_t number);

/// A query's results as lines of text.
using Rows = std::vector<std::string>;

/// Runs query 3, 5 or 8 over the first `events` events, and returns this worker's results.
Rows run_dataflow(mr::Worker& worker, std::uint64_t query, std::uint64_t events);
/// The same with loops and standard containers.
Rows run_sequential(std::uint64_t query, std::uint64_t events);

/// The fields, with tabs between them.
template <class... Fields>
std::string row(const Fields&... fields) {
  const auto text = []<class Field>(const Field& field) {
    if constexpr (std::integral<Field>) {
      return std::to_string(field);
    } else {
      return std::string(field);
    }
  };
  std::string line = ((text(fields) + '\t') + ...);
  line.pop_back();
  return line;
}

}  // namespace nexmark
