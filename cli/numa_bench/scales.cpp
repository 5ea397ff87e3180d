// Numbers and colours, alike in the terminal and in the browser.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "numa_bench/document.hpp"

namespace millrace::cli::numa_bench {

double HeatMap::badness(double value) const {
  // Logarithmic, and spanning at least a factor of 1.5, so that noise does not look like structure.
  constexpr double least = 1e-9;
  const double span = std::log(std::max(high / std::max(low, least), 1.5));
  const double ratio = high_is_bad ? value / std::max(low, least) : high / std::max(value, least);
  return std::min(std::log(std::max(ratio, 1.0)) / span, 1.0);
}

std::string short_number(double value) {
  const int decimals = value >= 99.95 || value == 0 ? 0 : value >= 9.995 ? 1 : value >= 1 ? 2 : 3;
  return fmt::format("{:.{}f}", value, decimals);
}

Colour heat_colour(double badness) {
  constexpr std::array<Colour, 5> stops{
      {{253, 245, 200}, {250, 190, 110}, {230, 105, 80}, {155, 45, 110}, {50, 20, 90}}};
  const double position = badness * (stops.size() - 1);
  const std::size_t stop = std::min(static_cast<std::size_t>(position), stops.size() - 2);
  const auto mix = [&](int Colour::* part) {
    return static_cast<int>(
        std::lerp(stops[stop].*part, stops[stop + 1].*part, position - static_cast<double>(stop)));
  };
  return {mix(&Colour::red), mix(&Colour::green), mix(&Colour::blue)};
}

}  // namespace millrace::cli::numa_bench
