#include "numa_bench/report/rowset.hpp"

#include <fmt/core.h>

#include <map>
#include <set>

#include <millrace/error.hpp>

namespace millrace::cli::numa_bench {
namespace {

std::optional<Row> extreme_of(const Rowset& set, double sign) {
  if (set.empty()) return std::nullopt;
  return **std::ranges::min_element(set.rows(), {}, [&](const Row* row) {
    return std::pair(row->figure.noisy(), sign * row->figure.median);
  });
}

}  // namespace

Rowset::Rowset(const Report& report, Section section) : section_(section) {
  for (const Row& row : report.rows[section]) rows_.push_back(&row);
}

const std::string& Rowset::label(const Row& row, std::string_view name) const {
  return row.labels[layout_of(section_).position(name)];
}

double Rowset::number(const Row& row, std::string_view name) const {
  return std::stod(label(row, name));
}

Rowset Rowset::where(const std::function<bool(const Row&)>& wanted) const {
  Rowset result = *this;
  std::erase_if(result.rows_, [&](const Row* row) { return !wanted(*row); });
  return result;
}

Rowset Rowset::where(std::string_view name, std::string_view value, bool equal) const {
  const std::size_t position = layout_of(section_).position(name);
  return where([&](const Row& row) { return (row.labels[position] == value) == equal; });
}

Rowset Rowset::where_same(std::string_view name, std::string_view other, bool equal) const {
  return where([&](const Row& row) { return (label(row, name) == label(row, other)) == equal; });
}

Rowset Rowset::quiet() const {
  return where([](const Row& row) { return !row.figure.noisy(); });
}

Strings Rowset::values(std::string_view name) const {
  const std::size_t position = layout_of(section_).position(name);
  std::set<std::string> seen;
  Strings result;
  for (const Row* row : rows_) {
    if (seen.insert(row->labels[position]).second) result.push_back(row->labels[position]);
  }
  if (result.size() > max_side) {
    detail::fail(fmt::format("cannot draw more than {} values of {}", max_side, name));
  }
  if (layout_of(section_).labels[position].numeric) {
    std::ranges::sort(result, {}, [](const std::string& text) { return std::stoll(text); });
  }
  return result;
}

std::optional<Row> Rowset::typical() const {
  if (empty()) return std::nullopt;
  const Rowset trusted = quiet();
  const bool noisy = 2 * trusted.rows_.size() < rows_.size();
  const std::vector<const Row*>& used = noisy ? rows_ : trusted.rows_;
  Row result{.unit = used[0]->unit, .figure = used[0]->figure, .placement = {true}};
  std::vector<double> medians;
  for (const Row* row : used) {
    medians.push_back(row->figure.median);
    result.placement.verified &= row->placement.verified;
    if (row->figure.noisy()) result.figure.noise = row->figure.noise;
    result.figure.min = std::min(result.figure.min, row->figure.min);
    result.figure.max = std::max(result.figure.max, row->figure.max);
  }
  const Figure among = Figure::of(medians);
  result.figure.median = among.median;
  // A row or two have only their samples to show a spread.
  if (used.size() > 2)
    std::tie(result.figure.min, result.figure.max) = std::pair(among.min, among.max);
  return result;
}

std::optional<Row> Rowset::lowest() const { return extreme_of(*this, 1); }
std::optional<Row> Rowset::highest() const { return extreme_of(*this, -1); }

Rowset on_all_cores(const Rowset& bandwidth) {
  std::map<std::string, double> most;
  for (const Row* row : bandwidth.rows()) {
    double& own = most[bandwidth.label(*row, "cpu_node")];
    own = std::max(own, bandwidth.number(*row, "threads"));
  }
  return bandwidth.where([&](const Row& row) {
    return bandwidth.number(row, "threads") == most[bandwidth.label(row, "cpu_node")];
  });
}

Rowset usual_queues(const Report& report) {
  return Rowset(report, queues)
      .where("mode", "threads")
      .where("pool", "sender")
      .where("recycling", "on");
}

Strings classes_in(const Rowset& set) {
  Strings names = set.values("class");
  std::ranges::stable_sort(names, {}, [](const std::string& name) {
    auto distance = Distance::same_cpu;
    while (distance != Distance::unknown && to_string(distance) != name) {
      distance = static_cast<Distance>(static_cast<int>(distance) + 1);
    }
    return distance;
  });
  return names;
}

std::string short_number(double value) {
  const int decimals = value >= 99.95 || value == 0 ? 0 : value >= 9.995 ? 1 : value >= 1 ? 2 : 3;
  return fmt::format("{:.{}f}", value, decimals);
}

std::string marked_number(const Figure& figure) {
  return short_number(figure.median) + (figure.noisy() ? "?" : "");
}

std::string with_spread(const Row& row) {
  return fmt::format("{} {} ({}-{}){}", short_number(row.figure.median), row.unit,
                     short_number(row.figure.min), short_number(row.figure.max),
                     row.figure.noisy() ? " noisy" : "");
}

std::string spaced(std::string name) {
  std::ranges::replace(name, '_', ' ');
  return name;
}

}  // namespace millrace::cli::numa_bench
