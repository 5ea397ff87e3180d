// What every C++ benchmark program shares: arguments, pinning, timing and reporting.
//
// A program is run as `PROGRAM WORKLOAD key=value...`, and each of its workers prints one line of
// JSON. The suite supplies every size. bench/peers/harness is the same in Rust.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace bench {

using u32 = std::uint32_t;
using u64 = std::uint64_t;

/// The `key=value` arguments. Asking for a missing one throws.
class Args {
 public:
  Args(int argc, char** argv);

  const std::string& text(const std::string& key) const;
  u64 number(const std::string& key) const;

  /// Pins the calling thread to the `index`th CPU of the mask that the program inherited.
  void pin(u64 index) const;

 private:
  std::map<std::string, std::string> values_;
  std::vector<int> cpus_;
};

/// Defining one at namespace scope adds a workload to the program.
struct Workload {
  Workload(const char* name, void (*run)(const Args&));
};

/// One worker's result. The suite adds the checksums up and takes the longest time.
struct Report {
  u64 ns = 0;
  u64 checksum = 0;
  std::optional<u64> build_ns;
  std::optional<u64> allocations;
  std::vector<u64> latencies_ns;
};

void print(Report report);

/// Runs from its construction.
class Stopwatch {
 public:
  u64 ns() const { return std::chrono::nanoseconds(Clock::now() - start_).count(); }
  Report stop() const { return {.ns = ns()}; }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Calls `run(round)` for `warmup` rounds and then for `rounds` more, and measures the latter.
template <class Watch = Stopwatch>
Report time_rounds(const Args& args, auto&& run) {
  const u64 warmup = args.number("warmup");
  const u64 end = warmup + args.number("rounds");
  for (u64 round = 0; round < warmup; ++round) run(round);
  Watch watch;
  for (u64 round = warmup; round < end; ++round) run(round);
  return watch.stop();
}

/// Runs `body(index)` on `workers` pinned threads or processes, by `mode`, and prints the reports.
void launch(const Args& args, const std::function<Report(u64)>& body);

/// Zeroed memory that forked children share. It lasts as long as the program.
void* map_shared(std::size_t bytes);

template <class T>
T* make_shared_array(std::size_t count) {
  return static_cast<T*>(map_shared(count * sizeof(T)));
}

}  // namespace bench
