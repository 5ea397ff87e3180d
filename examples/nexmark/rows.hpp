// Results as lines of text.
#pragma once

#include "events.hpp"

namespace nexmark {

using Minute = std::chrono::sys_time<std::chrono::minutes>;

/// A number with three decimal places.
struct Thousandths {
  std::uint64_t count;
};

// Each appends its fields, and a tab after each. In text, a tab, a line ending and a backslash are
// written as in C.
void append(std::string& line, std::string_view text);
void append(std::string& line, std::uint64_t number);
void append(std::string& line, double number);
void append(std::string& line, Thousandths number);
void append(std::string& line, Time time);
void append(std::string& line, Day day);
/// Without its day.
void append(std::string& line, Minute minute);
void append(std::string& line, const mr::View<Auction>& auction);
void append(std::string& line, const mr::View<Bid>& bid);

template <class Tuple>
  requires requires { std::tuple_size<Tuple>::value; }
void append(std::string& line, const Tuple& fields) {
  std::apply([&](const auto&... field) { (append(line, field), ...); }, fields);
}

inline constexpr auto row = [](const auto&... fields) {
  std::string line;
  (append(line, fields), ...);
  line.pop_back();
  return line;
};

}  // namespace nexmark
