#include <millrace/error.hpp>
#include <millrace/io/helper_thread.hpp>

#include <pthread.h>
#include <csignal>
#include <system_error>

namespace millrace::detail {

std::thread start_helper_thread(const char* name, std::function<void()> body) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);  // The thread inherits it.
  std::thread thread;
  std::string problem;
  try {
    thread = std::thread(std::move(body));
    ::pthread_setname_np(thread.native_handle(), name);
  } catch (const std::exception& error) {
    problem = error.what();
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (!thread.joinable()) {
    fail(std::string("cannot start a thread for a ") + name + ": " + problem);
  }
  return thread;
}

}  // namespace millrace::detail
