// NEXMark's queries. Those that the benchmark runs send records, and the others lines of text.
#pragma once

#include "rows.hpp"

namespace nexmark {

using Lines = mr::Stream<std::string>;
template <class T>
using Updates = mr::Stream<mr::Update<T>>;

/// auction, bidder, price, date_time and extra.
using ShortBid = std::tuple<Id, Id, Price, Time, std::string>;
inline constexpr auto kShort =
    mr::get<&Bid::auction, &Bid::bidder, &Bid::price, &Bid::date_time, &Bid::extra>();
inline constexpr auto kPrice = mr::get<&Bid::price>();

inline bool is_local(std::string_view state) {
  return state == "OR" || state == "ID" || state == "CA";
}

// records.cpp: a bid at a time.
Lines q0(const Events& events);
Lines q1(const Events& events);
Lines q2(const Events& events);
/// Also writes the bids to `folder`.
Lines q10(const Events& events, const std::string& folder);
Lines q13(const Events& events);
Lines q14(const Events& events);
Lines q21(const Events& events);
Lines q22(const Events& events);

// joins.cpp
mr::Stream<std::tuple<std::string, std::string, std::string, Id>> q3(const Events& events);
Updates<std::pair<std::uint64_t, double>> q4(const Events& events);
Lines q6(const Events& events);
mr::Stream<std::tuple<Id, std::string, Price>> q8(const Events& events);
Updates<std::pair<Auction, ShortBid>> q9(const Events& events);
Lines q20(const Events& events);

// windows.cpp
mr::Stream<std::tuple<std::uint64_t, Id, std::uint64_t>> q5(const Events& events);
mr::Stream<ShortBid> q7(const Events& events);
Lines q11(const Events& events);
Lines q12(const Events& events);

// totals.cpp
using Count = std::uint64_t;
using Statistics = std::tuple<Count, Count, Count, Count, Price, Price, double, Price>;
Updates<std::string> q15(const Events& events);
Updates<std::string> q16(const Events& events);
Updates<std::pair<std::pair<Id, Day>, Statistics>> q17(const Events& events);
Updates<Bid> q18(const Events& events);
Updates<Bid> q19(const Events& events);

template <class T>
Updates<std::string> as_lines(const Updates<T>& updates) {
  return updates.map(
      [](const auto& update) { return std::pair(row(update.first), update.second); });
}

/// Query 3, 5 or 8 over generated events, with loops and standard containers.
std::vector<std::string> run_sequential(std::uint64_t query, const Mix& mix, std::uint64_t events);

}  // namespace nexmark
