#include "numa_bench/measure/noise.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <ctime>
#include <fstream>
#include <numeric>
#include <set>
#include <sstream>

namespace millrace::cli::numa_bench {
namespace {

constexpr double most_lost_share = 0.05;
constexpr double most_stolen_share = 0.1;
constexpr double most_middle_spread = 0.3;

double tick_s() { return 1 / static_cast<double>(::sysconf(_SC_CLK_TCK)); }

}  // namespace

LostTime::Reading LostTime::read() const {
  Reading reading;
  if (may_sleep_) {
    double running_ns = 0;
    std::ifstream("/proc/thread-self/schedstat") >> running_ns >> reading.queued_s;
    reading.queued_s /= 1e9;
    rusage usage{};
    ::getrusage(RUSAGE_THREAD, &usage);
    reading.sleeps = usage.ru_nvcsw;
  }
  timespec running{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &running);
  reading.running_s =
      static_cast<double>(running.tv_sec) + static_cast<double>(running.tv_nsec) / 1e9;
  reading.wall_s = now_s();
  return reading;
}

double LostTime::lap() {
  const Reading before = last_;
  last_ = read();
  const double wall_s = std::max(last_.wall_s - before.wall_s, 1e-9);
  // A thread's clock also stands still while the host runs something else, if the host says so.
  const double lost_s = last_.sleeps == before.sleeps
                            ? wall_s - (last_.running_s - before.running_s)
                            : last_.queued_s - before.queued_s;
  return std::clamp(lost_s / wall_s, 0.0, 1.0);
}

Samples Samples::as_ns() const {
  Samples result = *this;
  for (double& value : result.values) value = 1e9 / value;
  return result;
}

Samples Samples::times(double factor) const {
  Samples result = *this;
  for (double& value : result.values) value *= factor;
  return result;
}

void Samples::depend_on(const std::vector<double>& other_lost) {
  for (std::size_t i = 0; i < std::min(lost.size(), other_lost.size()); ++i) {
    lost[i] = std::max(lost[i], other_lost[i]);
  }
}

Samples total_of(const std::vector<Samples>& threads, bool in_step) {
  Samples total{std::vector<double>(timed_samples), std::vector<double>(timed_samples)};
  for (const Samples& thread : threads) {
    for (std::size_t i = 0; i < timed_samples; ++i) {
      total.values[i] += thread.values[i];
      if (!in_step) total.lost[i] += thread.lost[i] / static_cast<double>(threads.size());
    }
    if (in_step) total.depend_on(thread.lost);
  }
  return total;
}

std::string preemption_in(const std::vector<double>& lost) {
  const auto disturbed =
      std::ranges::count_if(lost, [](double own) { return own > most_lost_share; });
  if (4 * disturbed <= std::ssize(lost)) return "";
  return fmt::format(
      "preempted for {:.0f}% of the time",
      100 * std::accumulate(lost.begin(), lost.end(), 0.0) / static_cast<double>(lost.size()));
}

Figure judge(const Samples& samples) {
  std::string noise = preemption_in(samples.lost);
  std::vector<double> values;
  for (std::size_t i = 0; i < samples.values.size(); ++i) {
    if (samples.lost[i] <= most_lost_share) values.push_back(samples.values[i]);
  }
  if (values.size() < timed_samples) values = samples.values;
  std::ranges::sort(values);
  Figure figure = Figure::of(values);
  const double middle = values[values.size() - 1 - values.size() / 4] - values[values.size() / 4];
  if (noise.empty() && middle > most_middle_spread * figure.median) {
    noise = fmt::format("samples disagree by {:.0f}%", 100 * middle / figure.median);
  }
  figure.noise = noise;
  return figure;
}

CpuTime CpuTime::read(std::istream& stat, const std::vector<int>& cpus) {
  std::set<std::string> wanted;
  for (const int cpu : cpus) wanted.insert(fmt::format("cpu{}", cpu));
  CpuTime total;
  for (std::string line; std::getline(stat, line) && line.starts_with("cpu");) {
    if (!wanted.contains(line.substr(0, line.find(' ')))) continue;
    enum Column : std::uint8_t { user, niced, system, stolen = 7, count };
    std::array<double, count> ticks{};
    std::istringstream fields(line.substr(line.find(' ') + 1));
    for (double& own : ticks) fields >> own;
    total.busy_s += (ticks[user] + ticks[niced] + ticks[system]) * tick_s();
    total.stolen_s += ticks[stolen] * tick_s();
  }
  return total;
}

CpuTime CpuTime::now(const std::vector<int>& cpus) {
  std::ifstream stat("/proc/stat");
  return read(stat, cpus);
}

std::string theft_in(double stolen_s, double elapsed_s, std::size_t cpus) {
  // The counters move in ticks, so one on each CPU can be from before.
  const double each_s = stolen_s / static_cast<double>(cpus);
  if (each_s < 1.25 * tick_s() || each_s < most_stolen_share * elapsed_s) return "";
  return fmt::format("the host stole {:.0f}% of the time", 100 * std::min(each_s / elapsed_s, 1.0));
}

}  // namespace millrace::cli::numa_bench
