// Starts millrace's workers for a benchmark, and counts what they allocate while timed.
#pragma once

#include <millrace/allocations.hpp>
#include <millrace/millrace.hpp>

#include "data.hpp"

namespace bench {

namespace mr = millrace;

/// A stopwatch that also counts its thread's calls to the allocator.
class CountingWatch : public Stopwatch {
 public:
  Report stop() const { return {.ns = ns(), .allocations = counter_.counts().calls()}; }

 private:
  mr::AllocationCounter counter_;
};

/// Runs `body(Worker&)` or `body(Fabric&)` on spinning workers, and prints their reports.
template <class Layer = mr::Worker>
void execute(const Args& args, auto body) {
  mr::Config config;
  config.workers = args.number("workers");
  config.processes = args.text("mode") == "processes" ? config.workers : 1;
  config.spin = std::chrono::hours(1);
  mr::execute(config, [&](Layer& layer) { print(body(layer)); });
}

}  // namespace bench
