// Sums up sensors' readings by the hour, with a source and two aggregates that are not built in.
#include "read_rows.hpp"
#include "statistics.hpp"

#include <fstream>
#include <iostream>

namespace readings {
namespace {

using namespace std::chrono_literals;

constexpr const char* kUsage = R"(usage: readings [runtime flags] [--make N] FILE

Prints the start of each hour, a sensor, and its median, mean and standard deviation in that hour.
FILE may be a pipe. It has rows of 16 bytes: seconds since 1970 as i64, a sensor as u32, and an f32.

  --make N               write N made-up rows to FILE instead
)";

struct Summary {
  std::int64_t start;
  std::uint32_t sensor;
  float median;
  Spread spread;
};

void make_up(const std::string& path, std::uint64_t rows) {
  std::ofstream file(path, std::ios::binary);
  for (std::uint64_t i = 0; i < rows && file; ++i) {
    const Reading row{std::chrono::sys_days(std::chrono::year(2024) / 1 / 1) + i / 4 * 1s,
                      static_cast<std::uint32_t>(i % 4), static_cast<float>(i / 4 % 100)};
    file.write(reinterpret_cast<const char*>(&row), sizeof row);
  }
  if (!file.flush()) {
    throw mr::Error("cannot write " + path);
  }
}

std::vector<Summary> sum_up(const mr::Config& config, const std::string& path) {
  return mr::collect(config, [&](mr::Scope<>& scope) {
    const auto rows = read_rows<Reading>(scope, path);
    const auto spreads = rows.by_key<&Reading::sensor>().tumbling<&Reading::at>(1h).aggregate(
        "Spread", SpreadFold{});
    const auto middles = rows.apply(medians, 1h);
    // Both send a window's results at its last time, so they meet in a join by time.
    return middles.by_key<&Median::sensor>().join(
        spreads.by_key([](const auto& spread) { return spread.key; }),
        [](const Median& median, const auto& spread) {
          return Summary{median.start.time_since_epoch().count(), median.sensor, median.value,
                         spread.value};
        });
  });
}

}  // namespace
}  // namespace readings

int main(int argc, char** argv) try {
  using namespace readings;
  const auto config = mr::Config::from_args(argc, argv, kUsage);
  if (config.arguments.size() != 1) {
    throw mr::UsageError("name one file: see --help");
  }
  if (const auto rows = config.number("--make")) {
    make_up(config.arguments[0], *rows);
    return 0;
  }
  std::vector<Summary> all = sum_up(config, config.arguments[0]);
  std::ranges::sort(all, {}, [](const Summary& row) { return std::pair(row.start, row.sensor); });
  for (const auto& [start, sensor, median, spread] : all) {
    std::cout << start << '\t' << sensor << '\t' << median << '\t' << spread.mean << '\t'
              << spread.deviation << '\n';
  }
  if (!std::cout.flush()) {
    throw mr::Error("cannot write the output");
  }
} catch (const std::exception& error) {
  std::cerr << "readings: " << error.what() << '\n';
  return dynamic_cast<const millrace::UsageError*>(&error) != nullptr ? 2 : 1;
}
