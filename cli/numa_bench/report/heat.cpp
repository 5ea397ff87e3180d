// The colours of heat maps, alike in the terminal and in the browser.
#include <algorithm>
#include <cmath>

#include "numa_bench/report/document.hpp"

namespace millrace::cli::numa_bench {

double badness_of(double times_worse) {
  return std::sqrt(std::log(std::clamp(times_worse, 1.0, 32.0)) / std::log(32.0));
}

double HeatMap::badness(double value) const {
  constexpr double least = 1e-9;
  return badness_of(unit == "ns" ? value / std::max(low, least) : high / std::max(value, least));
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
