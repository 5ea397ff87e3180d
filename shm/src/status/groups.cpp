#include <millrace/shm/groups.hpp>

#include "named/segment.hpp"

namespace millrace::detail {

constexpr std::string_view kGroupPrefix = "millrace.group.";

std::vector<std::string> collect_dead_groups() {
  std::vector<std::string> removed;
  for (const std::string& name : list_segments(kGroupPrefix)) {
    const auto segment = NamedSegment::open(name);
    if (segment && segment->mine() && segment->try_lock(NamedSegment::kOwnerLock) &&
        segment->remove()) {
      removed.push_back(name.substr(kGroupPrefix.size()));
    }
  }
  return removed;
}

}  // namespace millrace::detail
