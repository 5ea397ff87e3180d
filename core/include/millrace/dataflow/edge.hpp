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

struct Queued : Packed {
  Queued(Sealed records, std::span<const Word> at, std::size_t from, std::uint32_t cost)
      : batch(std::move(records)),
        time(at),
        source(static_cast<std::uint32_t>(from)),
        credit(cost) {}

  Sealed batch;
  SmallVec<Word> time;
  std::uint32_t source;
  std::uint32_t credit;          // What its sender gets back; zero once it has.
  std::uint64_t activation = 0;  // Its consumer's, when it was queued.
  Queued* next = nullptr;
  bool counted = false;
};

/// As a receiver, it queues what it gets at this worker.
class Edge final : public Receiver, public Packed {
 public:
  Edge(Dataflow& dataflow, Operator& consumer, std::uint32_t id, Location location);
  Edge(const Edge&) = delete;
  Edge& operator=(const Edge&) = delete;
  ~Edge() override;

  [[nodiscard]] Location location() const { return location_; }
  [[nodiscard]] Operator& consumer() const { return *consumer_; }
  /// Its place among its consumer's inputs.
  [[nodiscard]] std::uint32_t port() const { return port_; }
  /// Only once the dataflow is built.
  [[nodiscard]] const TimeAntichain& frontier() const {
    if (frontier_ == nullptr) [[unlikely]] {
      fail_unsealed();
    }
    return *frontier_;
  }
  [[nodiscard]] bool empty() const { return oldest_ == nullptr; }
  /// The start of the queue.
  [[nodiscard]] const Queued* oldest() const { return oldest_; }

  /// Whether other workers send to it.
  [[nodiscard]] bool remote() const { return owed_ != nullptr; }
  /// What this worker has sent beyond its credit.
  [[nodiscard]] std::size_t bytes_over_credit() const;

  /// Lets other workers send to it.
  void accept_remote();
  /// A batch that is on loan, in a form that can be queued or sent.
  Sealed keep(const RawBatch& batch);
  void push(const Word* time, const RawBatch& batch) override;
  /// Queues a batch here, or at another worker.
  void send(std::size_t to, const Word* time, Sealed batch);
  /// Like `send` to this worker, but it passes through a relay that has room without queueing. No
  /// user code may be on the stack.
  void deliver(const Word* time, Sealed batch);

  /// The next batch, unless the consumer's outputs are out of credit.
  std::unique_ptr<Queued> pull();
  /// Makes what is queued the consumer's state: its senders get their credit and buffers back.
  void put_off();

  // For the dataflow.
  void seal(const TimeAntichain& frontier) { frontier_ = &frontier; }
  void on_data(const Header& header, Message& message, bool may_run);
  void on_credit(std::size_t bytes);
  void count_queued();

  /// The operators that fill it, and then those that wait while it is over its credit.
  SmallVec<Operator*> throttled;

  std::uint64_t records_pulled = 0;
  std::size_t queued_bytes = 0;
  std::size_t put_off_bytes = 0;    // The part of those that no budget covers.
  std::size_t in_flight_bytes = 0;  // Sent by this worker, and not yet credited.
  /// Where its `InputPort` lies.
  alignas(void*) std::array<std::byte, sizeof(void*)> port_storage{};
  Wake wake = Wake::always;
  bool back_edge = false;

 private:
  [[noreturn]] static void fail_unsealed();
  [[nodiscard]] std::size_t limit() const;
  [[nodiscard]] bool can_relay() const;
  void charge(std::uint32_t cost);
  void queue_own(const Word* time, Sealed batch);
  void enqueue(Queued* item);
  void return_credit(std::size_t source, std::size_t credit);

  bool over_credit_ = false;
  bool listed_uncounted_ = false;
  std::uint8_t late_pulls_ = 0;  // Of batches that came while the consumer ran, in a row.
  std::uint8_t time_words_;
  std::uint32_t id_;
  std::uint32_t port_;
  Location location_;
  std::uint32_t useful_credit_;
  Dataflow* dataflow_;
  Operator* consumer_;
  const TimeAntichain* frontier_ = nullptr;
  Queued* oldest_ = nullptr;
  Queued* newest_ = nullptr;
  Queued* first_uncounted_ = nullptr;  // All before it are counted.
  Queued* first_holding_ = nullptr;    // It and all after it hold credit.
  // NOLINTNEXTLINE(modernize-avoid-c-arrays): a third of a vector's size.
  std::unique_ptr<std::uint32_t[]> owed_;  // Credit for each sender, saved up.
};

}  // namespace detail
}  // namespace millrace
