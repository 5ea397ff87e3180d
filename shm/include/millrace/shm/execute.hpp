// Starts a group of workers, runs one function on each, and collects the results.
#pragma once

#include <millrace/shm/config.hpp>
#include <millrace/shm/result_bytes.hpp>
#include <millrace/worker_function.hpp>

#include <memory>

namespace millrace {

namespace detail {

/// What the whole group calls the first worker and the first process on this host.
struct Numbering {
  std::size_t worker = 0;
  std::size_t process = 0;
};

/// A worker's function without its types.
class Job {
 public:
  /// Called once, before any worker starts. Results must come as bytes if `across_processes`.
  virtual void prepare(std::size_t workers, bool across_processes) = 0;
  /// Called on each worker's thread. Returns the result's bytes, if they were asked for.
  virtual std::string run(Fabric& fabric, const WorkerOptions& options) = 0;
  /// Called in the caller's process with each worker's bytes.
  virtual void accept(std::size_t worker, std::string_view bytes) = 0;
  /// Set if the workers are only a part of their group, and are joined to others later.
  [[nodiscard]] virtual std::optional<Numbering> part_of_group() const { return std::nullopt; }

 protected:
  ~Job() = default;
};

/// `launch`, with checkpoints if the config asks for them.
void run_job(const Config& config, Job& job);
/// Runs the job through the launcher that was set, or else on this host.
void launch(const Config& config, Job& job);
void launch_on_this_host(const Config& config, Job& job);

using Launcher = void (*)(const Config& config, Job& job);
/// For a library that takes `execute` over when it is linked. Call it before `main`.
void set_launcher(Launcher launcher) noexcept;

[[noreturn]] void fail_result_not_portable(std::string_view type);

template <class F>
class TypedJob final : public Job {
 public:
  using Result = decltype(call_worker_function(std::declval<F&>(), std::declval<Fabric&>(), {}));
  using Stored = std::conditional_t<std::is_void_v<Result>, bool, Result>;

  explicit TypedJob(F& function) : function_(function) {}

  void prepare(std::size_t workers, bool across_processes) override {
    if (across_processes && !can_be_returned<Stored>()) {
      fail_result_not_portable(type_name<Stored>());
    }
    as_bytes_ = across_processes;
    results_ = std::vector<std::optional<Stored>>(workers);
  }

  std::string run(Fabric& fabric, const WorkerOptions& options) override {
    std::string bytes;
    if constexpr (std::is_void_v<Result>) {
      call_worker_function(function_, fabric, options);
    } else {
      auto& result = results_[fabric.index()];
      result.emplace(call_worker_function(function_, fabric, options));
      if constexpr (can_be_returned<Stored>()) {
        if (as_bytes_) {
          write_result(bytes, *std::exchange(result, std::nullopt));
        }
      }
    }
    return bytes;
  }

  void accept(std::size_t worker, std::string_view bytes) override {
    if constexpr (!std::is_void_v<Result> && can_be_returned<Stored>()) {
      results_[worker].emplace(read_result<Stored>(bytes));
    }
  }

  auto results() {
    if constexpr (!std::is_void_v<Result>) {
      std::vector<Result> all;
      all.reserve(results_.size());
      for (auto& result : results_) {
        all.push_back(std::move(*result));
      }
      return all;
    }
  }

 private:
  F& function_;
  bool as_bytes_ = false;
  std::vector<std::optional<Stored>> results_;
};

}  // namespace detail

/// Runs `function` on every worker at once, and returns their results by index, if it has any.
///
/// With several processes it forks, so the caller must have no other thread, captured variables are
/// copies, and a result must be a portable record or a standard container of such. If a worker
/// throws or its process dies, the others stop at their next step and this throws `WorkerError`.
///
/// With checkpoints, SIGTERM and SIGINT have it take one, and the program then dies of SIGTERM.
template <WorkerFunction F>
auto execute(const Config& config, F function) {
  detail::TypedJob<F> job(function);
  detail::run_job(config, job);
  return job.results();
}

}  // namespace millrace
