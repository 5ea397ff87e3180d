// What sources and sinks need from the kernel.
#pragma once

#include <millrace/kernel_handles.hpp>
#include <millrace/operators/stop_signal.hpp>
#include <millrace/scheduling/activator.hpp>

#include <thread>

namespace millrace::detail {

/// A new eventfd that never blocks, and adding one to it, which a signal handler may do.
OpenFile make_event();
void raise_event(int event);

/// The descriptor that a path such as `/dev/fd/3` stands for, with `dash` for `-`; else -1. Opening
/// such a path anew fails for a socket, and loses the position in a file.
int named_descriptor(std::string_view path, int dash);

/// Whether a read (`POLLIN`) or a small write (`POLLOUT`) would return at once.
bool descriptor_ready(int descriptor, short events);

/// Waits for a descriptor on a thread of its own, since a worker sleeps on a futex and cannot.
/// The descriptor's flags stay as they are: other programs may share it.
class ReadyWatcher {
 public:
  /// `descriptor` must stay open for as long as the watcher lives. A `stop` counts as ready.
  ReadyWatcher(int descriptor, short events, RemoteActivator activator,
               const std::optional<StopSignal>& stop = {});
  ~ReadyWatcher();

  /// Asks for one activation, when the descriptor is ready.
  void arm() const { raise_event(armed_.get()); }

 private:
  OpenFile armed_ = make_event();
  OpenFile quit_ = make_event();
  std::thread thread_;
};

}  // namespace millrace::detail
