// `--trace`: all workers' events in one file, in the Trace Event format that Perfetto reads.
//
// Each worker writes text into a ring of its own. Anyone may move a ring's text to the file: the
// worker when it is full, its attendant now and then, and the launcher at the end. The rings are
// shared memory, so the launcher also has the last events of a process that was killed.
#pragma once

#include <millrace/dataflow/events.hpp>
#include <millrace/shm/execute.hpp>

#include "status/tailed_file.hpp"

#include <mutex>

namespace millrace::detail {

class TraceFile {
 public:
  /// Make it before any fork.
  TraceFile(std::string path, std::size_t limit_bytes, std::size_t workers);

  /// Call it on the worker's thread. The listener allocates nothing.
  EventListener listener_for(std::size_t worker, std::size_t process, Numbering first);
  /// From any thread of any process of the group.
  void flush(std::size_t worker);
  /// For the launcher, once all workers have ended. Returns a warning if events are missing.
  std::string finish();

 private:
  struct Shared;
  struct Ring;

  [[nodiscard]] Ring& ring(std::size_t worker) const;
  void append(std::size_t worker, std::string_view text);

  std::size_t limit_bytes_;
  std::size_t workers_;
  TailedFile file_;
  std::shared_ptr<Shared> shared_;  // The rings follow it.
  std::mutex mutex_;                // Among this process's threads; a file lock does the rest.
  Clock::time_point start_ = Clock::now();
};

}  // namespace millrace::detail
