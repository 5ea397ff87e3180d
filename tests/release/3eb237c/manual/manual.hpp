// What the manual's excerpts need around them. `manual NAME [runtime flags]` runs one program.
#pragma once

#include <millrace/millrace.hpp>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <map>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

namespace mr = millrace;
using namespace std::chrono_literals;
using U64 = std::uint64_t;
using Lines = std::vector<std::string>;

/// Defining one at namespace scope adds a program.
struct Program {
  Program(const char* name, void (*run)(const mr::Config&));
};

/// The values with spaces between them.
std::string words(const auto& first, const auto&... rest) {
  std::ostringstream text;
  text << first;
  ((text << ' ' << rest), ...);
  return text.str();
}

/// Prints the lines of all workers, in an order that does not depend on timing.
void print_sorted(const std::vector<Lines>& by_worker);
