// A report laid out as heat maps, charts and tables, which a terminal or a browser can show.
#pragma once

#include <string>
#include <vector>

#include "numa_bench/report.hpp"

namespace millrace::cli::numa_bench {

struct HeatMap {
  std::string title;
  std::string unit;
  std::string axes;  ///< says what rows and columns are
  std::vector<std::string> rows;
  std::vector<std::string> columns;
  std::vector<std::string> groups;  ///< for a square map: the part of the machine that a row is in
  std::vector<double> cells;        ///< by rows; NaN where nothing was measured
  double low = 0;
  double high = 0;
  bool high_is_bad = true;

  double at(std::size_t row, std::size_t column) const {
    return cells[row * columns.size() + column];
  }
  /// From 0 for the best value to 1 for the worst.
  double badness(double value) const;
};

/// Lines through figures, over steps that are evenly spaced.
struct Chart {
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
  std::vector<Series> series;
};

struct Table {
  std::vector<std::string> headings;
  std::vector<std::vector<std::string>> rows;
  bool last_column_is_detail = false;  ///< a terminal leaves it out
};

struct Chapter {
  std::string title;
  std::string explanation;
  std::vector<HeatMap> maps;
  std::vector<Chart> charts;
  Table table;
  std::vector<std::string> conclusions;
};

struct Document {
  std::string title;
  Table machine;
  std::vector<std::string> notes;
  std::vector<Chapter> chapters;
};

Document describe(const Report& report);
Document compare(const Report& a, const Report& b);

std::string to_terminal(const Document& document, std::size_t columns, bool colour);
/// One page with no script and no outside resource.
std::string to_html(const Document& document);

/// Three significant digits or more, without an exponent.
std::string short_number(double value);

struct Colour {
  int red, green, blue;
};
/// Pale for a badness of 0 and dark for 1, so that it also reads in grey.
Colour heat_colour(double badness);

}  // namespace millrace::cli::numa_bench
