#include <millrace/numa/binding.hpp>
#include <millrace/shm/cpu_claims.hpp>

#include "launch/run.hpp"
#include "status/observatory.hpp"

#include <fmt/core.h>
#include <cmath>

namespace millrace::detail {
namespace {

constinit Launcher current_launcher = launch_on_this_host;

// Past this, buffers come from private memory and cross processes in pieces.
constexpr std::size_t kLargestPoolBytes = std::size_t{1} << 30;

Group::Options group_options(const Config& config, const Topology& topology, const Plan& plan) {
  Group::Options options;
  for (const Seat& seat : plan.workers) {
    options.process_of.push_back(seat.process);
  }
  // A channel or `route` fills a buffer for each worker at once, whatever the budget.
  const std::size_t filling_bytes = (2 * plan.workers.size() + 32) * kBufferBytes;
  options.pool_bytes = std::min(config.memory_bytes, kLargestPoolBytes) + filling_bytes;
  options.spare_cap_bytes = options.pool_bytes;
  options.spin = config.spin;
  options.oversubscribed = plan.oversubscribed;
  options.seats = plan.workers;
  options.huge_pages = config.placement.huge_pages;
  const double cpus = std::min(static_cast<double>(topology.cpus().size()),
                               topology.cpu_quota() > 0 ? topology.cpu_quota() : HUGE_VAL);
  options.workers_per_cpu =
      static_cast<std::size_t>(std::ceil(static_cast<double>(plan.workers.size()) / cpus));
  return options;
}

}  // namespace

void fail_result_not_portable(std::string_view type) {
  fail(fmt::format(
      "a worker process cannot return {}: return numbers, strings, and standard containers and "
      "plain structs of these, with no pointers",
      type));
}

void set_launcher(Launcher launcher) noexcept { current_launcher = launcher; }

void launch(const Config& config, Job& job) {
  occupy_standard_descriptors();
  current_launcher(config, job);
}

void launch_on_this_host(const Config& config, Job& job) {
  check_memory_budget(config.memory_bytes);
  const Topology topology = Topology::local();
  CpuClaims claims(topology);
  const Plan plan = claims.take_seats(config);
  for (const std::string& warning : plan.warnings) {
    if (config.warnings) {
      warn(warning);
    }
  }
  job.prepare(plan.workers.size(), plan.processes > 1);

  const bool pinned = plan.workers[0].cpu >= 0 && config.placement.bind == Placement::Bind::core &&
                      topology.is_local();
  Observatory observatory(config, plan, pinned, job.part_of_group().value_or(Numbering{}));
  if (config.warnings) {
    for (const std::string& warning : observatory.warnings()) {
      warn(warning);
    }
  }

  Group::Options options = group_options(config, topology, plan);
  options.joins_others = job.part_of_group().has_value();
  const Group group(std::move(options));
  Run run{config, topology, plan, group, job, observatory};
  for (const Seat& seat : plan.workers) {
    const auto part = group.part(seat.index).whole;
    run.part_bound.push_back(
        bind_memory(topology, config.placement, part.data(), part.size(), seat));
    // What each worker really got replaces this when it starts.
    if (seat.cpu >= 0) {
      group.set_site(seat.index,
                     {static_cast<unsigned>(seat.cpu), static_cast<unsigned>(seat.node)});
    }
  }

  std::vector<WorkerOutcome> outcomes;
  if (plan.processes > 1) {
    run_processes(run);
  } else {
    outcomes = run_threads(run, 0);
  }
  if (group.failed()) {
    const auto failure = group.failure().value_or(Group::Failure{0, "died while it was failing"});
    throw WorkerError(fmt::format("worker {}: {}", failure.worker, failure.message), failure.worker,
                      outcomes.empty() ? nullptr : outcomes[failure.worker].exception);
  }
}

}  // namespace millrace::detail
