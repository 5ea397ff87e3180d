// Two runs side by side, and whether the second is as good as the first.
#pragma once

#include "numa_bench/report/document.hpp"

namespace millrace::cli::numa_bench {

Document compare(const Report& a, const Report& b);

struct Acceptance {
  enum class Outcome : std::uint8_t { passed, failed, inconclusive };
  Outcome outcome = Outcome::passed;
  std::string verdict;
  Strings reasons;  ///< the worst few
};

/// Fails if `b` has lost CPUs, nodes or memory, or if the median of a figure is over `percent`
/// worse than in `a` and outside its range there. Percentiles are left out, since they differ that
/// much between any two runs. It is inconclusive if only noisy figures would fail it, if other
/// programs ran beside those that would, or if the runs share no quiet one.
Acceptance accept(const Report& a, const Report& b, double percent);

}  // namespace millrace::cli::numa_bench
