#include "numa_bench/dry_run.hpp"

#include <fmt/core.h>

#include <boost/json.hpp>
#include <cmath>

#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

// Named sets of numbers, such as the nodes that a stage's CPUs are on.
using Coverage = std::map<std::string, std::set<int>>;

Coverage coverage_of(const Schedule& schedule, Stage stage) {
  Coverage covered;
  if (stage == Stage::cores) {
    for (const auto& [cost, pair] : schedule.cores.trials) {
      covered["cpus"].insert({pair.first.id, pair.second.id});
      covered["cpu_nodes"].insert({pair.first.node, pair.second.node});
    }
  } else if (stage == Stage::nodes) {
    for (const NodeTrial& trial : schedule.nodes.trials) {
      covered["cpu_nodes"].insert(trial.cpu_node);
      covered["memory_nodes"].insert(trial.memory_node);
    }
  } else if (stage == Stage::machine) {
    covered["memory_nodes"].insert(schedule.machine_nodes.begin(), schedule.machine_nodes.end());
    for (const MachineTrial& trial : schedule.machine.trials) {
      if (trial.from_socket != trial.to_socket) covered["sockets"].insert(trial.to_socket);
    }
  } else if (stage == Stage::caches) {
    covered["cpus"].insert(schedule.caches.trials[0].cpu);
  } else if (stage == Stage::queues) {
    for (const QueueTrial& trial : schedule.queues.trials) {
      covered["cpus"].insert({trial.cpus[0].id, trial.cpus[1].id});
    }
  } else {
    for (const ScalingTrial& trial : schedule.scaling.trials) {
      covered["workers"].insert(static_cast<int>(trial.plan.workers.size()));
    }
  }
  return covered;
}

std::string duration_text(double seconds) {
  const auto rounded = [](double value) { return static_cast<std::size_t>(std::ceil(value)); };
  return seconds < 120 ? counted(rounded(seconds), "second")
                       : counted(rounded(seconds / 60), "minute");
}

}  // namespace

std::string forecast(const Schedule& schedule) {
  return fmt::format("This will take about {}, or {} if noise makes it measure again.",
                     duration_text(schedule.expected_s()),
                     duration_text(schedule.expected_s() * (1 + repeat_share)));
}

std::string schedule_text(const Schedule& schedule) {
  std::string text =
      forecast(schedule) + "\n\nstage    seconds         trials  sample, ms  covers\n";
  for (std::size_t stage = 0; stage < stage_names.size(); ++stage) {
    const Pace& pace = schedule.pace_of(static_cast<Stage>(stage));
    if (pace.chosen == 0) continue;
    std::string covers;
    for (const auto& [name, numbers] : coverage_of(schedule, static_cast<Stage>(stage))) {
      covers += covers.empty() ? "" : "; ";
      covers += name == "cpus" && numbers.size() > 8
                    ? counted(numbers.size(), "cpu")
                    : name + " " + detail::format_index_list({numbers.begin(), numbers.end()});
    }
    text += fmt::format("{:<8} {:>7.1f} {:>14} {:>11.2f}  {}\n", stage_names[stage],
                        pace.expected_s, fmt::format("{} of {}", pace.chosen, pace.possible),
                        pace.sample_s * 1e3, covers);
  }
  if (schedule.buffer_bytes > 0) {
    text += fmt::format("\nA node's buffer has {}.\n", size_text(schedule.buffer_bytes));
  }
  for (const std::string& note : schedule.notes) text += note + "\n";
  return text;
}

std::string schedule_json(const Schedule& schedule) {
  namespace json = boost::json;
  json::object stages;
  for (std::size_t stage = 0; stage < stage_names.size(); ++stage) {
    const Pace& pace = schedule.pace_of(static_cast<Stage>(stage));
    if (pace.chosen == 0) continue;
    json::object own{{"seconds", pace.expected_s},
                     {"trials", pace.chosen},
                     {"possible_trials", pace.possible},
                     {"sample_seconds", pace.sample_s}};
    for (const auto& [name, numbers] : coverage_of(schedule, static_cast<Stage>(stage))) {
      own[name] = json::array(numbers.begin(), numbers.end());
    }
    stages[stage_names[stage]] = std::move(own);
  }
  return json::serialize(
             json::object{{"seconds", schedule.expected_s()},
                          {"buffer_bytes", schedule.buffer_bytes},
                          {"machine_bytes", schedule.machine_bytes * schedule.machine_nodes.size()},
                          {"stages", std::move(stages)},
                          {"notes", json::array(schedule.notes.begin(), schedule.notes.end())}}) +
         "\n";
}

}  // namespace millrace::cli::numa_bench
