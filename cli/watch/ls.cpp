// `millrace ls`: what is running.
#include <millrace/numa/topology.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <ctime>

#include "watch/table.hpp"
#include "watch/views.hpp"

namespace millrace::cli {
namespace {

std::string age_text(std::int64_t started_unix_s) {
  const std::int64_t now = std::time(nullptr);
  const std::int64_t s = now - std::clamp<std::int64_t>(started_unix_s, 0, now);
  if (s < 3600) return fmt::format("{}:{:02}", s / 60, s % 60);
  return fmt::format("{}:{:02}:{:02}", s / 3600, s / 60 % 60, s % 60);
}

std::string groups_table(const std::vector<detail::GroupInfo>& groups) {
  TextTable table({"GROUP", "STATE", ">PID", ">WORKERS", ">PROCESSES", "CPUS", ">AGE", "COMMAND"});
  for (const detail::GroupInfo& group : groups) {
    const std::string state(state_word(group.state));
    if (group.workers == 0) {
      table.add({group.name, state});
      continue;
    }
    table.add({group.name, state, std::to_string(group.pid), std::to_string(group.workers),
               std::to_string(group.processes),
               group.cpus.empty() ? "-" : detail::format_index_list(group.cpus),
               age_text(group.started_unix_s), group.command});
  }
  return table.text();
}

int list_running(const Arguments& arguments) {
  const std::vector<detail::GroupInfo> groups = detail::list_groups();
  const std::vector<detail::StreamInfo> streams = detail::list_streams();
  if (arguments.has("--json")) {
    fmt::print("{}\n", listing_json(groups, streams));
  } else {
    fmt::print("{}", groups.empty() ? "no groups\n" : groups_table(groups));
    if (!streams.empty()) fmt::print("\n{}", streams_table(streams).text());
  }
  return exit_ok;
}

const Registration ls_command({
    .name = "ls",
    .summary = "List your running programs and named streams",
    .options = {{"--json", "", "print JSON"}},
    .run = list_running,
});

}  // namespace
}  // namespace millrace::cli
