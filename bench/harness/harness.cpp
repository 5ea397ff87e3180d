#include "harness.hpp"

#include <fmt/format.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <system_error>
#include <thread>

namespace bench {
namespace {

std::map<std::string, void (*)(const Args&)>& workloads() {
  static std::map<std::string, void (*)(const Args&)> registered;
  return registered;
}

[[noreturn]] void fail_call(const char* call) {
  throw std::system_error(errno, std::generic_category(), call);
}

u64 peak_bytes() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "VmHWM:") continue;
  u64 kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

void fork_each(u64 count, const std::function<void(u64)>& body) {
  for (u64 index = 0; index < count; ++index) {
    const pid_t child = fork();
    if (child < 0) fail_call("fork");
    if (child > 0) continue;
    body(index);
    _exit(0);
  }
  for (u64 index = 0; index < count; ++index) {
    int status = 0;
    if (wait(&status) < 0 || status != 0) throw std::runtime_error("a worker process failed");
  }
}

}  // namespace

Args::Args(int argc, char** argv) {
  for (const std::string& word : std::vector<std::string>(argv, argv + argc)) {
    const auto equals = word.find('=');
    if (equals == std::string::npos) throw std::runtime_error(word + " is not key=value");
    values_[word.substr(0, equals)] = word.substr(equals + 1);
  }
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof mask, &mask) != 0) fail_call("sched_getaffinity");
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &mask)) cpus_.push_back(cpu);
  }
}

const std::string& Args::text(const std::string& key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) throw std::runtime_error("missing argument " + key + "=");
  return found->second;
}

u64 Args::number(const std::string& key) const { return std::stoull(text(key)); }

void Args::pin(u64 index) const {
  cpu_set_t mask;
  CPU_ZERO(&mask);
  CPU_SET(cpus_[index % cpus_.size()], &mask);
  if (sched_setaffinity(0, sizeof mask, &mask) != 0) fail_call("sched_setaffinity");
}

Workload::Workload(const char* name, void (*run)(const Args&)) { workloads()[name] = run; }

void print(Report report) {
  std::string line = fmt::format(R"({{"ns":{},"checksum":{},"pid":{},"peak_bytes":{})", report.ns,
                                 report.checksum, getpid(), peak_bytes());
  if (report.build_ns) line += fmt::format(R"(,"build_ns":{})", *report.build_ns);
  if (report.allocations) line += fmt::format(R"(,"allocations":{})", *report.allocations);
  if (auto& all = report.latencies_ns; !all.empty()) {
    std::sort(all.begin(), all.end());
    const auto at = [&](u64 permille) { return all[all.size() * permille / 1000]; };
    line += fmt::format(R"(,"p50_ns":{},"p99_ns":{},"p999_ns":{})", at(500), at(990), at(999));
  }
  fmt::print("{}}}\n", line);
  std::fflush(stdout);
}

void launch(const Args& args, const std::function<Report(u64)>& body) {
  const auto worker = [&](u64 index) {
    args.pin(index);
    print(body(index));
  };
  const u64 workers = args.number("workers");
  if (args.text("mode") == "processes") return fork_each(workers, worker);
  std::vector<std::jthread> threads;
  for (u64 index = 0; index < workers; ++index) threads.emplace_back(worker, index);
}

void* map_shared(std::size_t bytes) {
  const int flags = MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE;
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
  if (memory == MAP_FAILED) fail_call("mmap");
  return memory;
}

}  // namespace bench

int main(int argc, char** argv) try {
  const auto found = bench::workloads().find(argc > 1 ? argv[1] : "");
  if (found == bench::workloads().end()) {
    throw std::runtime_error("usage: WORKLOAD key=value...; ./dev bench --verbose shows examples");
  }
  found->second(bench::Args(argc - 2, argv + 2));
} catch (const std::exception& error) {
  fmt::print(stderr, "{}\n", error.what());
  return 1;
}
