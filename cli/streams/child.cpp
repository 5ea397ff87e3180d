#include "streams/child.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <millrace/error.hpp>

namespace millrace::cli {

Child::Child(std::vector<std::string> words) : name_(words[0]) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) detail::fail_errno("cannot make a pipe");
  output_ = detail::OpenFile(ends[0]);
  const detail::OpenFile its_end(ends[1]);
  std::vector<char*> arguments(words.size() + 1);
  for (std::size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();

  std::signal(SIGCHLD, SIG_DFL);  // If it were ignored, there would be no status to wait for.
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, its_end.get(), STDOUT_FILENO);
  const int cause =
      ::posix_spawnp(&id_, arguments[0], &actions, nullptr, arguments.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (cause != 0) throw Error(fmt::format("cannot run {}: {}", name_, std::strerror(cause)));
}

Child::~Child() {
  if (id_ != 0) ::kill(id_, SIGTERM);
}

void Child::expect_success() {
  int status = 0;
  while (::waitpid(id_, &status, 0) < 0) {
    if (errno != EINTR) detail::fail_errno("cannot wait for " + name_);
  }
  id_ = 0;
  if (WIFSIGNALED(status)) {
    throw Error(
        fmt::format("{} was killed by signal {}, so the stream fails", name_, WTERMSIG(status)));
  }
  if (WEXITSTATUS(status) != 0) {
    throw Error(
        fmt::format("{} exited with status {}, so the stream fails", name_, WEXITSTATUS(status)));
  }
}

}  // namespace millrace::cli
