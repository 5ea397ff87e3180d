// The groups of workers that this user runs on this machine, as the `millrace` command sees them.
#pragma once

#include <string>
#include <vector>

namespace millrace::detail {

/// Removes the status segments of this user's groups that have died, and returns the groups' names.
std::vector<std::string> collect_dead_groups();

}  // namespace millrace::detail
