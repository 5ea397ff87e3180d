// A report laid out as heat maps, charts and tables, which a terminal or a browser can show.
//
// A colour means one thing throughout. In every heat map it says how many times worse a cell is
// than the map's best. In every chart it belongs to the name of a series.
#pragma once

#include <string>
#include <vector>

#include "numa_bench/report/rowset.hpp"

namespace millrace::cli::numa_bench {

struct HeatMap {
  std::string title;
  std::string unit;
  std::string axes;  ///< says what rows and columns are
  Strings rows;
  Strings columns;
  Strings groups;             ///< for a square map: the part of the machine that a row is in
  std::vector<double> cells;  ///< by rows; NaN where nothing was measured
  std::vector<bool> noisy;    ///< likewise
  double low = 0;             ///< of the cells that are not noisy
  double high = 0;

  double at(std::size_t row, std::size_t column) const {
    return cells[row * columns.size() + column];
  }
  bool noisy_at(std::size_t row, std::size_t column) const {
    return noisy[row * columns.size() + column];
  }
  /// From 0 for the best value, as `badness_of`.
  double badness(double value) const;
};

/// Lines through figures.
struct Chart {
  enum class Across : std::uint8_t {
    steps,   ///< evenly spaced, whatever their values
    linear,  ///< from zero; points are joined in their order
    sizes,   ///< bytes, in powers of two
  };
  struct Point {
    double step;
    Figure figure;
  };
  struct Series {
    std::string name;
    std::vector<Point> points;
  };
  std::string title;
  std::string unit;
  std::string step_name;
  Across across = Across::steps;
  std::vector<Series> series;
  std::vector<std::pair<double, std::string>> marks;  ///< upright lines, with their names
};

struct Table {
  Strings headings;
  std::vector<Strings> rows;
  bool last_column_is_detail = false;  ///< a terminal leaves it out
  bool folds = false;                  ///< a terminal may continue its columns further down
};

struct Chapter {
  std::string title;
  std::string explanation;
  std::vector<HeatMap> maps;
  std::vector<Chart> charts;
  Table table;
};

struct Document {
  std::string title;
  Table headlines;
  Strings conclusions;
  Strings findings;
  Table machine;
  Strings notes;
  std::vector<Chapter> overview;  ///< the gist of the chapters, in little room
  std::vector<Chapter> chapters;
};

Document describe(const Report& report);
/// The order in which sections are shown.
inline constexpr std::array reading_order{
    machine_bandwidth, memory_bandwidth, memory_latency, cache_sweep,
    core_latency,      queues,           scaling};
/// Every figure of a section that has some.
Chapter chapter_of(const Report& report, Section section);
std::vector<Chapter> overview_of(const Report& report);
Strings label_headings(Section section);
/// With "all" for a socket of -1.
Strings shown_labels(Section section, const Row& row);
/// A map of `set`, with two of its labels down and across.
HeatMap map_of(std::string title, const Rowset& set, std::string_view down,
               std::string_view across);

struct Screen {
  std::size_t columns = 100;
  bool colour = false;
  bool details = false;  ///< the chapters in place of the overview, even if they pass two screens
};
std::string to_terminal(const Document& document, const Screen& screen);
/// One page with no script and no outside resource.
std::string to_html(const Document& document);

/// From 0 for a factor of 1 to 1 for a factor of 32, with most room for small factors.
double badness_of(double times_worse);
/// The factors that a legend shows.
inline constexpr std::array legend_factors{1.0, 1.1, 1.25, 1.5, 2.0, 4.0, 8.0, 32.0};

struct Colour {
  int red, green, blue;
};
/// Pale for a badness of 0 and dark for 1, so that it also reads in grey.
Colour heat_colour(double badness);

}  // namespace millrace::cli::numa_bench
