// Ending a live program cleanly.
#pragma once

#include <memory>

namespace millrace {
namespace kit {
class DescriptorWatch;
}
namespace detail {
class DiskQueue;
}

/// Turns SIGTERM and SIGINT into a request to stop, which live sources answer by ending their
/// streams. The dataflow then drains, and `execute` returns as usual. With checkpoints, the program
/// takes one and exits instead.
///
/// Make it before `execute`. Worker processes inherit it, so a signal to the parent or to any one
/// of them reaches all. A signal that comes a second or more after the request kills the program.
/// Any thread may use it. All that exist at once are the same, and the last one restores the
/// earlier handlers.
class StopSignal {
 public:
  /// Installs the handlers, unless another one has.
  StopSignal();

  /// Whether a signal has come, or `request` was called.
  [[nodiscard]] bool requested() const;
  /// Does what a signal does.
  void request() const;

 private:
  friend class kit::DescriptorWatch;
  friend class detail::DiskQueue;
  struct State;

  /// Becomes readable at the request, and stays so.
  [[nodiscard]] int descriptor() const;

  std::shared_ptr<State> state_;
};

}  // namespace millrace
