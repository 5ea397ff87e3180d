#include "watch/quit_key.hpp"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>

#include "command.hpp"

namespace millrace::cli {
namespace {

sigset_t signal_set(std::initializer_list<int> numbers) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int number : numbers) ::sigaddset(&set, number);
  return set;
}

// A background job that reads the terminal, or changes it, is stopped. A terminal that is not the
// program's controlling one has no jobs.
bool may_use_terminal() {
  const pid_t foreground = ::tcgetpgrp(STDIN_FILENO);
  return foreground < 0 || foreground == ::getpgrp();
}

}  // namespace

QuitKey::QuitKey() {
  if (::isatty(STDIN_FILENO) == 0) return;
  const sigset_t watched = signal_set({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT});
  signals_ = detail::OpenFile(::signalfd(-1, &watched, SFD_CLOEXEC));
  ended_ = detail::OpenFile(::eventfd(0, EFD_CLOEXEC));
  if (signals_.get() < 0 || ended_.get() < 0) detail::fail_errno("cannot watch the keyboard");
  ::pthread_sigmask(SIG_BLOCK, &watched, &mask_before_);
  listener_ = std::thread([this] { listen(); });
}

QuitKey::~QuitKey() {
  if (!listener_.joinable()) return;
  ::eventfd_write(ended_.get(), 1);
  listener_.join();
  ::pthread_sigmask(SIG_SETMASK, &mask_before_, nullptr);
}

void QuitKey::take_terminal() {
  if (taken_ || !may_use_terminal() || ::tcgetattr(STDIN_FILENO, &settings_) != 0) return;
  termios single_keys = settings_;
  single_keys.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
  single_keys.c_cc[VMIN] = 1;
  single_keys.c_cc[VTIME] = 0;
  taken_ = ::tcsetattr(STDIN_FILENO, TCSANOW, &single_keys) == 0;
}

void QuitKey::restore_terminal() {
  if (std::exchange(taken_, false) && may_use_terminal()) {
    ::tcsetattr(STDIN_FILENO, TCSANOW, &settings_);
  }
}

void QuitKey::pass_on_signal() {
  signalfd_siginfo received{};
  if (::read(signals_.get(), &received, sizeof received) <= 0) return;
  restore_terminal();
  const auto number = static_cast<int>(received.ssi_signo);
  const sigset_t only = signal_set({number});
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  ::raise(number);
  ::pthread_sigmask(SIG_BLOCK, &only, nullptr);
  take_terminal();
}

void QuitKey::listen() {
  take_terminal();
  for (bool ended = false; !ended;) {
    std::array<pollfd, 3> sources{{{ended_.get(), POLLIN, 0},
                                   {signals_.get(), POLLIN, 0},
                                   {taken_ ? STDIN_FILENO : -1, POLLIN, 0}}};
    // Nothing tells a job that is running in the background that it has come to the front.
    if (::poll(sources.data(), sources.size(), taken_ ? -1 : 250) <= 0) take_terminal();
    ended = sources[0].revents != 0;
    if (sources[1].revents != 0) {
      pass_on_signal();
    } else if (char key = 0; sources[2].revents != 0) {
      if (::read(STDIN_FILENO, &key, 1) != 1) restore_terminal();
      if (key != 'q' && key != 'Q') continue;
      restore_terminal();
      ::_exit(exit_ok);
    }
  }
  restore_terminal();
}

}  // namespace millrace::cli
