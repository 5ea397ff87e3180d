// What a run comes to: its headline figures, its advice, and what seems unwell.
#pragma once

#include "numa_bench/report/rowset.hpp"

namespace millrace::cli::numa_bench {

struct Headline {
  std::string key;
  std::string title;
  Row row;
};

struct Finding {
  std::string kind;  ///< a fixed word, for scripts
  std::string text;
};

struct Summary {
  std::vector<Headline> headlines;
  std::string recommended_flags;  ///< empty if the figures behind them are missing or noisy
  std::vector<Finding> findings;
};

Summary summarize(const Report& report);

/// Noisy figures are never held against a part of the machine.
std::vector<Finding> findings_in(const Report& report);

}  // namespace millrace::cli::numa_bench
