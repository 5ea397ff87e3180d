// A dataflow's checkpoints, as the dataflow sees them. checkpoint/ has the rest.
#pragma once

#include <millrace/dataflow/saved_part.hpp>

namespace millrace::detail {

class WorkerCore;
struct CheckpointOptions;

class Checkpoints {
 public:
  virtual ~Checkpoints() = default;

  /// `node` is the operator itself, or an inlined one that it feeds.
  virtual void add(Operator& owner, NodeId node, std::shared_ptr<SavedPart> part) = 0;
  /// The graph is complete. It restores all parts, if there is a checkpoint.
  virtual void seal(Dataflow& flow) = 0;
  /// These two enclose each run of the dataflow. It is `idle` if no operator waits to run, and
  /// `complete` if it has nothing left to do on any worker. The result is whether it may end.
  virtual void before_run() = 0;
  virtual bool after_run(bool idle, bool complete) = 0;

  virtual void want() = 0;
  [[nodiscard]] virtual std::uint64_t lineage() const = 0;

  /// Each vector that operators collect into, and their count of its records.
  std::vector<std::pair<const void*, std::weak_ptr<std::size_t>>> collected;
};

/// What the checkpoints of one worker's dataflows share.
class CheckpointFolder {
 public:
  static std::unique_ptr<CheckpointFolder> make(WorkerCore& worker,
                                                const CheckpointOptions& options);
  virtual ~CheckpointFolder() = default;

  /// For the next dataflow. It steps until all workers agree on the checkpoint to go on from.
  virtual std::unique_ptr<Checkpoints> open() = 0;
};

}  // namespace millrace::detail
