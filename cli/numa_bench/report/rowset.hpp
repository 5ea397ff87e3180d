// Questions about the rows of one section.
#pragma once

#include <functional>
#include <optional>

#include "numa_bench/report/report.hpp"

namespace millrace::cli::numa_bench {

using Strings = std::vector<std::string>;

/// Some rows of a report, which must outlive it, with their labels by name.
class Rowset {
 public:
  Rowset(const Report& report, Section section);

  Section section() const { return section_; }
  const std::vector<const Row*>& rows() const { return rows_; }
  bool empty() const { return rows_.empty(); }

  const std::string& label(const Row& row, std::string_view name) const;
  double number(const Row& row, std::string_view name) const;

  Rowset where(const std::function<bool(const Row&)>& wanted) const;
  Rowset where(std::string_view name, std::string_view value, bool equal = true) const;
  /// Those whose two labels are equal, or differ.
  Rowset where_same(std::string_view name, std::string_view other, bool equal = true) const;
  Rowset quiet() const;
  /// The distinct values of a label: numbers ascending, words as they first appear. Throws `Error`
  /// if there are too many to draw.
  Strings values(std::string_view name) const;

  /// One row for all, with no labels: the median of their medians, between the least and the most.
  /// Noisy ones are left out, unless they are most, and then it is noisy too.
  std::optional<Row> typical() const;
  /// The row with the least or the greatest median; a quiet one if there is any.
  std::optional<Row> lowest() const;
  std::optional<Row> highest() const;

 private:
  Section section_;
  std::vector<const Row*> rows_;
};

/// Bandwidth with a thread on each core of the CPUs' node, as opposed to just one.
Rowset on_all_cores(const Rowset& bandwidth);
/// Queues as the runtime uses them unless it is told otherwise.
Rowset usual_queues(const Report& report);
/// The classes of pair among these rows, nearest first.
Strings classes_in(const Rowset& set);

/// Three significant digits or more, without an exponent.
std::string short_number(double value);
/// The median, with "?" after it if it is noisy.
std::string marked_number(const Figure& figure);
/// Such as "193 ns (186-208)", and "noisy" if it is.
std::string with_spread(const Row& row);
/// With spaces for underscores.
std::string spaced(std::string name);

}  // namespace millrace::cli::numa_bench
