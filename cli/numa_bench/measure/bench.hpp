// What the measurements share: the schedule, the report, and pinned threads.
//
// Every trial is bounded by time, not by work, so that it takes as long on 384 CPUs or under an
// emulator as on a laptop. Only the thread that runs the command may touch a `Bench`.
#pragma once

#include <functional>

#include <millrace/numa/binding.hpp>

#include "numa_bench/measure/noise.hpp"
#include "numa_bench/report/report.hpp"
#include "numa_bench/schedule.hpp"

namespace millrace::cli::numa_bench {

class Bench {
 public:
  /// With `strict`, a placement that is not verified is an `Error`.
  Bench(const Topology& machine, const Schedule& planned, Report& filled, bool strict)
      : topology(machine), schedule(planned), report(filled), strict_(strict) {}

  /// Calls `run` for each trial. A stage that has fallen far behind keeps only those of rank 0.
  template <class Trial, class Run>
  void work_through(std::string_view title, const Agenda<Trial>& agenda, Run run) {
    const double deadline_s = now_s() + 3 * agenda.expected_s + 2;
    repeat_s_ = repeat_share * agenda.expected_s;
    std::size_t skipped = 0;
    for (const Trial& trial : agenda.trials) {
      if (trial.cost.rank > 0 && !complete && now_s() > deadline_s) {
        ++skipped;
        continue;
      }
      show_progress(title, &trial - agenda.trials.data(), agenda.trials.size());
      run(trial);
    }
    note_skipped(title, skipped);
  }

  /// Adds the rows that `measure` gives on `cpus`. While some are noisy and there is time, it
  /// measures again, up to three times in all, and replaces those. Returns the first row. With no
  /// `cpus`, as for a trial that is shorter than the kernel's ticks, it does not ask what was
  /// stolen.
  Row record(Section section, const std::vector<int>& cpus,
             const std::function<std::vector<Row>()>& measure);

  const Topology& topology;
  const Schedule& schedule;
  Report& report;
  bool complete = false;  ///< skip nothing, however long it takes

 private:
  /// On standard error: in place on a terminal, else a line a stage.
  void show_progress(std::string_view title, std::size_t done, std::size_t total);
  void note_skipped(std::string_view title, std::size_t count);

  bool strict_;
  double repeat_s_ = 0;  // what the stage has left for measuring again
  std::string_view shown_title_;
  double shown_s_ = 0;
};

/// Clears the line of progress.
void end_progress();

/// Runs `body(i)` on a thread pinned to `cpus[i]`, all at once, and returns whether each was found
/// on its CPU before and after. `body` must not throw.
bool run_pinned(const Topology& topology, const std::vector<int>& cpus,
                const std::function<void(std::size_t)>& body);

/// Words what was found: `nodes` held the pages that were meant for the `wanted` ones.
Evidence evidence_of(const std::vector<int>& cpus, bool pinned, const std::vector<int>& nodes,
                     const std::vector<int>& wanted);

// Each works through its stage of the schedule.
void measure_cores(Bench& bench);
void measure_nodes(Bench& bench);
void measure_machine(Bench& bench);
void measure_caches(Bench& bench);
void measure_queues(Bench& bench);
void measure_scaling(Bench& bench);

}  // namespace millrace::cli::numa_bench
