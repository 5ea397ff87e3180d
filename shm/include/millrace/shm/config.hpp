// How `execute` runs a program, and the flags that every millrace program understands.
#pragma once

#include <millrace/dataflow/worker.hpp>
#include <millrace/numa/placement.hpp>

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {

/// The number, kind and place of the workers.
struct Config {
  /// In all, at most 1,024. Zero means one for each usable physical core.
  std::size_t workers = 0;
  /// The workers are shared among this many processes; with one they are the caller's threads.
  std::size_t processes = 1;
  Placement placement;
  /// How long an idle worker polls before it sleeps.
  std::chrono::nanoseconds spin = std::chrono::microseconds(50);
  /// Each worker's budget for data in flight: from 64 KiB to 1 TiB.
  std::size_t memory_bytes = kDefaultMemoryBytes;
  /// Whether to say on standard error what placement assumed or could not bind.
  bool warnings = true;
  /// A file for a timeline that Perfetto opens; empty for none.
  std::string trace;
  /// Tracing stops when the file has reached this size: at least 1 MiB.
  std::size_t trace_limit_bytes = std::size_t{512} << 20;
  /// A file for the dataflows' graphs, in Graphviz's language; empty for none.
  std::string graph;
  /// Whether the group has a status segment, through which `millrace top` sees it.
  bool status = true;
  /// The command line's words that are not runtime flags, without the program's name.
  std::vector<std::string> arguments;

  /// Reads the runtime flags, as `--flag VALUE` or `--flag=VALUE`. A `--` and all after it go to
  /// `arguments`. Throws `Error` for a bad value.
  static Config from_args(int argc, const char* const* argv);
  /// The runtime flags' lines for a program's `--help`.
  static std::string help();
};

/// Reads a whole number from `least` to `most`, for a program's own flags. `flag` is for the error.
std::uint64_t parse_count(std::string_view flag, std::string_view text, std::uint64_t least = 0,
                          std::uint64_t most = ~std::uint64_t{0});

namespace detail {

/// Reads "4096", "64K", "16MiB" or "2GB"; all units are powers of 1,024.
std::size_t parse_size(std::string_view flag, std::string_view text);
/// Reads "0", "200ns", "50us", "2ms", "1s" or "forever".
std::chrono::nanoseconds parse_duration(std::string_view flag, std::string_view text);

}  // namespace detail
}  // namespace millrace
