// An edge: the queue before a scheduled operator, and the credit of those who fill it.
//
// Progress counts batches. One in the queue is counted only if it is still there at the next
// harvest: until then, whatever brought it still holds its time. One on its way from another worker
// is counted at a location of its own, since only that count can be taken off by another worker
// than added it, and so be negative for a while.
//
// Credit counts bytes, and is kept by the sender alone. It adds up what it sends to each worker,
// and whenever that passes an allowance, writes the sum on the batch as a bill. The receiver pays
// the bill back when it has pulled that batch, and so all before it. Small batches therefore share
// a reply, and no receiver ever sits on credit that a sender is waiting for.
//
// Small batches of one time that follow each other in the queue are pulled as one.
#pragma once

#include <millrace/containers/sorter.hpp>
#include <millrace/dataflow/receiver.hpp>
#include <millrace/fabric/shortcuts.hpp>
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

/// The memory that a waiting batch keeps from other use.
inline std::uint32_t cost_of(const Buffer& buffer) {
  constexpr std::size_t kBookkeepingBytes = 192;
  const std::size_t bytes = fitting_bytes(buffer);
  return static_cast<std::uint32_t>(bytes <= kSmallBytes ? bytes + kBookkeepingBytes : bytes);
}

struct Queued : Packed {
  Queued(Sealed records, std::span<const Word> at, std::size_t from, std::uint32_t bill)
      : batch(std::move(records)),
        time(at),
        source(static_cast<std::uint32_t>(from)),
        credit(bill),
        cost(cost_of(batch.buffer)) {}

  Sealed batch;
  SmallVec<Word> time;
  std::uint32_t source;
  std::uint32_t credit;  // What its sender gets back.
  std::uint32_t cost;
  std::uint16_t first = 0;       // If `share` is not zero, only that many records
  std::uint16_t share = 0;       // from this one on are this worker's.
  std::uint32_t origin = 0;      // Batches merge only if this is the same.
  std::uint64_t activation = 0;  // Its consumer's, when it was queued.
  Queued* next = nullptr;
  bool counted = false;
  bool put_off = false;
};

/// As a receiver, it queues what it gets at this worker.
class Edge final : public Receiver, public Packed {
 public:
  /// How its senders use it.
  enum class Traffic : std::uint8_t {
    batches,   // Whole batches.
    sorted,    // Mostly `send_portions`, whose buffers do not grow with the number of workers.
    balanced,  // Whole batches, each of which is answered at once.
  };

  /// What does not merge, here or in the queues that its relay fills.
  enum class Apart : std::uint8_t { nothing, senders, batches };

  Edge(Dataflow& dataflow, Operator& consumer, std::uint32_t id, Location location);
  Edge(const Edge&) = delete;
  Edge& operator=(const Edge&) = delete;
  ~Edge() override;

  [[nodiscard]] std::uint32_t id() const { return id_; }
  [[nodiscard]] Location location() const { return location_; }
  /// Where batches are counted on their way here. It is `location` unless the edge is `remote`.
  [[nodiscard]] Location approach() const { return approach_; }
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
  [[nodiscard]] bool remote() const { return remote_ != nullptr; }
  /// This worker's credit.
  [[nodiscard]] std::size_t limit() const;
  /// The part of the worker's budget that is this edge's, which may be more than is useful.
  [[nodiscard]] std::size_t budget() const;
  [[nodiscard]] bool over_credit() const { return over_credit_; }
  /// What this worker has sent beyond its credit.
  [[nodiscard]] std::size_t bytes_over_credit() const;

  /// The batches that this worker has sent to others, less those that it has received, modulo 2^32.
  [[nodiscard]] std::uint32_t net_sent() const;

  /// Lets other workers send to it. The first call decides.
  void accept_remote(Traffic traffic = Traffic::batches);
  /// Raises its credit to that of an exchange.
  void widen();
  /// A batch that is on loan, in a form that can be queued or sent.
  Sealed keep(const RawBatch& batch);
  void push(const Word* time, const RawBatch& batch) override;
  /// Queues a batch here, or at another worker.
  void send(std::size_t to, const Word* time, Sealed batch);
  /// Like `send` to this worker, but it passes through a relay that has room without queueing. No
  /// user code may be on the stack.
  void deliver(const Word* time, Sealed batch);
  /// Has its relay pass on a batch of that worker's.
  void relay(std::size_t source, const Word* time, const Sealed& batch);
  /// Sends each worker its portion. Those of one cluster follow each other.
  void send_portions(const Word* time, Sealed batch, std::span<const Portion> portions);

  /// For balanced traffic: how many of this worker's batches that one has yet to pull.
  [[nodiscard]] std::size_t unanswered(std::size_t worker) const;
  /// Stops its producers until more credit comes back. Some must be out.
  void throttle();

  /// The next batch, unless the consumer's outputs are out of credit.
  std::unique_ptr<Queued> pull();
  /// Makes what is queued the consumer's state: its senders get their credit and buffers back.
  void put_off();
  /// Brings different senders' batches of one time together, and keeps each sender's order.
  void regroup();
  /// For a consumer that keeps pulled batches waiting: they take credit again, or no longer.
  void charge_kept(std::size_t bytes);
  void release_kept(std::size_t bytes);

  // For the dataflow.
  void seal(const TimeAntichain& frontier) { frontier_ = &frontier; }
  static std::uint32_t fingerprint_of(const Message& data) {
    return load<std::uint32_t>(&data.note()[12]) << 2 >> 2;
  }
  void on_data(const Header& header, Message& message, bool may_run);
  void on_credit(std::size_t source, std::size_t bytes);
  void count_queued();

  /// The operators that fill it, and then those that wait while it is over its credit.
  SmallVec<Operator*> throttled;
  Merge merge = nullptr;  // If it is null, batches stay as they are.

  std::uint64_t records_pulled = 0;
  std::size_t queued_bytes = 0;
  std::size_t put_off_bytes = 0;    // The part of those that no budget covers.
  std::size_t in_flight_bytes = 0;  // Sent by this worker, and not yet credited.
  /// Where its `InputPort` lies.
  alignas(void*) std::array<std::byte, sizeof(void*)> port_storage{};
  Wake wake = Wake::always;
  bool back_edge = false;
  Apart apart = Apart::nothing;
  bool watched = false;  // A `Gate` waits for what is in flight here,
  bool bulky = false;    // which is worth it only while there are many records.

 private:
  struct Remote;
  struct RemoteDeleter {
    void operator()(Remote* remote) const;
  };

  [[noreturn]] static void fail_unsealed();
  [[nodiscard]] bool can_relay() const;
  void charge(std::size_t cost);
  void credit(std::size_t bytes);
  void queue_own(const Word* time, Sealed batch);
  void enqueue(Queued* item);
  Queued* take_oldest();
  [[nodiscard]] bool merges(const Queued& item) const;
  void merge_following(Queued& item);
  void return_credit(std::size_t source, std::size_t credit);
  const Word* counted_time(const Word* time);
  const Word* shared_time(const Word* time);
  std::span<const Word> write_note(std::span<Word> note, const Word* time, const Word* counted,
                                   std::uint32_t bill) const;
  Buffer metered(Buffer buffer);
  void enqueue_in_order(Queued* item, std::uint32_t sequence);

  bool over_credit_ = false;
  bool listed_uncounted_ = false;
  std::uint8_t late_pulls_ = 0;  // Of batches that came while the consumer ran, in a row.
  std::uint8_t time_words_;
  std::uint32_t id_;
  std::uint32_t port_;
  Location location_;
  Location approach_;
  std::uint32_t useful_credit_;
  Dataflow* dataflow_;
  Operator* consumer_;
  const TimeAntichain* frontier_ = nullptr;
  Queued* oldest_ = nullptr;
  Queued* newest_ = nullptr;
  Queued* first_uncounted_ = nullptr;  // All before it are counted.
  Queued* first_holding_ = nullptr;    // It and all after it are not put off.
  std::unique_ptr<Remote, RemoteDeleter> remote_;
};

}  // namespace detail
}  // namespace millrace
