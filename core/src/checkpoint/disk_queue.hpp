// Does a dataflow's work on the disk in order, on a thread of its own, so that no worker waits for
// it. The same thread notices a request to stop.
#pragma once

#include <millrace/checkpoint/options.hpp>
#include <millrace/io/kernel_handles.hpp>
#include <millrace/scheduling/control.hpp>

#include <deque>
#include <mutex>
#include <thread>

namespace millrace::detail {

/// All of it is for the worker's thread.
class DiskQueue {
 public:
  using Job = std::function<void(Disk&)>;

  /// `target` is activated when all jobs are done, and at a request to stop.
  DiskQueue(const CheckpointOptions& options, const SchedulerControl& control, Activator target);
  /// It finishes the job at hand, and drops the others.
  ~DiskQueue();

  void post(Job job);
  /// Whether all jobs are done. It throws what one has thrown, and none runs after that.
  bool done();

 private:
  void serve(const RemoteActivator& worker);
  bool run_next();

  const CheckpointOptions& options_;
  Activator target_;
  std::optional<RemoteActivator> expected_;  // While it exists, no stall is reported.

  std::mutex mutex_;
  std::deque<Job> jobs_;  // The first may be running.
  std::exception_ptr error_;
  bool quits_ = false;

  OpenFile bell_;
  std::thread thread_;
};

}  // namespace millrace::detail
