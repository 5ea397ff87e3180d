// The page is plain HTML and SVG. Every piece of text goes through `escaped`.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "numa_bench/document.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr std::string_view page_head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --ink: #1d2129; --soft: #5d6675; --line: #dcdfe5; --paper: #fff }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e6e8ec; --soft: #9aa3b2; --line: #3a404b; --paper: #16181d }
}
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
       max-width: 1120px; margin: 0 auto; padding: 8px 24px 48px }
h1 { font-size: 24px; overflow-wrap: anywhere }
h2 { font-size: 19px; margin: 32px 0 0; padding-top: 12px; border-top: 1px solid var(--line) }
p, summary, small { color: var(--soft) }
p { margin: 4px 0 12px }
.note, .conclusion { color: var(--ink); border-left: 3px solid #e69f00; padding: 2px 10px }
.conclusion { border-color: #009e73; font-weight: 600 }
.pictures { display: flex; flex-wrap: wrap; gap: 16px 32px; margin-bottom: 12px }
figure { margin: 0; max-width: 100% }
figcaption { font-weight: 600 }
small { display: block; font-weight: 400 }
svg { max-width: 100%; height: auto; font-size: 11px; fill: var(--soft) }
.grid { stroke: var(--line) }
.blank { fill: var(--line) }
.scroll { overflow-x: auto }
table { border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums;
        margin-bottom: 12px }
th, td { text-align: left; padding: 3px 16px 3px 0; border-bottom: 1px solid var(--line) }
td:not(:last-child) { white-space: nowrap }
summary { cursor: pointer }
</style>
)";

std::string escaped(std::string_view text) {
  std::string result;
  for (const char letter : text) {
    const bool special = std::string_view("<>&\"'").find(letter) != std::string_view::npos;
    result += special ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return result;
}

std::string css_colour(double badness) {
  const Colour colour = heat_colour(badness);
  return fmt::format("#{:02x}{:02x}{:02x}", colour.red, colour.green, colour.blue);
}

std::string svg_text(double x, double y, std::string_view anchor, std::string_view text,
                     std::string_view more = "") {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}"{}>{}</text>)", x, y, anchor,
                     more, escaped(text));
}

std::string svg_figure(const std::string& title, const std::string& subtitle, double width,
                       double height, const std::string& content) {
  return fmt::format(
      "<figure><figcaption>{0}<small>{1}</small></figcaption><svg role=\"img\" aria-label=\"{0}\" "
      "width=\"{2:.0f}\" height=\"{3:.0f}\" viewBox=\"0 0 {2:.0f} {3:.0f}\">\n{4}</svg></figure>\n",
      escaped(title), escaped(subtitle), width, height, content);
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
    svg += fmt::format(R"(<rect x="{0:g}" y="{1:g}" width="{2:g}" height="{2:g}" fill="{3}">)"
                       "<title>{4} to {5}: {6} {7}</title></rect>\n",
                       x, y, size, css_colour(map.badness(value)), escaped(map.rows[row]),
                       escaped(map.columns[column]), short_number(value), escaped(map.unit));
    if (size < 30) continue;
    svg += svg_text(x + size / 2, y + size / 2 + 4, "middle", short_number(value),
                    map.badness(value) > 0.55 ? R"( fill="#fff")" : R"( fill="#000")");
  }
  return svg;
}

// A browser cannot hold an element for each of 384 by 384 cells, so each shade is one path.
std::string merged_cells(const HeatMap& map, double size) {
  constexpr int darkest = 31;
  std::array<std::string, darkest + 1> paths;
  const auto shade_at = [&](std::size_t row, std::size_t column) {
    const double value = map.at(row, column);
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
  for (int tone = 0; tone <= darkest; ++tone) {
    if (paths[tone].empty()) continue;
    svg += fmt::format("<path stroke=\"{}\" d=\"{}\"/>\n",
                       css_colour(static_cast<double>(tone) / darkest), paths[tone]);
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

std::string map_legend(const HeatMap& map, double top) {
  constexpr int steps = 32;
  std::string svg;
  for (int i = 0; i < steps; ++i) {
    const double value = map.low * std::pow(map.high / std::max(map.low, 1e-9), i / (steps - 1.0));
    svg += fmt::format(R"(<rect x="{}" y="{:g}" width="5" height="10" fill="{}"/>)", i * 5, top,
                       css_colour(map.badness(value)));
  }
  return svg + svg_text(0, top + 23, "start", short_number(map.low)) +
         svg_text(steps * 5, top + 23, "end", short_number(map.high) + " " + map.unit);
}

std::string map_html(const HeatMap& map) {
  const auto rows = static_cast<double>(map.rows.size());
  const auto columns = static_cast<double>(map.columns.size());
  const double fitting = (map.groups.empty() ? 300 : 768) / std::max(rows, columns);
  const double size = fitting < 1 ? fitting : std::min(std::floor(fitting), 48.0);
  const std::string svg = fmt::format(
      "<g transform=\"translate(36 20)\" shape-rendering=\"crispEdges\">"
      "<rect class=\"blank\" width=\"{:g}\" height=\"{:g}\"/>\n{}{}{}</g>",
      columns * size, rows * size,
      map.cells.size() <= 4096 ? separate_cells(map, size) : merged_cells(map, size),
      map_labels(map, size), map.high > map.low ? map_legend(map, rows * size + 10) : "");
  return svg_figure(map.title + ", in " + map.unit, map.axes,
                    std::max(columns * size + (map.groups.empty() ? 40 : 100), 336.0),
                    rows * size + (map.high > map.low ? 60 : 24), svg);
}

// A chart's upright axis: from zero, or in powers of ten where the figures are far apart.
struct Axis {
  std::vector<double> ticks;
  bool logarithmic = false;

  explicit Axis(const Chart& chart) {
    constexpr double tiny = 1e-6;
    double least = INFINITY;
    double top = tiny;
    for (const Chart::Series& series : chart.series) {
      for (const Chart::Point& point : series.points) {
        least = std::min(least, std::max(point.figure.median, tiny));
        // One stalled sample must not flatten the lines: its whisker is cut off.
        top = std::max(top, std::min(point.figure.max, point.figure.median * 1.5));
      }
    }
    logarithmic = top > 50 * least;
    double step = std::pow(10, std::floor(std::log10(top / 5)));
    for (const double factor : {2.0, 2.5, 2.0}) {
      if (step * 5 < top) step *= factor;
    }
    ticks = {logarithmic ? std::pow(10, std::floor(std::log10(least))) : 0};
    while (ticks.back() < top)
      ticks.push_back(logarithmic ? ticks.back() * 10 : ticks.back() + step);
  }

  // From 0 at the bottom to 1 at the top.
  double height_of(double value) const {
    value = std::clamp(value, ticks.front(), ticks.back());
    return logarithmic ? std::log(value / ticks.front()) / std::log(ticks.back() / ticks.front())
                       : value / ticks.back();
  }
};

std::string chart_html(const Chart& chart) {
  constexpr std::array colours{"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                               "#e69f00", "#56b4e9", "#8c6d31", "#888888"};
  constexpr double left = 52;
  constexpr double width = 340;
  constexpr double bottom = 190;
  constexpr double height = 180;
  std::set<double> distinct;
  for (const Chart::Series& series : chart.series) {
    for (const Chart::Point& point : series.points) distinct.insert(point.step);
  }
  const std::vector<double> steps(distinct.begin(), distinct.end());
  const Axis axis(chart);
  const auto y_of = [&](double value) { return bottom - height * axis.height_of(value); };
  const auto x_of = [&](double step) {
    const auto position =
        static_cast<double>(std::ranges::lower_bound(steps, step) - steps.begin());
    return left + width * (position + 0.5) / static_cast<double>(steps.size());
  };
  std::string svg;
  for (const double tick : axis.ticks) {
    svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}h{}"/>)", left, y_of(tick), width);
    svg += svg_text(left - 6, y_of(tick) + 4, "end", fmt::format("{:.9g}", tick));
  }
  for (const double step : steps) {
    svg += svg_text(x_of(step), bottom + 15, "middle", fmt::format("{:.0f}", step));
  }
  svg += svg_text(left + width / 2, bottom + 31, "middle", chart.step_name);
  for (std::size_t i = 0; i < chart.series.size(); ++i) {
    const Chart::Series& series = chart.series[i];
    const double legend_y = 16 + 17 * static_cast<double>(i);
    std::string line;
    svg += fmt::format(R"(<g fill="{0}" stroke="{0}">)", colours[i % colours.size()]);
    for (const auto& [step, figure] : series.points) {
      line += fmt::format("{:.1f},{:.1f} ", x_of(step), y_of(figure.median));
      svg += fmt::format(
          R"(<path d="M{0:.1f} {1:.1f}V{2:.1f}"/><circle cx="{0:.1f}" cy="{3:.1f}" r="3">)"
          "<title>{4}: {5} {6} ({7}-{8})</title></circle>\n",
          x_of(step), y_of(figure.min), y_of(figure.max), y_of(figure.median), escaped(series.name),
          short_number(figure.median), escaped(chart.unit), short_number(figure.min),
          short_number(figure.max));
    }
    svg += fmt::format(R"(<polyline fill="none" stroke-width="2" points="{}"/>)"
                       R"(<circle cx="{}" cy="{}" r="4"/></g>)",
                       line, left + width + 14, legend_y);
    svg += svg_text(left + width + 23, legend_y + 4, "start", series.name);
  }
  return svg_figure(chart.title + ", in " + chart.unit, "medians, with the range of the samples",
                    530, bottom + 38, svg);
}

std::string table_html(const Table& table) {
  const auto line = [](std::string_view tag, const std::vector<std::string>& cells) {
    std::string html = "<tr>";
    for (const std::string& cell : cells) html += fmt::format("<{0}>{1}</{0}>", tag, escaped(cell));
    return cells.empty() ? "" : html + "</tr>\n";
  };
  std::string html = "<div class=\"scroll\"><table>\n" + line("th", table.headings);
  for (const std::vector<std::string>& row : table.rows) html += line("td", row);
  html += "</table></div>\n";
  if (table.rows.size() <= 16) return html;
  return fmt::format("<details><summary>All {} rows</summary>{}</details>\n", table.rows.size(),
                     html);
}

}  // namespace

std::string to_html(const Document& document) {
  std::string html = fmt::format("{0}<title>{1}</title></head><body>\n<h1>{1}</h1>\n{2}", page_head,
                                 escaped(document.title), table_html(document.machine));
  for (const std::string& note : document.notes) {
    html += "<p class=\"note\">" + escaped(note) + "</p>\n";
  }
  for (const Chapter& chapter : document.chapters) {
    html += fmt::format("<h2>{}</h2>\n<p>{}</p>\n<div class=\"pictures\">\n",
                        escaped(chapter.title), escaped(chapter.explanation));
    for (const HeatMap& map : chapter.maps) html += map_html(map);
    for (const Chart& chart : chapter.charts) html += chart_html(chart);
    html += "</div>\n" + table_html(chapter.table);
    for (const std::string& line : chapter.conclusions) {
      html += "<p class=\"conclusion\">" + escaped(line) + "</p>\n";
    }
  }
  return html + "</body></html>\n";
}

}  // namespace millrace::cli::numa_bench
