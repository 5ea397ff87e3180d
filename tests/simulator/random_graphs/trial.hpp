// One seed: a random plan, run by a random group in the simulator, and judged against the
// reference.
#pragma once

#include <cstdint>
#include <string>

namespace simulator {

/// How many trials met each of the conditions that they are meant to meet.
struct Coverage {
  std::uint64_t trials = 0;
  std::uint64_t nested_loops = 0;
  std::uint64_t over_32_workers = 0;
  std::uint64_t out_of_credit = 0;
  std::uint64_t dry_pool = 0;
  std::uint64_t congested = 0;
  std::uint64_t tallied = 0;
  std::uint64_t sorted = 0;
  std::uint64_t cancelled = 0;
  std::uint64_t keyed = 0;
  std::uint64_t windowed = 0;
  std::uint64_t watermarked = 0;
  std::uint64_t fingerprint = 0;  // Of which operator ran when and where.

  [[nodiscard]] std::string text() const;
};

/// Throws if the runtime misbehaves, with the seed, the fault and the plan.
void run_trial(std::uint64_t seed, Coverage& coverage);

}  // namespace simulator
