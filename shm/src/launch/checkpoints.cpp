// What `execute` adds to a run that takes checkpoints.
#include <millrace/checkpoint/options.hpp>
#include <millrace/shm/execute.hpp>

#include <csignal>
#include <iostream>
#include <mutex>

namespace millrace::detail {
namespace {

class CheckpointedJob final : public Job {
 public:
  CheckpointedJob(Job& job, const CheckpointOptions& options) : job_(job), options_(options) {}

  void prepare(std::size_t workers, bool across_processes) override {
    job_.prepare(workers, across_processes);
  }
  std::string run(Fabric& fabric, const WorkerOptions& options) override {
    WorkerOptions own = options;
    own.checkpoints = &options_;
    return job_.run(fabric, own);
  }
  void accept(std::size_t worker, std::string_view bytes) override { job_.accept(worker, bytes); }

 private:
  Job& job_;
  const CheckpointOptions& options_;
};

/// How many runs with this folder have succeeded in this program, after `more` others.
std::size_t count_runs(const std::string& folder, std::size_t more) {
  static std::mutex mutex;
  static std::map<std::string, std::size_t> runs;
  const std::lock_guard lock(mutex);
  return runs[folder] += more;
}

// Whoever started the program must not take its end for the end of its work.
void die_as_asked() {
  std::cout.flush();
  std::fflush(nullptr);
  std::signal(SIGTERM, SIG_DFL);
  std::raise(SIGTERM);
  std::_Exit(128 + SIGTERM);  // It is blocked, or this is a container's first process.
}

}  // namespace

void run_job(const Config& config, Job& job) {
  if (config.checkpoint.empty()) {
    return launch(config, job);
  }
  if (config.checkpoint_every < std::chrono::nanoseconds::zero()) {
    fail("Config::checkpoint_every must not be negative");
  }
  const StopSignal stop;
  const CheckpointOptions options{config.checkpoint, config.checkpoint_every,
                                  count_runs(config.checkpoint, 0) + 1, stop};
  CheckpointedJob wrapped(job, options);
  try {
    launch(config, wrapped);
  } catch (const WorkerError& error) {
    // Only its text gets here from another process.
    const std::string_view message = error.what();
    if (message.find(kStoppedText) == message.npos) {
      throw;
    }
    warn(std::string(message.substr(message.find(kStoppedText))));
    die_as_asked();
  }
  if (stop.requested()) {
    die_as_asked();
  }
  count_runs(config.checkpoint, 1);
}

}  // namespace millrace::detail
