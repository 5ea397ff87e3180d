#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "numa_bench/document.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr std::size_t max_terminal_rows = 64;

std::string painted(const std::string& text, double badness) {
  // The cube of 256 colours, which more terminals have than true colour.
  const auto level = [](int part) { return part < 48 ? 0 : part < 115 ? 1 : (part - 35) / 40; };
  const Colour colour = heat_colour(badness);
  const int code = 16 + 36 * level(colour.red) + 6 * level(colour.green) + level(colour.blue);
  return fmt::format("\x1b[48;5;{};38;5;{}m{}\x1b[0m", code, badness > 0.55 ? 231 : 16, text);
}

std::string shade(double badness, bool colour) {
  constexpr std::string_view ramp = ".:-=+*#@";
  if (colour) return painted("  ", badness);
  return std::string(2, ramp[static_cast<std::size_t>(badness * (ramp.size() - 0.01))]);
}

std::string map_with_numbers(const HeatMap& map, std::size_t width, bool colour) {
  std::string text(6, ' ');
  for (const std::string& name : map.columns) text += fmt::format("{:>{}} ", name, width - 1);
  for (std::size_t row = 0; row < map.rows.size(); ++row) {
    text += fmt::format("\n{:>5} ", map.rows[row]);
    for (std::size_t column = 0; column < map.columns.size(); ++column) {
      const double value = map.at(row, column);
      const bool measured = !std::isnan(value);
      const std::string cell =
          fmt::format("{:>{}} ", measured ? short_number(value) : "-", width - 1);
      text += colour && measured ? painted(cell, map.badness(value)) : cell;
    }
  }
  return text + "\n";
}

// Each cell of the picture is the median of a square of `step` by `step` cells of the map.
std::string map_with_shades(const HeatMap& map, std::size_t step, bool colour) {
  std::string text;
  std::string group;
  for (std::size_t top = 0; top < map.rows.size(); top += step) {
    text += fmt::format("{:>5} ", map.rows[top]);
    for (std::size_t left = 0; left < map.columns.size(); left += step) {
      std::vector<double> values;
      for (std::size_t y = top; y < std::min(top + step, map.rows.size()); ++y) {
        for (std::size_t x = left; x < std::min(left + step, map.columns.size()); ++x) {
          if (!std::isnan(map.at(y, x))) values.push_back(map.at(y, x));
        }
      }
      text += values.empty() ? "  " : shade(map.badness(Figure::of(values).median), colour);
    }
    if (!map.groups.empty() && map.groups[top] != group) {
      group = map.groups[top];
      text += " " + group;
    }
    text += "\n";
  }
  text += fmt::format("      {} ", short_number(map.low));
  for (int i = 0; i <= 7; ++i) {
    text +=
        shade(map.badness(map.low * std::pow(map.high / std::max(map.low, 1e-9), i / 7.0)), colour);
  }
  text += fmt::format(" {} {}", short_number(map.high), map.unit);
  return text + (step > 1 ? fmt::format("; a cell is the median of {0} by {0}\n", step) : "\n");
}

std::string map_text(const HeatMap& map, std::size_t columns, bool colour) {
  const std::string title = fmt::format("\n  {}, in {} ({})\n", map.title, map.unit, map.axes);
  const std::size_t room = std::max<std::size_t>(columns, 40) - 6;
  const std::size_t width =
      std::max({short_number(map.high).size(), short_number(map.low).size(), std::size_t{4}}) + 2;
  if (map.columns.size() * width <= room) return title + map_with_numbers(map, width, colour);
  const std::size_t most = std::min<std::size_t>((room - 8) / 2, 64);
  const std::size_t side = std::max(map.rows.size(), map.columns.size());
  const std::size_t least = (side + most - 1) / most;
  // A step that divides the side keeps the edges of caches and nodes sharp.
  std::size_t step = least;
  while (side % step != 0 && step < 2 * least) ++step;
  return title + map_with_shades(map, step < 2 * least ? step : least, colour);
}

std::string table_text(const Table& table) {
  std::vector<std::vector<std::string>> lines = table.rows;
  lines.resize(std::min(lines.size(), max_terminal_rows));
  if (!table.headings.empty()) {
    // Headings of two words take two lines, to keep columns of numbers narrow.
    std::vector<std::string> upper;
    std::vector<std::string> lower;
    for (const std::string& heading : table.headings) {
      const std::size_t space = table.headings.size() > 6 ? heading.find(' ') : std::string::npos;
      upper.push_back(space == std::string::npos ? "" : heading.substr(0, space));
      lower.push_back(heading.substr(space + 1));
    }
    lines.insert(lines.begin(), {upper, lower});
  }
  std::vector<std::size_t> widths;
  for (std::vector<std::string>& line : lines) {
    if (table.last_column_is_detail) line.pop_back();
    widths.resize(line.size());
    for (std::size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const std::vector<std::string>& line : lines) {
    std::string out;
    for (std::size_t i = 0; i < line.size(); ++i)
      out += fmt::format("  {:<{}}", line[i], widths[i]);
    out.erase(out.find_last_not_of(' ') + 1);
    if (!out.empty()) text += out + "\n";
  }
  if (table.rows.size() > max_terminal_rows) {
    text += fmt::format("  and {} more rows, which --html shows\n",
                        table.rows.size() - max_terminal_rows);
  }
  return text;
}

}  // namespace

std::string to_terminal(const Document& document, std::size_t columns, bool colour) {
  const auto bold = [&](const std::string& line) {
    return colour ? "\x1b[1m" + line + "\x1b[0m\n" : line + "\n";
  };
  std::string text = bold(document.title) + table_text(document.machine);
  for (const std::string& note : document.notes) text += "  Note: " + note + "\n";
  for (const Chapter& chapter : document.chapters) {
    text += "\n" + bold(chapter.title) + "  " + chapter.explanation + "\n";
    for (const HeatMap& map : chapter.maps) {
      if (map.cells.size() > 1) text += map_text(map, columns, colour);
    }
    text += "\n" + table_text(chapter.table);
    for (const std::string& line : chapter.conclusions) text += "\n" + bold(line);
  }
  return text;
}

}  // namespace millrace::cli::numa_bench
