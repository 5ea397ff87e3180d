// A schedule in words, before anything is measured.
#pragma once

#include <string>

#include "numa_bench/schedule.hpp"

namespace millrace::cli::numa_bench {

/// One line that says how long it will take.
std::string forecast(const Schedule& schedule);

/// For each stage its trials, the length of a sample, and what it covers.
std::string schedule_text(const Schedule& schedule);
std::string schedule_json(const Schedule& schedule);

}  // namespace millrace::cli::numa_bench
