#include "numa_bench/measure/host.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/utsname.h>

#include <ctime>
#include <fstream>

#include <millrace/numa/binding.hpp>

#include "output.hpp"

namespace millrace::cli::numa_bench {
namespace {

constexpr std::uint64_t unlimited_bytes = ~std::uint64_t{0};

// The sum of some entries of a meminfo file; no limit if it has none of them.
std::uint64_t meminfo_bytes(const std::string& path, const std::set<std::string>& names) {
  std::uint64_t total = 0;
  bool found = false;
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (std::uint64_t kib = 0; names.contains(word) && file >> kib) {
      total += kib << 10;
      found = true;
    }
  }
  return found ? total : unlimited_bytes;
}

std::string date_now() {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%FT%TZ", ::gmtime_r(&now, &parts));
  return text.data();
}

}  // namespace

Room free_memory(const Topology& topology) {
  Room room{unlimited_bytes};
  for (const Topology::Node& node : topology.nodes()) {
    std::uint64_t& bytes = room.node_bytes[node.id];
    bytes = node.memory_bytes > 0 ? node.memory_bytes : unlimited_bytes;
    if (!topology.is_local()) continue;
    // The kernel drops cached files to make room.
    bytes = std::min(bytes,
                     meminfo_bytes(fmt::format("/sys/devices/system/node/node{}/meminfo", node.id),
                                   {"MemFree:", "Active(file):", "Inactive(file):"}));
  }
  if (!topology.is_local()) return room;
  room.total_bytes =
      std::min(meminfo_bytes("/proc/meminfo", {"MemAvailable:"}), detail::cgroup_memory_room());
  return room;
}

void record_machine(Report& report, const Topology& topology, Effort effort) {
  const auto setting = [](const std::string& path) {
    const std::string value = detail::kernel_setting(path);
    return value.empty() ? "not available" : printable(value);
  };
  std::set<std::string> governors;
  std::set<int> cores;
  std::set<int> sockets;
  for (const Cpu& cpu : topology.cpus()) {
    governors.insert(
        setting(fmt::format("/sys/devices/system/cpu/cpu{}/cpufreq/scaling_governor", cpu.id)));
    cores.insert(cpu.core);
    sockets.insert(cpu.socket);
  }
  std::string governor;
  for (const std::string& name : governors) governor += (governor.empty() ? "" : ", ") + name;
  const std::string balancing = setting("/proc/sys/kernel/numa_balancing");
  const std::string huge = "/sys/kernel/mm/transparent_hugepage/";
  utsname system{};
  ::uname(&system);

  report.cpus = topology.cpus();
  report.nodes = topology.nodes();
  report.cache_bytes = detail::facts_of(topology).cache_level_bytes;
  report.machine = {
      {"date", date_now()},
      {"host", printable(system.nodename)},
      {"version", MILLRACE_CLI_VERSION},
      {"processor", topology.model().empty() ? "unknown" : printable(topology.model())},
      {"topology",
       fmt::format("{}, {}, {}, {}", counted(sockets.size(), "socket"),
                   counted(topology.nodes().size(), "node"), counted(cores.size(), "core"),
                   counted(topology.cpus().size(), "usable CPU"))},
      {"kernel", printable(system.release)},
      {"governor", governor},
      {"huge_pages",
       setting(huge + "enabled") + "; shared memory: " + setting(huge + "shmem_enabled")},
      {"numa_balancing", balancing == "0"   ? "off"
                         : balancing == "1" ? "on"
                                            : balancing},
      {"vectors", fmt::format("{} bytes", widest_vector_bytes())},
      {"effort", effort == Effort::exhaustive ? "exhaustive"
                 : effort == Effort::quick    ? "quick"
                                              : "default"},
  };
  if (topology.nodes().size() == 1) {
    report.notes.emplace_back(
        "This machine has one NUMA node, so all memory is local and no figure crosses nodes.");
  }
  if (topology.cpu_quota() > 0) {
    report.notes.push_back(fmt::format("A cgroup quota of {:g} CPUs may throttle the measurements.",
                                       topology.cpu_quota()));
  }
}

OtherPrograms::OtherPrograms(const Topology& topology) {
  for (const Cpu& cpu : topology.cpus()) cpus_.push_back(cpu.id);
  used_before_s_ = used_s();
}

double OtherPrograms::used_s() const {
  double seconds = CpuTime::now(cpus_).busy_s;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage own{};
    ::getrusage(who, &own);
    for (const timeval& time : {own.ru_utime, own.ru_stime}) {
      seconds -= static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
    }
  }
  return seconds;
}

double OtherPrograms::load() const {
  // The kernel counts in ticks, which say little about less than a second.
  return std::max(used_s() - used_before_s_, 0.0) / std::max(now_s() - start_s_, 1.0);
}

}  // namespace millrace::cli::numa_bench
