// `millrace gc` and `millrace rm`: removing what programs have left in shared memory.
#include <fmt/core.h>

#include <algorithm>
#include <millrace/shm/groups.hpp>
#include <millrace/shm/streams/inspect.hpp>

#include "output.hpp"
#include "streams/stream_options.hpp"

namespace millrace::cli {
namespace {

int collect_garbage(const Arguments& /*arguments*/) {
  for (const std::string& name : detail::collect_dead_groups()) {
    fmt::print("removed group {}\n", printable(name));
  }
  for (const std::string& name : detail::collect_dead_streams()) {
    fmt::print("removed stream {}\n", printable(name));
  }
  return exit_ok;
}

int remove_streams(const Arguments& arguments) {
  std::vector<std::string> names = arguments.all("NAME");
  std::ranges::transform(names, names.begin(), checked_stream_name);
  int code = exit_ok;
  for (const std::string& name : names) {
    try {
      detail::remove_stream(name);
    } catch (const Error& error) {
      fmt::print(stderr, "millrace: {}\n", printable(error.what()));
      code = exit_failure;
    }
  }
  return code;
}

const Registration gc_command({
    .name = "gc",
    .summary = "Remove the streams and status segments that dead programs left",
    .run = collect_garbage,
    .footer = "It spares whatever is in use, and streams that ended cleanly and are still unread.",
});

const Registration rm_command({
    .name = "rm",
    .summary = "Remove streams that no program is attached to, with their unread records",
    .options = {{.name = "NAME", .help = "a stream's name", .required = true, .repeated = true}},
    .run = remove_streams,
    .footer = "It exits with 1 if a stream is in use or does not exist, after removing the others.",
});

}  // namespace
}  // namespace millrace::cli
