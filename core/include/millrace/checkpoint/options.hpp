// How the workers of one run take checkpoints.
#pragma once

#include <millrace/io/disk.hpp>
#include <millrace/io/stop_signal.hpp>

#include <chrono>

namespace millrace::detail {

/// How the error starts that ends the workers after a request to stop.
inline constexpr std::string_view kStoppedText = "stopped on request, at checkpoint ";

struct CheckpointOptions {
  std::string folder;
  std::chrono::nanoseconds every{};
  /// Which of its program's calls of `execute` this is, from 1.
  std::size_t run = 1;
  std::optional<StopSignal> stop;
  Disk* disk = &Disk::real();
  /// Workers then use the disk themselves, a step at a time, and start no thread.
  bool simulated = false;
};

}  // namespace millrace::detail
