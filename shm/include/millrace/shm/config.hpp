// How `execute` runs a program, and the flags that every millrace program understands.
#pragma once

#include <millrace/numa/placement.hpp>
#include <millrace/operators/worker.hpp>

#include <chrono>
#include <map>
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
  /// Where the workers and their memory go.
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
  /// The command line's words that are not flags, without the program's name.
  std::vector<std::string> arguments;
  /// The program's own flags that were given, such as `--top`, with their last values.
  std::map<std::string, std::string, std::less<>> flags;
  /// A folder for checkpoints; empty for none. Each dataflow goes on from its last one there.
  std::string checkpoint;
  /// How long after one checkpoint the next begins, if anything has happened meanwhile.
  std::chrono::nanoseconds checkpoint_every = std::chrono::seconds(1);

  /// Reads the runtime's flags and the program's own, as `--flag VALUE` or `--flag=VALUE`, up to a
  /// `--`. Throws `UsageError` for an unknown flag or a bad value.
  ///
  /// `--help` prints `usage` and the runtime's flags, and exits. A line of `usage` whose first word
  /// is a flag declares that flag. It has a value if one space and a word follow:
  ///
  ///     --top N    print only the first N lines
  ///     --quiet    print no progress
  static Config from_args(int argc, const char* const* argv, std::string_view usage = {});

  /// The value of one of `flags` as a whole number, or nothing if it was not given. Throws
  /// `UsageError` unless it is from `least` to `most`.
  [[nodiscard]] std::optional<std::uint64_t> number(std::string_view flag, std::uint64_t least = 0,
                                                    std::uint64_t most = ~std::uint64_t{0}) const;
};

namespace detail {

/// The runtime flags' lines of `--help`.
std::string runtime_help();

// These throw `UsageError`, which names `flag`.

/// Reads a whole number from `least` to `most`.
std::uint64_t parse_count(std::string_view flag, std::string_view text, std::uint64_t least = 0,
                          std::uint64_t most = ~std::uint64_t{0});
/// Reads "4096", "64K", "16MiB" or "2GB"; all units are powers of 1,024.
std::size_t parse_size(std::string_view flag, std::string_view text);
/// Reads "0", "200ns", "50us", "2ms", "1s", "5min", "1h" or "forever".
std::chrono::nanoseconds parse_duration(std::string_view flag, std::string_view text);

}  // namespace detail
}  // namespace millrace
