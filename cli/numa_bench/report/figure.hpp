// Repeated measurements of one thing.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace millrace::cli::numa_bench {

struct Figure {
  double median = 0;
  double min = 0;
  double max = 0;
  std::uint64_t samples = 0;
  std::string noise;  ///< why it cannot be trusted; empty if it can

  bool noisy() const { return !noise.empty(); }

  static Figure of(std::vector<double> values) {
    if (values.empty()) return {};
    std::sort(values.begin(), values.end());
    const std::size_t count = values.size();
    return {(values[(count - 1) / 2] + values[count / 2]) / 2, values.front(), values.back(),
            count};
  }
};

}  // namespace millrace::cli::numa_bench
