// What the benchmark asks of the system that it runs on, besides measuring it.
#pragma once

#include "numa_bench/measure/noise.hpp"
#include "numa_bench/report/report.hpp"
#include "numa_bench/schedule.hpp"

namespace millrace::cli::numa_bench {

/// What is free now, within the process's cgroups. A described machine has all its memory free.
Room free_memory(const Topology& topology);

/// Adds the date, the host, the version, the hardware and the settings that bear on the figures.
void record_machine(Report& report, const Topology& topology, Effort effort);

/// Finds how busy other programs have kept the usable CPUs since it was made.
class OtherPrograms {
 public:
  explicit OtherPrograms(const Topology& topology);
  /// In CPUs, on average.
  double load() const;

 private:
  double used_s() const;

  std::vector<int> cpus_;
  double start_s_ = now_s();
  double used_before_s_ = 0;
};

}  // namespace millrace::cli::numa_bench
