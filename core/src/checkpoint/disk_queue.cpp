#include "checkpoint/disk_queue.hpp"

#include <millrace/io/helper_thread.hpp>

#include "io/descriptors.hpp"

#include <poll.h>
#include <sys/eventfd.h>

namespace millrace::detail {

DiskQueue::DiskQueue(const CheckpointOptions& options, const SchedulerControl& control,
                     Activator target)
    : options_(options), target_(std::move(target)) {
  if (!options.simulated) {
    bell_ = make_event();
    thread_ = start_helper_thread(
        "checkpoint", [this, worker = control.unexpected_remote(target_)] { serve(worker); });
  }
}

DiskQueue::~DiskQueue() {
  if (thread_.joinable()) {
    {
      const std::lock_guard lock(mutex_);
      quits_ = true;
    }
    raise_event(bell_.get());
    thread_.join();
  }
}

void DiskQueue::post(Job job) {
  {
    const std::lock_guard lock(mutex_);
    jobs_.push_back(std::move(job));
  }
  if (options_.simulated) {
    return target_.activate();
  }
  if (!expected_) {
    expected_ = target_.remote();
  }
  raise_event(bell_.get());
}

bool DiskQueue::done() {
  if (options_.simulated && run_next()) {
    target_.activate();
  }
  const std::lock_guard lock(mutex_);
  if (error_) {
    std::rethrow_exception(error_);
  }
  if (jobs_.empty()) {
    expected_.reset();
  }
  return jobs_.empty();
}

bool DiskQueue::run_next() {
  std::unique_lock lock(mutex_);
  if (jobs_.empty() || error_ || quits_) {
    return false;
  }
  const Job job = std::move(jobs_.front());
  lock.unlock();
  std::exception_ptr error;
  try {
    job(*options_.disk);
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  error_ = error;
  jobs_.pop_front();
  return true;
}

void DiskQueue::serve(const RemoteActivator& worker) {
  std::array<pollfd, 2> wanted{
      {{bell_.get(), POLLIN, 0}, {options_.stop ? options_.stop->descriptor() : -1, POLLIN, 0}}};
  for (;;) {
    ::poll(wanted.data(), wanted.size(), -1);
    eventfd_t rings = 0;
    ::eventfd_read(bell_.get(), &rings);
    if (wanted[1].revents != 0) {
      wanted[1].fd = -1;  // It stays readable.
    }
    while (run_next()) {
    }
    worker.activate();
    if (const std::lock_guard lock(mutex_); quits_) {
      return;
    }
  }
}

}  // namespace millrace::detail
