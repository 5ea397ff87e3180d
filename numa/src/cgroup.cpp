// CPU quotas, which hwloc does not show.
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

}  // namespace

double cgroup_cpu_quota(const std::string& root) {
  double tightest = 0;
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    std::istringstream fields(line);
    std::string number;
    std::string controllers;
    std::string path;
    std::getline(std::getline(std::getline(fields, number, ':'), controllers, ':'), path);
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) {
      continue;
    }
    // A container may see only the tail of its path, so folders that are missing are passed over.
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    while (true) {
      const double quota = quota_in(mount + path);
      if (quota > 0) tightest = tightest > 0 ? std::min(tightest, quota) : quota;
      const std::size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return tightest;
}

}  // namespace millrace::detail
