// The time of a live source: epochs that go by the clock.
#pragma once

#include <millrace/dataflow/capability.hpp>
#include <millrace/dataflow/probe.hpp>
#include <millrace/dataflow/saved_part.hpp>
#include <millrace/io/stop_signal.hpp>

namespace millrace {

/// How `Scope::read_live_lines` moves through time, and when it ends.
struct LiveOptions {
  /// The length of an epoch: from 100 microseconds to 24 hours.
  Clock::duration tick = std::chrono::milliseconds(100);
  /// A probe downstream, for `max_open_epochs`. Without one there is no cap.
  std::optional<Probe<Epoch>> probe;
  /// While this many of the source's epochs have not passed `probe`, it opens no other, and stops
  /// reading at the end of the tick. At least 2, and more than an operator before the probe waits
  /// for, such as a window: else the source waits until it is stopped.
  std::size_t max_open_epochs = 16;
  /// At its request the source reads the whole lines that its pipe holds, and ends.
  std::optional<StopSignal> stop;
  /// Whether to go on reading the source's one file as it grows, and its successors after a
  /// rotation, until `stop`.
  bool follow = false;
};

namespace detail {

class Ticker {
 public:
  Ticker(const LiveOptions& options, const Fabric& fabric);

  /// Moves `capability` to the present epoch, and sets the timer for the next. Returns false if the
  /// cap forbids that, and with it reading.
  bool advance(Capability<Epoch>& capability, const Activator& own);
  /// After a checkpoint, it counts on from the epoch that it had reached.
  [[nodiscard]] std::shared_ptr<SavedPart> saved() const { return saved_; }

 private:
  LiveOptions options_;
  const Fabric* fabric_;
  Clock::time_point start_;
  Clock::time_point timer_;
  std::shared_ptr<SavedClock> saved_ = std::make_shared<SavedClock>();
  std::optional<Epoch> first_;
  Fifo<Epoch> open_;
  std::size_t open_count_ = 1;
};

}  // namespace detail
}  // namespace millrace
