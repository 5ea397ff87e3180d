// An edge: the queue before a scheduled operator, and the credit of those who fill it.
//
// Progress counts batches. One that is queued by this worker is counted only if it is still there
// at the next harvest: until then, whatever produced it still holds its time.
#pragma once

#include <millrace/containers/filler.hpp>
#include <millrace/dataflow/receiver.hpp>
#include <millrace/fabric/message.hpp>
#include <millrace/progress/tracker.hpp>

namespace millrace {

/// Which changes of an input's frontier run its operator. The last one always does.
enum class Wake : std::uint8_t {
  always,
  while_holding,  ///< Only while the operator holds a capability.
  never,
};

namespace detail {

class Dataflow;
class Operator;

struct Queued {
  Sealed batch;
  Vec<Word> time;
  std::uint32_t source = 0;
  std::uint32_t credit = 0;  // What its sender gets back; zero once it has.
  bool counted = false;
  std::uint64_t activation = 0;  // Its consumer's, when it was queued.
};

class Edge {
 public:
  Edge(Dataflow& dataflow, Operator& consumer, std::uint32_t id, Location location);

  [[nodiscard]] Location location() const { return location_; }
  [[nodiscard]] Operator& consumer() const { return *consumer_; }
  [[nodiscard]] const TimeAntichain& frontier() const;
  [[nodiscard]] bool empty() const { return queue_.empty(); }
  [[nodiscard]] const Fifo<Queued>& queue() const { return queue_; }

  /// Whether other workers send to it.
  [[nodiscard]] bool remote() const { return !owed_.empty(); }
  /// What this worker has sent beyond its credit.
  [[nodiscard]] std::size_t bytes_over_credit() const {
    return in_flight_bytes > limit() ? in_flight_bytes - limit() : 0;
  }

  /// Lets other workers send to it.
  void accept_remote();
  /// A batch that is on loan, in a form that can be queued or sent.
  Sealed keep(const RawBatch& batch);
  /// Queues a batch here, or at another worker.
  void send(std::size_t to, const Word* time, Sealed batch);

  /// The next batch, unless the consumer's outputs are out of credit.
  std::optional<Queued> pull();
  /// Makes what is queued the consumer's state: its senders get their credit and buffers back.
  void put_off();

  // For the dataflow.
  void on_data(const Header& header, Message& message, bool may_run);
  void on_credit(std::size_t bytes);
  void count_queued();

  Wake wake = Wake::always;
  bool back_edge = false;
  /// The operators that fill it, and then those that wait while it is over its credit.
  std::vector<Operator*> throttled;

  std::uint64_t records_pulled = 0;
  std::size_t queued_bytes = 0;
  std::size_t put_off_bytes = 0;    // The part of those that no budget covers.
  std::size_t in_flight_bytes = 0;  // Sent by this worker, and not yet credited.

 private:
  [[nodiscard]] std::size_t limit() const;
  void enqueue(Queued item);
  void retire(Queued& item);
  void return_credit(Queued& item);

  Dataflow* dataflow_;
  Operator* consumer_;
  const TimeDomain* domain_;
  std::uint32_t id_;
  Location location_;
  bool over_credit_ = false;
  std::uint32_t late_pulls_ = 0;  // Of batches that came while the consumer ran, in a row.
  Fifo<Queued> queue_;
  // The queued batches that are not yet counted, and those that hold credit: both oldest first.
  Fifo<Queued*> uncounted_;
  Fifo<Queued*> holding_credit_;
  bool listed_uncounted_ = false;
  std::vector<std::uint32_t> owed_;  // Credit for each sender, saved up. Empty for a local edge.
};

}  // namespace detail
}  // namespace millrace
