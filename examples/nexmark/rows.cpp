#include "rows.hpp"

#include <charconv>

namespace nexmark {
namespace {

/// Appends the last `width` digits of `number`, and then `end`.
void append_digits(std::string& line, std::int64_t number, std::size_t width, char end) {
  line.append(std::to_string(10'000 + number % 10'000), 5 - width).push_back(end);
}

}  // namespace

void append(std::string& line, std::string_view text) {
  constexpr std::string_view kSpecial = "\t\n\r\\";
  for (const char letter : text) {
    if (letter <= '\r' || letter == '\\') {
      if (const std::size_t special = kSpecial.find(letter); special != kSpecial.npos) {
        line.append({'\\', "tnr\\"[special]});
        continue;
      }
    }
    line += letter;
  }
  line += '\t';
}

void append(std::string& line, std::uint64_t number) {
  line.append(std::to_string(number)).push_back('\t');
}

void append(std::string& line, double number) {
  std::array<char, 64> text{};
  char* const end = std::to_chars(text.begin(), text.end(), number, std::chars_format::fixed).ptr;
  line.append(text.data(), end).push_back('\t');
}

void append(std::string& line, Thousandths number) {
  line.append(std::to_string(number.count / 1000)).push_back('.');
  append_digits(line, static_cast<std::int64_t>(number.count % 1000), 3, '\t');
}

void append(std::string& line, Day day) {
  const std::chrono::year_month_day date(day);
  append_digits(line, static_cast<int>(date.year()), 4, '-');
  append_digits(line, static_cast<unsigned>(date.month()), 2, '-');
  append_digits(line, static_cast<unsigned>(date.day()), 2, '\t');
}

void append(std::string& line, Minute minute) {
  const std::chrono::hh_mm_ss clock(minute - std::chrono::floor<std::chrono::days>(minute));
  append_digits(line, clock.hours().count(), 2, ':');
  append_digits(line, clock.minutes().count(), 2, '\t');
}

void append(std::string& line, Time time) {
  const Minute minute = std::chrono::floor<std::chrono::minutes>(time);
  append(line, std::chrono::floor<std::chrono::days>(time));
  line.back() = ' ';
  append(line, minute);
  line.back() = ':';
  append_digits(line, (time - minute) / 1s, 2, '.');
  append_digits(line, (time - minute).count() % 1000, 3, '\t');
}

void append(std::string& line, const mr::View<Auction>& auction) {
  const auto [id, item, about, initial, reserve, at, expires, seller, category, extra] = auction;
  append(line, std::tie(id, item, about, initial, reserve, at, expires, seller, category, extra));
}

void append(std::string& line, const mr::View<Bid>& bid) {
  const auto [auction, bidder, price, channel, url, at, extra] = bid;
  append(line, std::tie(auction, bidder, price, channel, url, at, extra));
}

}  // namespace nexmark
