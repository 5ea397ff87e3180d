// How a run finds the checkpoint to go on from: it locks the folder, and all workers check their
// shares of the newest, and if need be of the one before.
#pragma once

#include <millrace/checkpoint/manifest.hpp>
#include <millrace/checkpoint/options.hpp>
#include <millrace/io/kernel_handles.hpp>

#include "checkpoint/letters.hpp"

namespace millrace::detail {

class WorkerCore;

struct Opening {
  std::string folder;               // The dataflow's own.
  std::optional<Manifest> resumed;  // Nothing on a first run.
  std::string damage;               // Of a later checkpoint, which is passed over.
  std::uint64_t next_number = 1;
  std::uint64_t lineage = 0;
};

/// All workers call it. It takes `lock`, unless that is open already, and steps until they agree.
Opening open_checkpoints(WorkerCore& worker, const CheckpointOptions& options, std::size_t dataflow,
                         Letterbox& letters, OpenFile& lock);

}  // namespace millrace::detail
