// Heat maps in SVG.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "numa_bench/report/markup.hpp"

namespace millrace::cli::numa_bench {
namespace {

// Outside the scale, since a noisy figure says nothing about the machine.
constexpr const char* noisy_colour = "#9a9a9a";

std::string css_colour(double badness) {
  const Colour colour = heat_colour(badness);
  return fmt::format("#{:02x}{:02x}{:02x}", colour.red, colour.green, colour.blue);
}

// Each cell is an element, with its value to hover over and, given room, to read.
std::string separate_cells(const HeatMap& map, double size) {
  std::string svg;
  for (std::size_t i = 0; i < map.cells.size(); ++i) {
    const double value = map.cells[i];
    if (std::isnan(value)) continue;
    const std::size_t row = i / map.columns.size();
    const std::size_t column = i % map.columns.size();
    const double x = static_cast<double>(column) * size;
    const double y = static_cast<double>(row) * size;
    const std::string number = short_number(value) + (map.noisy[i] ? "?" : "");
    svg += fmt::format(R"(<rect x="{0:g}" y="{1:g}" width="{2:g}" height="{2:g}" fill="{3}">)"
                       "<title>{4} to {5}: {6} {7}</title></rect>\n",
                       x, y, size, map.noisy[i] ? noisy_colour : css_colour(map.badness(value)),
                       escaped(map.rows[row]), escaped(map.columns[column]), number,
                       escaped(map.unit));
    if (size < 30) continue;
    svg += svg_text(
        x + size / 2, y + size / 2 + 4, "middle", number,
        !map.noisy[i] && map.badness(value) > 0.55 ? R"( fill="#fff")" : R"( fill="#000")");
  }
  return svg;
}

// A browser cannot hold an element for each of 384 by 384 cells, so each shade is one path.
std::string merged_cells(const HeatMap& map, double size) {
  constexpr int darkest = 31;
  std::array<std::string, darkest + 2> paths;  // The last is for noisy cells.
  const auto shade_at = [&](std::size_t row, std::size_t column) {
    const double value = map.at(row, column);
    if (map.noisy_at(row, column)) return long{darkest + 1};
    return std::isnan(value) ? -1 : std::lround(map.badness(value) * darkest);
  };
  for (std::size_t row = 0; row < map.rows.size(); ++row) {
    for (std::size_t start = 0, end = 0; start < map.columns.size(); start = end) {
      const long tone = shade_at(row, start);
      while (end < map.columns.size() && shade_at(row, end) == tone) ++end;
      if (tone >= 0) paths[tone] += fmt::format("M{} {}.5h{}", start, row, end - start);
    }
  }
  std::string svg = fmt::format("<g transform=\"scale({:g})\">\n", size);
  for (int tone = 0; tone <= darkest + 1; ++tone) {
    if (paths[tone].empty()) continue;
    svg +=
        fmt::format("<path stroke=\"{}\" d=\"{}\"/>\n",
                    tone > darkest ? noisy_colour : css_colour(static_cast<double>(tone) / darkest),
                    paths[tone]);
  }
  return svg + "</g>";
}

std::string map_labels(const HeatMap& map, double size) {
  const auto middle = [&](std::size_t i) { return (static_cast<double>(i) + 0.5) * size; };
  std::size_t step = 1;
  while (static_cast<double>(step) * size < 26) step *= 2;
  std::string svg;
  for (std::size_t i = 0; i < map.rows.size(); i += step) {
    svg += svg_text(-5, middle(i) + 4, "end", map.rows[i]);
  }
  for (std::size_t i = 0; i < map.columns.size(); i += step) {
    svg += svg_text(middle(i), -5, "middle", map.columns[i]);
  }
  const double right = static_cast<double>(map.columns.size()) * size;
  for (std::size_t start = 0, end = 0; start < map.groups.size(); start = end) {
    while (end < map.groups.size() && map.groups[end] == map.groups[start]) ++end;
    const double length = static_cast<double>(end - start) * size;
    if (length < 12) continue;
    const double top = static_cast<double>(start) * size;
    svg += fmt::format(R"(<rect x="{:g}" y="{:g}" width="2" height="{:g}"/>)", right + 4, top + 1,
                       length - 2);
    svg += svg_text(right + 10, top + length / 2 + 4, "start", map.groups[start]);
  }
  return svg;
}

// The same in every map.
std::string map_legend(const HeatMap& map, double top) {
  constexpr double width = 27;
  std::string svg;
  double left = 0;
  const auto add = [&](const std::string& colour, const std::string& name) {
    svg += fmt::format(R"(<rect x="{:g}" y="{:g}" width="{:g}" height="10" fill="{}"/>)", left, top,
                       width, colour);
    svg += svg_text(left + width / 2, top + 23, "middle", name);
    left += width;
  };
  for (const double factor : legend_factors)
    add(css_colour(badness_of(factor)), fmt::format("{:g}", factor));
  left += 8;
  if (std::ranges::count(map.noisy, true) > 0) add(noisy_colour, "noisy");
  return svg + svg_text(0, top + 37, "start",
                        fmt::format("times worse than the best, {} {}",
                                    short_number(map.unit == "ns" ? map.low : map.high), map.unit));
}

}  // namespace

std::string map_html(const HeatMap& map) {
  const auto rows = static_cast<double>(map.rows.size());
  const auto columns = static_cast<double>(map.columns.size());
  const double fitting = (map.groups.empty() ? 296 : 768) / std::max(rows, columns);
  const double size = fitting < 1 ? fitting : std::min(std::floor(fitting), 48.0);
  const std::string svg = fmt::format(
      "<g transform=\"translate(36 20)\" shape-rendering=\"crispEdges\">"
      "<rect class=\"blank\" width=\"{:g}\" height=\"{:g}\"/>\n{}{}{}</g>",
      columns * size, rows * size,
      map.cells.size() <= 4096 ? separate_cells(map, size) : merged_cells(map, size),
      map_labels(map, size), map_legend(map, rows * size + 10));
  return svg_figure(map.title + ", in " + map.unit, map.axes,
                    std::max(columns * size + (map.groups.empty() ? 40 : 100), 336.0),
                    rows * size + 74, svg);
}

}  // namespace millrace::cli::numa_bench
