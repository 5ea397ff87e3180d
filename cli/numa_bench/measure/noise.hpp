// Taking samples, and telling whether something else disturbed them.
//
// A sample is disturbed if its thread was off its CPU for over 5% of it. A figure is noisy if over
// a quarter of its samples are, if the host stole a tenth of the time, or if the middle half of its
// samples spans over 30% of their median.
#pragma once

#include <algorithm>
#include <chrono>
#include <istream>
#include <string>
#include <vector>

#include "numa_bench/report/figure.hpp"

namespace millrace::cli::numa_bench {

/// Seconds since some fixed moment, the same in every process.
inline double now_s() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Watches the thread that made it, for time in which that was ready to run but did not.
class LostTime {
 public:
  /// A thread that never sleeps is cheaper to watch.
  explicit LostTime(bool may_sleep = false) : may_sleep_(may_sleep), last_(read()) {}

  /// The share of the time since the last call, or since it was made.
  double lap();

 private:
  struct Reading {
    double wall_s = 0;
    double running_s = 0;
    double queued_s = 0;
    long sleeps = 0;
  };
  Reading read() const;

  bool may_sleep_;
  Reading last_;
};

struct Samples {
  std::vector<double> values;
  std::vector<double> lost;  ///< the share of each

  /// Turns rates a second into nanoseconds each.
  Samples as_ns() const;
  Samples times(double factor) const;
  /// Takes on the losses of a thread that this one waits for.
  void depend_on(const std::vector<double>& other_lost);
};

/// Threads' rates added up sample by sample. Threads that are `in_step` all lose what one does.
Samples total_of(const std::vector<Samples>& threads, bool in_step = false);

inline constexpr std::size_t timed_samples = 5;

/// Repeats `step`, which returns how much it did, and gives its rate a second in each sample.
/// Threads that start together keep in step. A first sample warms up and is dropped.
template <class Step>
Samples sample_rates(double sample_s, Step step, LostTime watch = LostTime()) {
  Samples samples;
  const double start_s = now_s();
  for (std::size_t sample = 0; sample <= timed_samples; ++sample) {
    const double begin_s = now_s();
    const double end_s =
        std::max(start_s + sample_s * static_cast<double>(sample + 1), begin_s + sample_s / 2);
    std::size_t amount = 0;
    double time_s = begin_s;
    for (; time_s < end_s; time_s = now_s()) amount += step();
    const double lost = watch.lap();
    if (sample == 0) continue;
    samples.values.push_back(static_cast<double>(amount) / (time_s - begin_s));
    samples.lost.push_back(lost);
  }
  return samples;
}

/// Why the samples that lost these shares cannot be trusted; empty if they can.
std::string preemption_in(const std::vector<double>& lost);
/// The figure, without the disturbed samples if enough others are left.
Figure judge(const Samples& samples);

/// What the kernel has counted for some CPUs, added up.
struct CpuTime {
  double busy_s = 0;
  double stolen_s = 0;  ///< by the host of a virtual machine

  /// From text in the form of /proc/stat.
  static CpuTime read(std::istream& stat, const std::vector<int>& cpus);
  static CpuTime now(const std::vector<int>& cpus);
};
/// As `preemption_in`, for `stolen_s` out of `elapsed_s` on each of `cpus`.
std::string theft_in(double stolen_s, double elapsed_s, std::size_t cpus);

}  // namespace millrace::cli::numa_bench
