// Lets `q` end a command that redraws the screen.
#pragma once

#include <termios.h>

#include <csignal>
#include <thread>

#include <millrace/io/kernel_handles.hpp>

namespace millrace::cli {

/// While it exists, keys are not echoed, and `q` exits with 0 at once, whatever the command is
/// waiting for. The terminal gets its settings back also when a signal ends or suspends the
/// program. It does nothing unless standard input is a terminal. Make it before any other thread.
class QuitKey {
 public:
  QuitKey();
  QuitKey(const QuitKey&) = delete;
  ~QuitKey();

 private:
  void listen();
  void pass_on_signal();
  void take_terminal();
  void restore_terminal();

  termios settings_{};
  bool taken_ = false;
  sigset_t mask_before_{};
  detail::OpenFile signals_;
  detail::OpenFile ended_;
  std::thread listener_;
};

}  // namespace millrace::cli
