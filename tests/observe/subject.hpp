// Programs to watch. Each runs in a process of its own, and its segments in a folder of the test's.
#pragma once

#include <millrace/shm/groups.hpp>

#include "support/groups.hpp"
#include "support/shell.hpp"

#include <sys/mman.h>
#include <sys/prctl.h>
#include <atomic>
#include <csignal>
#include <thread>

namespace observe {
using namespace support;
using namespace std::chrono_literals;
using mr::detail::GroupInfo;
using mr::detail::GroupSample;
using mr::detail::GroupWatch;
using Activity = mr::detail::WorkerSample::Activity;

/// For workers that are sure to answer, so it is never used up.
inline constexpr auto kLongPatience = 100s;
/// A quote, a backslash, an entity, a terminal escape, a line break, broken UTF-8 and good UTF-8.
inline const std::string kAwkwardName = "a\"b\\N&lt;\x1b[2J\n\xff\xc3\xa9";
inline const std::string kAwkwardShown = "a\"b\\N&lt;?[2J??\xc3\xa9";

/// A shell whose folder also holds the named segments of this process and its children.
class Place : public Shell {
 public:
  Place() : folder_(run("printf %s \"$PWD\"").out) {
    std::filesystem::create_directory(segments());
    ::setenv("MILLRACE_SHM_DIR", segments().c_str(), 1);
  }
  ~Place() { ::unsetenv("MILLRACE_SHM_DIR"); }

  std::string path(const std::string& name) const { return folder_ + '/' + name; }
  std::string segments() const { return path("shm"); }
  std::string segment(const std::string& group) const {
    return segments() + "/millrace.group." + group;
  }
  bool clean() const { return std::filesystem::is_empty(segments()); }

 private:
  std::string folder_;
};

inline void wait_until(mr::FunctionRef<bool()> holds) {
  while (!holds()) {
    std::this_thread::sleep_for(1ms);
  }
}

[[noreturn]] inline void hang() {
  for (;;) {
    ::pause();
  }
}

/// What a test and its subject tell each other.
struct Signals {
  std::atomic<std::size_t> ready;
  std::atomic<bool> stop;
};

class Subject {
 public:
  /// Forks. The child ends with 0 if `program` returns, and with 1 if it throws.
  explicit Subject(mr::FunctionRef<void(Signals&)> program)
      : signals_(::new(::mmap(nullptr, sizeof(Signals), PROT_READ | PROT_WRITE,
                              MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Signals{}) {
    std::fflush(nullptr);
    if (pid_ = ::fork(); pid_ == 0) {
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      try {
        program(*signals_);
      } catch (const std::exception& error) {
        std::fprintf(stderr, "%s\n", error.what());
        ::_exit(1);
      }
      ::_exit(0);
    }
  }
  Subject(const Subject&) = delete;
  ~Subject() {
    kill();
    ::munmap(signals_, sizeof(Signals));
  }

  Signals& signals() const { return *signals_; }
  std::string pid() const { return std::to_string(pid_); }
  void await_ready(std::size_t count) const {
    wait_until([&] { return signals_->ready >= count; });
  }
  void send(int signal) const { ::kill(pid_, signal); }
  /// The wait status.
  int wait() {
    int status = -1;
    ::waitpid(std::exchange(pid_, 0), &status, 0);
    return status;
  }
  void kill() {
    if (pid_ > 0) {
      send(SIGKILL);
      wait();
    }
  }

 private:
  Signals* signals_;
  pid_t pid_ = 0;
};

using Script = mr::FunctionRef<void(mr::Worker&, mr::Input<U64>&, mr::Probe<>&)>;

/// An input, an exchange, an operator `name` that calls `each` with every record, and a probe.
inline void run_pipeline(const mr::Config& config, const std::string& name,
                         mr::FunctionRef<void(U64)> each, Script script) {
  mr::execute(config, [&](mr::Worker& worker) {
    mr::Input<U64> input;
    mr::Probe<> probe;
    auto flow = worker.dataflow("pipeline", [&](mr::Scope<>& scope) {
      scope.from(input)
          .exchange(kItself)
          .unary<U64>(name,
                      [&](auto& in, auto&) {
                        for (auto& batch : in) {
                          for (const U64 record : batch) {
                            each(record);
                          }
                        }
                      })
          .probe(probe);
    });
    script(worker, input, probe);
  });
}

inline constexpr auto kIgnore = [](U64) {};

/// Sends one record to each worker, and waits for that time to complete.
inline constexpr auto run_epoch = [](mr::Worker& worker, mr::Input<U64>& input,
                                     mr::Probe<>& probe) {
  for (U64 to = 0; to < worker.peers(); ++to) {
    input.send(to);
  }
  input.advance_to(input.time() + 1);
  worker.run_until(probe, input.time());
};

/// Waits without stalling, since another thread could wake it.
[[noreturn]] inline void sleep_for_ever(mr::Worker& worker) {
  const auto id = worker.spawn([](mr::Activations&) { return true; });
  const mr::RemoteActivator outside = worker.activator({id}).remote();
  worker.run_until([] { return false; });
  std::abort();
}

/// All workers sleep, and the last one's input holds time 3 while the others' are at 7.
inline void run_sleepers(const mr::Config& config, Signals& signals,
                         const std::string& name = "Work") {
  run_pipeline(config, name, kIgnore, [&](auto& worker, auto& input, auto& probe) {
    run_epoch(worker, input, probe);
    input.advance_to(worker.index() + 1 == worker.peers() ? 3 : 7);
    worker.run_until(probe, 3);
    ++signals.ready;
    sleep_for_ever(worker);
  });
}

/// Worker 0 never comes back from the operator, and the others wait for it.
inline void run_stuck(const mr::Config& config, Signals& signals, const std::string& name) {
  const auto each = [&](U64 record) {
    if (record == 0) {
      ++signals.ready;
      hang();
    }
  };
  run_pipeline(config, name, each, run_epoch);
}

}  // namespace observe
