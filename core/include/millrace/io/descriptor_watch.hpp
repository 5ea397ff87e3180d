// How an operator waits for a pipe, a socket or a terminal without blocking its worker.
#pragma once

#include <millrace/io/stop_signal.hpp>
#include <millrace/scheduling/activator.hpp>
#include <millrace/support/hidden.hpp>

#include <optional>

namespace millrace::kit {

/// What a `DescriptorWatch` waits to do.
enum class Ready : std::uint8_t { to_read, to_write };

/// Activates an operator when a descriptor is ready. A worker sleeps on a futex and cannot watch
/// one, so the first wait starts a thread. While that exists, the worker never reports a stall.
///
/// The descriptor's flags stay as they are: other programs may share it. A sink that leaves input
/// unread while it waits should call its builder's `remote_activator`, so that its senders wait
/// too.
class DescriptorWatch {
 public:
  /// `descriptor` must stay open for as long as the watch lives. A request to `stop` ends a wait.
  DescriptorWatch(int descriptor, Ready ready, std::optional<StopSignal> stop = {});
  DescriptorWatch(DescriptorWatch&&) noexcept;
  DescriptorWatch& operator=(DescriptorWatch&&) noexcept;
  ~DescriptorWatch();

  /// Whether a read, or a write of up to `PIPE_BUF` bytes, would return at once. For a regular file
  /// it always would.
  [[nodiscard]] bool ready() const;
  /// Asks for one activation of `own`, when that is so. Give it the same activator each time.
  void wait(const Activator& own);

 private:
  class Thread;

  int descriptor_;
  short events_;
  std::optional<StopSignal> stop_;
  detail::Hidden<Thread> thread_;
};

}  // namespace millrace::kit
