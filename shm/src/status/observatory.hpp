// All that one call of `execute` shows to the outside. It is made before any fork, and the launcher
// destroys it once the workers have ended.
#pragma once

#include "status/worker_monitor.hpp"

namespace millrace::detail {

class Group;

class Observatory {
 public:
  /// `pinned` says that each worker is to stay on the CPU of its seat.
  Observatory(const Config& config, const Plan& plan, bool pinned, Numbering numbering);
  ~Observatory();

  [[nodiscard]] std::vector<std::string> warnings() const;
  [[nodiscard]] WorkerMonitor& monitor(std::size_t worker) const { return *monitors_[worker]; }

  /// Serves the watchers of one process's workers until `done()`, on the thread that would else
  /// only wait for them. Unless it is called on or there is a trace, it sleeps throughout.
  void attend(const Group& group, std::size_t process, FunctionRef<bool()> done);
  /// Has `attend` look at `done()` again.
  void call_attendants() const { wake_attendants(status_.header()); }

 private:
  void serve_watcher(const Group& group, std::span<const Seat> seats, std::uint32_t asks);

  const Plan& plan_;
  bool pinned_;
  StatusSegment status_;
  std::optional<TraceFile> trace_;
  std::optional<GraphFile> graph_;
  std::vector<std::unique_ptr<WorkerMonitor>> monitors_;
};

}  // namespace millrace::detail
