// Process mode. The caller forks, then only watches: a death is seen through a pidfd, never guessed
// from silence, so a stopped or slow worker is not a dead one.
#include "launch/run.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>
#include <thread>

namespace millrace::detail {
namespace {

// After a failure, how long a process that does not step has to end by itself.
constexpr auto kGrace = std::chrono::seconds(1);
constexpr int kPollWithoutPidfdMs = 10;

struct Child {
  std::size_t first_worker = 0;
  pid_t pid = 0;  // Zero once it has been reaped.
  OpenFile pidfd;
  OpenFile results;  // A file in memory: each worker's result, and then `kComplete`.
};

constexpr std::string_view kComplete = "complete";

void flush_streams() {
  std::cout.flush();
  std::clog.flush();
  std::fflush(nullptr);
}

std::size_t count_threads() {
  std::string stat;
  std::getline(std::ifstream("/proc/self/stat"), stat, '\0');
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 20; ++field) {
    fields >> skipped;
  }
  if (std::size_t threads = 0; fields >> threads && threads != 0) {
    return threads;
  }
  // Older versions of QEMU leave that field zero, and list a thread of their own.
  std::error_code ignored;
  const std::filesystem::directory_iterator tasks("/proc/self/task", ignored);
  return static_cast<std::size_t>(std::max<std::ptrdiff_t>(std::distance(tasks, {}) - 1, 0));
}

void refuse_if_threads() {
#if defined(__SANITIZE_THREAD__)
  return;  // ThreadSanitizer has threads of its own, and makes this check itself.
#endif
  // The kernel lists a thread for a moment after it has been joined.
  for (int tries = 0; count_threads() > 1; ++tries) {
    if (tries == 500) {
      fail(
          "worker processes cannot be forked from a program that has other threads: call execute "
          "first and start threads inside the workers, or run with one process");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

void write_all(int file, std::string_view bytes) {
  const WriteSignalsHeld held;
  while (!bytes.empty()) {
    const ssize_t written = ::write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) {
      fail_errno("cannot hand over the result, which `ulimit -f` also limits");
    }
    bytes.remove_prefix(static_cast<std::size_t>(std::max<ssize_t>(written, 0)));
  }
}

[[noreturn]] void be_child(const Run& run, std::size_t process, const Child& self, pid_t parent) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) {
    ::_exit(1);
  }
  try {
    for (const WorkerOutcome& outcome : run_threads(run, process)) {
      std::string size;
      write_result(size, outcome.result.size());
      write_all(self.results.get(), size);
      write_all(self.results.get(), outcome.result);
    }
    flush_streams();
    write_all(self.results.get(), kComplete);
  } catch (const std::exception& error) {
    run.group.fail(self.first_worker, error.what(), false);
  }
  ::_exit(0);  // The caller's destructors and exit handlers are not this process's to run.
}

/// Gives the job the child's results, unless it ended before it had written them all.
bool collect(const Run& run, const Child& child) {
  struct stat file{};
  if (::fstat(child.results.get(), &file) != 0 || file.st_size == 0) {
    return false;
  }
  const auto size = static_cast<std::size_t>(file.st_size);
  void* pages = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE, child.results.get(), 0);
  if (pages == MAP_FAILED) {
    fail_errno("cannot read a worker process's results");
  }
  const std::shared_ptr<void> unmap(pages, [size](void* start) { ::munmap(start, size); });
  std::string_view bytes(static_cast<const char*>(pages), size);
  std::vector<std::string_view> results;
  const auto& process_of = run.group.options().process_of;
  for (auto left = std::ranges::count(process_of, process_of[child.first_worker]); left > 0;
       --left) {
    const std::size_t length =
        bytes.size() < sizeof(length) ? std::string_view::npos : read_result<std::size_t>(bytes);
    if (length > bytes.size()) {
      return false;
    }
    results.push_back(std::exchange(bytes, bytes.substr(length)).substr(0, length));
  }
  for (std::size_t i = 0; i < results.size() && bytes == kComplete && !run.group.failed(); ++i) {
    run.job.accept(child.first_worker + i, results[i]);
  }
  return bytes == kComplete;
}

std::string describe_death(int status) {
  if (WIFSIGNALED(status)) {
    return fmt::format("its process was killed by signal {} ({})", WTERMSIG(status),
                       ::strsignal(WTERMSIG(status)));
  }
  return fmt::format("its process exited early with status {}", WEXITSTATUS(status));
}

class Supervisor {
 public:
  explicit Supervisor(const Run& run) : run_(run) {}
  ~Supervisor() {
    for (const Child& child : children_) {
      if (child.pid != 0) {
        ::kill(child.pid, SIGKILL);
        while (::waitpid(child.pid, nullptr, 0) < 0 && errno == EINTR) {
        }
      }
    }
  }

  void start(const Seat& first) {
    Child& child = children_.emplace_back();
    child.first_worker = first.index;
    child.results = OpenFile(::memfd_create("millrace-results", MFD_CLOEXEC));
    const pid_t parent = ::getpid();
    const pid_t pid = child.results.get() < 0 ? -1 : ::fork();
    if (pid < 0) {
      fail_errno(fmt::format("cannot start worker process {}", first.process));
    }
    if (pid == 0) {
      be_child(run_, first.process, child, parent);
    }
    child.pid = pid;
    child.pidfd = OpenFile(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0)));
  }

  void watch() {
    std::optional<Clock::time_point> give_up;
    std::vector<pollfd> living;
    do {
      const bool all_watched = std::ranges::all_of(living, [](pollfd& p) { return p.fd >= 0; });
      if (!living.empty()) {
        // A process whose worker has thrown may be held up by another of its threads.
        ::poll(living.data(), living.size(), all_watched && !give_up ? 1000 : kPollWithoutPidfdMs);
      }
      living.clear();
      for (Child& child : children_) {
        if (child.pid != 0 && !reap(child)) {
          living.push_back({child.pidfd.get(), POLLIN, 0});
        }
      }
      if (!give_up && run_.group.failed()) {
        give_up = Clock::now() + kGrace;
      }
    } while (!living.empty() && (!give_up || Clock::now() < *give_up));
  }

 private:
  bool reap(Child& child) {
    int status = 0;
    // With SIGCHLD ignored, a child that has ended is simply unknown.
    if (::waitpid(child.pid, &status, WNOHANG) == 0) {
      return false;
    }
    child.pid = 0;
    if (!collect(run_, child)) {
      run_.group.fail(child.first_worker, describe_death(status), false);
    }
    child.results = OpenFile();
    return true;
  }

  const Run& run_;
  std::vector<Child> children_;
};

}  // namespace

void run_processes(const Run& run) {
  refuse_if_threads();
  flush_streams();
  Supervisor supervisor(run);
  for (const Seat& seat : run.plan.workers) {
    if (seat.index == 0 || seat.process != run.plan.workers[seat.index - 1].process) {
      supervisor.start(seat);
    }
  }
  supervisor.watch();
}

}  // namespace millrace::detail
