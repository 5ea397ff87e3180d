// The CPU quotas and memory limits of cgroups, which hwloc does not show.
#include <algorithm>
#include <fstream>
#include <sstream>
#include <string>

#include <millrace/numa/topology.hpp>

namespace millrace::detail {
namespace {

double quota_in(const std::string& folder) {
  double time_us = 0;  // "max" and -1 both mean no limit
  double period_us = 0;
  if (std::ifstream version2(folder + "/cpu.max"); version2) {
    version2 >> time_us >> period_us;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> time_us;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period_us;
  }
  return time_us > 0 && period_us > 0 ? time_us / period_us : 0;
}

// The folders of the process's cgroup and its ancestors. A container may see only the tail of its
// path, so some of them can be missing.
std::vector<std::string> cgroup_folders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    std::istringstream fields(line);
    std::string number;
    std::string controllers;
    std::string path;
    std::getline(std::getline(std::getline(fields, number, ':'), controllers, ':'), path);
    const bool version2 = controllers.empty();
    if (!version2 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    const std::string mount = root + "/sys/fs/cgroup" + (version2 ? "" : "/" + controller);
    for (std::size_t end = path.size(); end != std::string::npos; end = path.rfind('/')) {
      path.resize(end);
      folders.push_back(mount + path);
    }
  }
  return folders;
}

// What the kernel could not take back by dropping cached files.
std::uint64_t held_bytes_in(const std::string& folder) {
  std::uint64_t held = 0;
  const bool version2 = static_cast<bool>(std::ifstream(folder + "/memory.current") >> held);
  if (!version2) std::ifstream(folder + "/memory.usage_in_bytes") >> held;
  const std::string prefix = version2 ? "" : "total_";
  std::ifstream counts(folder + "/memory.stat");
  std::uint64_t bytes = 0;
  for (std::string name; counts >> name >> bytes;) {
    if (name == prefix + "active_file" || name == prefix + "inactive_file") {
      held -= std::min(held, bytes);
    }
  }
  return held;
}

}  // namespace

double cgroup_cpu_quota(const std::string& root) {
  double tightest = 0;
  for (const std::string& folder : cgroup_folders(root, "cpu")) {
    const double quota = quota_in(folder);
    if (quota > 0) tightest = tightest > 0 ? std::min(tightest, quota) : quota;
  }
  return tightest;
}

std::uint64_t cgroup_memory_room(const std::string& root) {
  std::uint64_t room = ~std::uint64_t{0};
  for (const std::string& folder : cgroup_folders(root, "memory")) {
    for (const char* file : {"/memory.max", "/memory.high", "/memory.limit_in_bytes"}) {
      if (std::uint64_t limit = 0; std::ifstream(folder + file) >> limit) {
        room = std::min(room, limit - std::min(limit, held_bytes_in(folder)));
      }
    }
  }
  return room;
}

}  // namespace millrace::detail
