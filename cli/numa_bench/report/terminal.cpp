#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <sstream>
#include <utility>

#include "numa_bench/report/document.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr std::size_t two_screens_lines = 100;
constexpr std::size_t most_findings_in_overview = 12;

// The columns that text takes: not its colour codes, and one for each character of UTF-8.
std::size_t width_of(std::string_view text) {
  std::size_t width = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '\x1b') {
      i = std::min(text.find('m', i), text.size());
    } else if ((text[i] & 0xc0) != 0x80) {
      ++width;
    }
  }
  return width;
}

std::size_t widest_of(const Strings& lines) {
  std::size_t widest = 0;
  for (const std::string& line : lines) widest = std::max(widest, width_of(line));
  return widest;
}

std::string padded(const std::string& text, std::size_t width) {
  return text + std::string(width - std::min(width, width_of(text)), ' ');
}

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

std::string shade_legend(bool colour) {
  std::string text = "  Times worse than a map's best:";
  for (const double factor : legend_factors)
    text += fmt::format(" {} {:g}", shade(badness_of(factor), colour), factor);
  return text;
}

Strings map_with_numbers(const HeatMap& map, bool colour) {
  Strings cells;
  for (std::size_t i = 0; i < map.cells.size(); ++i) {
    cells.push_back(
        std::isnan(map.cells[i]) ? "-" : short_number(map.cells[i]) + (map.noisy[i] ? "?" : ""));
  }
  // Few columns can afford more air.
  const bool airy = map.columns.size() <= 4;
  const std::size_t width =
      std::max({widest_of(cells), widest_of(map.columns), std::size_t{3}}) + (airy ? 1 : 0);
  const std::size_t margin = std::max<std::size_t>(widest_of(map.rows) + 2, airy ? 5 : 3);
  Strings lines{std::string(margin + 1, ' ')};
  for (const std::string& name : map.columns) lines[0] += fmt::format("{:>{}} ", name, width);
  for (std::size_t i = 0; i < cells.size(); ++i) {
    if (i % map.columns.size() == 0)
      lines.push_back(fmt::format("{:>{}} ", map.rows[i / map.columns.size()], margin));
    const std::string cell = fmt::format("{:>{}} ", cells[i], width);
    lines.back() += colour && !std::isnan(map.cells[i]) && !map.noisy[i]
                        ? painted(cell, map.badness(map.cells[i]))
                        : cell;
  }
  return lines;
}

// Each cell of the picture is the median of a square of `step` by `step` cells of the map.
Strings map_with_shades(const HeatMap& map, std::size_t step, bool colour) {
  Strings lines;
  std::string group;
  for (std::size_t top = 0; top < map.rows.size(); top += step) {
    std::string& line = lines.emplace_back(fmt::format("{:>5} ", map.rows[top]));
    for (std::size_t left = 0; left < map.columns.size(); left += step) {
      std::vector<double> values;
      bool noisy = false;
      for (std::size_t y = top; y < std::min(top + step, map.rows.size()); ++y) {
        for (std::size_t x = left; x < std::min(left + step, map.columns.size()); ++x) {
          noisy |= map.noisy_at(y, x);
          if (!std::isnan(map.at(y, x)) && !map.noisy_at(y, x)) values.push_back(map.at(y, x));
        }
      }
      line += !values.empty() ? shade(map.badness(Figure::of(values).median), colour)
              : noisy         ? "??"
                              : "  ";
    }
    if (!map.groups.empty() && map.groups[top] != group) {
      group = map.groups[top];
      line += " " + group;
    }
  }
  lines.push_back(fmt::format(
      "      From {} to {} {}{}", short_number(map.low), short_number(map.high), map.unit,
      step > 1 ? fmt::format("; a cell is the median of {0} by {0}", step) : ""));
  return lines;
}

// Collects the lines of a report.
class Printer {
 public:
  explicit Printer(const Screen& screen)
      : columns_(std::max<std::size_t>(screen.columns, 40)), colour_(screen.colour) {}

  const Strings& lines() const { return lines_; }

  void heading(const std::string& text) {
    if (!lines_.empty()) lines_.emplace_back();
    lines_.push_back(colour_ ? "\x1b[1m" + text + "\x1b[0m" : text);
  }

  // Breaks lines only between the pieces.
  void flow(const Strings& pieces, const std::string& lead = "  ") {
    for (const std::string& piece : pieces) {
      if (&piece == pieces.data()) {
        lines_.push_back(lead + piece);
      } else if (width_of(lines_.back()) + 1 + width_of(piece) > columns_) {
        lines_.push_back(std::string(lead.size(), ' ') + piece);
      } else {
        lines_.back() += " " + piece;
      }
    }
  }

  void paragraph(const std::string& text, const std::string& lead = "  ") {
    std::istringstream words(text);
    flow({std::istream_iterator<std::string>(words), {}}, lead);
  }

  void table(const Table& table) {
    if (table.rows.empty()) return;
    std::vector<Strings> cells = table.rows;
    if (!table.headings.empty()) {
      // Headings of two words take two lines, to keep columns of numbers narrow.
      Strings upper;
      Strings lower;
      for (const std::string& name : table.headings) {
        const std::size_t space =
            !table.folds && table.headings.size() > 6 ? name.find(' ') : std::string::npos;
        upper.push_back(space == std::string::npos ? "" : name.substr(0, space));
        lower.push_back(name.substr(space + 1));
      }
      cells.insert(cells.begin(), {upper, lower});
    }
    std::vector<std::size_t> widths(cells.back().size() - (table.last_column_is_detail ? 1 : 0));
    for (const Strings& line : cells) {
      for (std::size_t i = 0; i < widths.size(); ++i)
        widths[i] = std::max(widths[i], width_of(line[i]) + 2);
    }
    const std::size_t total = std::accumulate(widths.begin(), widths.end(), std::size_t{0});
    if (table.folds && total > columns_ && total + 1 - widths.size() <= columns_) {
      for (std::size_t& width : widths) --width;  // Narrower gaps are better than a fold.
    }
    for (std::size_t first = 1, end = 1; first < widths.size(); first = end) {
      std::size_t used = widths[0] + widths[end++];
      while (end < widths.size() && (!table.folds || used + widths[end] <= columns_))
        used += widths[end++];
      for (const Strings& line : cells) {
        std::string out = "  " + padded(line[0], widths[0]);
        for (std::size_t i = first; i < end; ++i) out += padded(line[i], widths[i]);
        if (out.find_first_not_of(' ') != std::string::npos) lines_.push_back(out);
      }
    }
  }

  // Side by side, as far as they fit.
  void maps(const std::vector<HeatMap>& maps) {
    Strings shelf;
    for (const HeatMap& map : maps) {
      if (map.cells.size() <= 1) continue;
      const Strings picture = draw(map);
      if (widest_of(shelf) + widest_of(picture) > columns_) {
        lines_.insert(lines_.end(), shelf.begin(), shelf.end());
        shelf.clear();
      }
      const std::size_t taken = widest_of(shelf);
      shelf.resize(std::max(shelf.size(), picture.size()));
      for (std::size_t i = 0; i < picture.size(); ++i)
        shelf[i] = padded(shelf[i], taken) + picture[i];
    }
    lines_.insert(lines_.end(), shelf.begin(), shelf.end());
    if (std::exchange(shaded_, false)) lines_.push_back(shade_legend(colour_));
  }

 private:
  Strings draw(const HeatMap& map) {
    Strings picture =
        map.columns.size() * 4 < columns_ ? map_with_numbers(map, colour_) : Strings();
    const bool too_wide = picture.empty() || widest_of(picture) > columns_;
    shaded_ |= too_wide || colour_;
    if (too_wide) {
      const std::size_t most = std::min<std::size_t>((columns_ - 14) / 2, 64);
      const std::size_t side = std::max(map.rows.size(), map.columns.size());
      const std::size_t least = (side + most - 1) / most;
      // A step that divides the side keeps the edges of caches and nodes sharp.
      std::size_t step = least;
      while (side % step != 0 && step < 2 * least) ++step;
      picture = map_with_shades(map, step < 2 * least ? step : least, colour_);
    }
    picture.insert(picture.begin(), fmt::format("  {}, in {}{}", map.title, map.unit,
                                                map.axes.empty() ? "" : " (" + map.axes + ")"));
    return picture;
  }

  std::size_t columns_;
  bool colour_;
  bool shaded_ = false;  // some map since the last legend needs one
  Strings lines_;
};

Strings lay_out(const Document& document, const Screen& screen, bool details) {
  Printer out(screen);
  out.heading(document.title);
  out.heading("Summary");
  out.table(document.headlines);
  for (const std::string& conclusion : document.conclusions) out.paragraph(conclusion);
  const std::size_t findings =
      std::min(document.findings.size(), details ? SIZE_MAX : most_findings_in_overview);
  for (std::size_t i = 0; i < findings; ++i) out.paragraph(document.findings[i], "  ! ");
  if (findings < document.findings.size()) {
    out.paragraph(fmt::format("And {} more.", document.findings.size() - findings), "  ! ");
  }
  out.heading("Machine");
  if (document.machine.headings.empty()) {
    Strings facts;
    for (const Strings& fact : document.machine.rows)
      facts.push_back(fact[0] + ": " + fact[1] + " |");
    if (!facts.empty()) facts.back().resize(facts.back().size() - 2);
    out.flow(facts);
  } else {
    out.table(document.machine);
  }
  for (const std::string& note : document.notes) out.paragraph(note, "  Note: ");
  for (const Chapter& chapter : details ? document.chapters : document.overview) {
    out.heading(chapter.title);
    out.paragraph(chapter.explanation);
    out.maps(chapter.maps);
    out.table(chapter.table);
  }
  Strings lines = out.lines();
  if (!details)
    lines.insert(lines.end(), {"", "--details prints every figure, and --html draws them."});
  return lines;
}

}  // namespace

std::string to_terminal(const Document& document, const Screen& screen) {
  Strings lines = lay_out(document, screen, true);
  if (!screen.details && lines.size() > two_screens_lines) lines = lay_out(document, screen, false);
  std::string text;
  for (const std::string& line : lines)
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  return text;
}

}  // namespace millrace::cli::numa_bench
