// A folder of streams for one test, and other programs for it to talk to.
#pragma once

#include <millrace/shm/streams/inspect.hpp>

#include "support/groups.hpp"

#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <map>
#include <thread>

namespace stream_tests {

using namespace std::chrono_literals;
using support::error_of;
using support::expect;
using support::says;
using support::U64;

/// While it lives, this process and its children keep their streams in a folder of their own.
class Sandbox {
 public:
  Sandbox() {
    expect(::mkdtemp(folder_.data()) != nullptr);
    ::setenv("MILLRACE_SHM_DIR", folder_.c_str(), 1);
  }
  Sandbox(const Sandbox&) = delete;
  ~Sandbox() {
    ::unsetenv("MILLRACE_SHM_DIR");
    std::filesystem::remove_all(folder_);
  }

  const std::string& folder() const { return folder_; }
  std::string path(const std::string& stream) const {
    return folder_ + "/millrace-stream." + stream;
  }
  bool empty() const { return std::filesystem::is_empty(folder_); }

 private:
  std::string folder_ = "/dev/shm/millrace-test-XXXXXX";
};

/// A forked program. It exits with 1 if `body` throws, and is killed if the test leaves it running.
class Program {
 public:
  explicit Program(const std::function<void()>& body) : pid_(::fork()) {
    expect(pid_ >= 0);
    if (pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      for (const int signal : {SIGSEGV, SIGABRT, SIGTERM}) {
        std::signal(signal, SIG_DFL);
      }
      try {
        body();
      } catch (const std::exception& error) {
        std::fprintf(stderr, "a test's program failed: %s\n", error.what());
        ::_exit(1);
      }
      ::_exit(0);
    }
  }
  Program(const Program&) = delete;
  ~Program() { kill(); }

  /// Waits for it, and says whether it succeeded.
  bool join() {
    int status = -1;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return status == 0;
  }
  void kill() {
    if (pid_ != 0) {
      ::kill(pid_, SIGKILL);
      join();
    }
  }

 private:
  pid_t pid_;
};

/// Ends a `Program` as a crash would: no destructor runs.
[[noreturn]] inline void die() { ::_exit(0); }

/// A counter that a test shares with the programs that it starts afterwards.
class Shared {
 public:
  Shared()
      : word_(static_cast<std::atomic<U64>*>(::mmap(nullptr, sizeof(U64), PROT_READ | PROT_WRITE,
                                                    MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {}
  Shared(const Shared&) = delete;
  ~Shared() { ::munmap(word_, sizeof(U64)); }

  std::atomic<U64>& operator*() const { return *word_; }
  void await(U64 least) const {
    while (*word_ < least) {
      std::this_thread::sleep_for(100us);
    }
  }

 private:
  std::atomic<U64>* word_;
};

inline bool readable(int descriptor, int timeout_ms) {
  pollfd wanted{descriptor, POLLIN, 0};
  return ::poll(&wanted, 1, timeout_ms) == 1;
}

using Timed = std::vector<std::pair<mr::Epoch, U64>>;

/// Appends the records with their times until the stream ends, and returns the error, if any.
inline std::string drain(mr::Reader<U64>& reader, Timed& records) {
  return error_of([&] {
    while (const auto batch = reader.receive()) {
      for (const U64 value : batch) {
        records.emplace_back(batch.time(), value);
      }
    }
  });
}

inline Timed drain(mr::Reader<U64>& reader) {
  Timed records;
  REQUIRE(drain(reader, records).empty());
  return records;
}

}  // namespace stream_tests
