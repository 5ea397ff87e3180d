// Line charts in SVG.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "numa_bench/report/markup.hpp"
#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr double plot_left = 52;
constexpr double plot_width = 340;
constexpr double plot_bottom = 200;
constexpr double plot_height = 180;

// A name has its colour in every chart and on every page, and none is a colour of the heat maps.
// All other series, such as those of the nodes, are drawn in the colour of the text.
const char* series_colour(const std::string& name) {
  static const std::map<std::string, const char*> colours{
      {"threads", "#0072b2"},          {"processes", "#009e73"}, {"receiver's node", "#56b4e9"},
      {"recycling off", "#8c6d31"},    {"compact", "#5b5bf0"},   {"spread", "#7fb800"},
      {"process per node", "#00b8b0"}, {"read", "#2f7d32"},      {"write", "#a48cf0"}};
  return colours.contains(name) ? colours.at(name) : "currentColor";
}

// A round step that cuts the range from zero to `top` into at most five parts.
double round_step(double top) {
  double step = std::pow(10, std::floor(std::log10(top / 5)));
  for (const double factor : {2.0, 2.5, 2.0}) {
    if (step * 5 < top) step *= factor;
  }
  return step;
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
    logarithmic = top > 20 * least;
    const double step = round_step(top);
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

// A chart's level axis.
class StepAxis {
 public:
  explicit StepAxis(const Chart& chart) : across_(chart.across) {
    std::set<double> distinct;
    for (const Chart::Series& series : chart.series) {
      for (const Chart::Point& point : series.points) distinct.insert(point.step);
    }
    const double most = std::max(*distinct.rbegin(), 1e-6);
    if (across_ == Chart::Across::steps) {
      ticks_.assign(distinct.begin(), distinct.end());
    } else if (across_ == Chart::Across::linear) {
      ticks_ = {0};
      while (ticks_.back() < most) ticks_.push_back(ticks_.back() + round_step(most));
    } else {
      ticks_ = {std::max(*distinct.begin(), 1.0)};
      while (ticks_.back() * 8 <= most) ticks_.push_back(ticks_.back() * 8);
    }
    last_ = std::max(most, ticks_.back());
  }

  const std::vector<double>& ticks() const { return ticks_; }
  bool covers(double step) const { return step >= ticks_.front() && step <= last_; }
  std::string name_of(double tick) const {
    return across_ == Chart::Across::sizes ? size_text(static_cast<std::uint64_t>(tick))
                                           : fmt::format("{:.9g}", tick);
  }

  double x_of(double step) const {
    double share = step / last_;
    if (across_ == Chart::Across::steps) {
      const auto position =
          static_cast<double>(std::ranges::lower_bound(ticks_, step) - ticks_.begin());
      share = (position + 0.5) / static_cast<double>(ticks_.size());
    } else if (across_ == Chart::Across::sizes) {
      share = std::log2(std::max(step / ticks_.front(), 1.0)) /
              std::max(std::log2(last_ / ticks_.front()), 1.0);
    }
    return plot_left + plot_width * share;
  }

 private:
  Chart::Across across_;
  std::vector<double> ticks_;
  double last_ = 0;
};

double y_of(const Axis& axis, double value) {
  return plot_bottom - plot_height * axis.height_of(value);
}

std::string grid_svg(const Chart& chart, const StepAxis& steps, const Axis& axis) {
  std::string svg;
  for (const double tick : axis.ticks) {
    svg += fmt::format(R"(<path class="grid" d="M{} {:.1f}h{}"/>)", plot_left, y_of(axis, tick),
                       plot_width);
    svg += svg_text(plot_left - 6, y_of(axis, tick) + 4, "end", fmt::format("{:.9g}", tick));
  }
  for (const double tick : steps.ticks())
    svg += svg_text(steps.x_of(tick), plot_bottom + 15, "middle", steps.name_of(tick));
  for (const auto& [step, name] : chart.marks) {
    if (!steps.covers(step)) continue;
    svg += fmt::format(R"(<path class="mark" d="M{:.1f} {}v-{}"/>)", steps.x_of(step), plot_bottom,
                       plot_height);
    svg += svg_text(steps.x_of(step), plot_bottom - plot_height - 5, "middle",
                    name + ", " + steps.name_of(step));
  }
  return svg + svg_text(plot_left + plot_width / 2, plot_bottom + 31, "middle", chart.step_name);
}

std::string series_svg(const Chart& chart, const Chart::Series& series, const StepAxis& steps,
                       const Axis& axis) {
  std::string line;
  std::string points;
  for (const auto& [step, figure] : series.points) {
    const double x = steps.x_of(step);
    line += fmt::format("{:.1f},{:.1f} ", x, y_of(axis, figure.median));
    points += fmt::format(
        R"(<path d="M{0:.1f} {1:.1f}V{2:.1f}"/><circle cx="{0:.1f}" cy="{3:.1f}" {4}>)"
        "<title>{5}</title></circle>\n",
        x, y_of(axis, figure.min), y_of(axis, figure.max), y_of(axis, figure.median),
        figure.noisy() ? R"(r="3.5" class="noisy")" : R"(r="2.5")",
        escaped(series.name + ": " + with_spread({.unit = chart.unit, .figure = figure})));
  }
  return fmt::format(
      R"(<g fill="{0}" stroke="{0}"><polyline fill="none" stroke-width="1.5" points="{1}"/>{2}</g>)",
      series_colour(series.name), line, points);
}

// A series without a colour has its name at its end, if there is room.
std::string legend_svg(const Chart& chart, const StepAxis& steps, const Axis& axis) {
  std::string svg;
  double top = 9;
  std::vector<std::pair<double, double>> named_at;
  for (const Chart::Series& series : chart.series) {
    const std::string_view colour = series_colour(series.name);
    if (colour != "currentColor") {
      top += 17;
      svg += fmt::format(R"(<circle cx="{}" cy="{}" r="4" fill="{}"/>)",
                         plot_left + plot_width + 14, top, colour);
      svg += svg_text(plot_left + plot_width + 23, top + 4, "start", series.name);
      continue;
    }
    const double x = steps.x_of(series.points.back().step) + 8;
    const double y = y_of(axis, series.points.back().figure.median) + 4;
    const auto in_the_way = [&](std::pair<double, double> other) {
      return std::abs(other.first - x) < 70 && std::abs(other.second - y) < 11;
    };
    if (std::ranges::any_of(named_at, in_the_way)) continue;
    named_at.emplace_back(x, y);
    svg += svg_text(x, y, "start", series.name);
  }
  return svg;
}

}  // namespace

std::string chart_html(const Chart& chart) {
  const StepAxis steps(chart);
  const Axis axis(chart);
  std::string svg = grid_svg(chart, steps, axis);
  bool noisy = false;
  for (const Chart::Series& series : chart.series) {
    svg += series_svg(chart, series, steps, axis);
    for (const Chart::Point& point : series.points) noisy |= point.figure.noisy();
  }
  return svg_figure(chart.title + ", in " + chart.unit,
                    fmt::format("medians, with the range of the samples{}",
                                noisy ? "; hollow points are noisy" : ""),
                    530, plot_bottom + 38, svg + legend_svg(chart, steps, axis));
}

}  // namespace millrace::cli::numa_bench
