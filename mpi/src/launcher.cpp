// `execute` across ranks. Each rank launches its own workers as it would alone, with a job that
// wraps their fabric and keeps their outcomes. The ranks then trade those, so that all return the
// same results or throw the same error.
#include <millrace/shm/execute.hpp>

#include "mpi_fabric.hpp"

#include <fmt/core.h>
#include <cstdlib>

namespace millrace::detail {
namespace {

struct RankOutcome {
  /// Ordered by how well each explains a failure.
  enum class Kind : std::uint8_t { failed, failed_because_of_peer, returned };

  Kind kind = Kind::returned;
  std::string text;  // The result's bytes, or the failure's message.
};

class RankJob final : public Job {
 public:
  RankJob(const MpiWorld& world, const Roster& roster, Job& job)
      : world_(world), roster_(roster), job_(job), ranks_(world) {}

  [[nodiscard]] std::optional<Numbering> part_of_group() const override {
    return Numbering{roster_.worker_at(world_.rank(), 0), world_.rank()};
  }

  void prepare(std::size_t workers, bool /*across_processes*/) override {
    outcomes_.resize(workers);
    exceptions_.resize(roster_.workers());
  }

  std::string run(Fabric& local, const WorkerOptions& options) override {
    MpiFabric fabric(roster_, world_.rank(), local, ranks_);
    RankOutcome& outcome = outcomes_[local.index()];
    const auto failed = [&](RankOutcome::Kind kind, const char* message) {
      outcome = {kind, message};
      exceptions_[fabric.index()] = std::current_exception();
      fabric.announce_failure(message);
    };
    try {
      outcome.text = job_.run(fabric, options);
    } catch (const PeerError& error) {
      failed(RankOutcome::Kind::failed_because_of_peer, error.what());
    } catch (const std::exception& error) {
      failed(RankOutcome::Kind::failed, error.what());
    } catch (...) {
      failed(RankOutcome::Kind::failed, "an exception that is no std::exception");
    }
    try {
      fabric.finish();
    } catch (const std::exception& error) {
      world_.abort(error.what());  // A worker of this rank never started, and MPI has our buffers.
    }
    return {};
  }

  void accept(std::size_t /*worker*/, std::string_view /*bytes*/) override {}

  void trade_outcomes() {
    std::string own;
    write_result(own, std::exchange(outcomes_, {}));
    for (const std::string& bytes : world_.gather(own)) {
      std::string_view rest = bytes;
      std::ranges::move(read_result<std::vector<RankOutcome>>(rest), std::back_inserter(outcomes_));
    }
    const auto cause = std::ranges::min_element(outcomes_, {}, &RankOutcome::kind);
    if (cause->kind != RankOutcome::Kind::returned) {
      const auto worker = static_cast<std::size_t>(cause - outcomes_.begin());
      throw WorkerError(fmt::format("worker {}: {}", worker, cause->text), worker,
                        exceptions_[worker]);
    }
    for (std::size_t worker = 0; worker < outcomes_.size(); ++worker) {
      job_.accept(worker, std::exchange(outcomes_[worker].text, {}));
    }
  }

 private:
  const MpiWorld& world_;
  const Roster& roster_;
  Job& job_;
  RankLinks ranks_;
  std::vector<RankOutcome> outcomes_;  // Of this rank's workers, and after the trade of all.
  std::vector<std::exception_ptr> exceptions_;
};

void run_on_ranks(const MpiWorld& world, const Config& config, Job& job) {
  const Roster roster(world, config);
  job.prepare(roster.workers(), true);
  RankJob rank_job(world, roster, job);
  try {
    launch_on_this_host(roster.local_config(), rank_job);
  } catch (const std::exception& error) {
    world.abort(error.what());  // The other ranks may be waiting for workers that never started.
  }
  rank_job.trade_outcomes();
}

// Unless a cluster is set up otherwise, plain srun starts tasks that know nothing of each other.
void warn_if_tasks_run_apart(const Config& config) {
  const char* tasks = std::getenv("SLURM_STEP_NUM_TASKS");
  if (config.warnings && tasks != nullptr && std::string_view(tasks) != "1") {
    warn(
        fmt::format("srun started {} tasks without MPI, so each runs the whole "
                    "program alone; give srun --mpi=pmix",
                    tasks));
  }
}

void launch_on_ranks(const Config& config, Job& job) {
  MpiWorld* world = MpiWorld::get();
  if (world == nullptr || world->ranks() == 1) {
    warn_if_tasks_run_apart(config);
    launch_on_this_host(config, job);
    return;
  }
  world->begin_run();
  try {
    run_on_ranks(*world, config, job);
  } catch (...) {
    world->end_run();
    throw;
  }
  world->end_run();
}

}  // namespace
}  // namespace millrace::detail

/// The linker is asked for this name, which brings in the initialiser.
extern "C" const bool millrace_mpi_linked =
    (millrace::detail::set_launcher(millrace::detail::launch_on_ranks), true);
