// Worker 0 takes the seat and tells the others. After that each worker deals only with its own
// lane.
//
// Whoever builds batches for the publisher alone borrows room in the lane, and such a batch is sent
// where it lies. Batches go out on the push path, and queue only when they cannot.
#include <millrace/shm/streams/operators.hpp>

#include "streams/group_port.hpp"
#include "streams/lane_writer.hpp"

#include <fmt/core.h>

namespace millrace::detail {

using namespace streams;

namespace {

/// A reservation of a lane as a buffer. Until it is sent it keeps the lane mapped, whoever holds
/// it.
struct ReservationBlock : Block {
  LaneWriter::Reservation reservation;
  std::shared_ptr<LaneWriter> lane;

  static void give_back(Block* block) noexcept {
    auto* spent = static_cast<ReservationBlock*>(block);
    if (spent->lane) {
      spent->lane->put_back(spent->reservation, 0);
    }
    arena_delete(spent);
  }
};

class LaneInlet final : public Receiver {
 public:
  explicit LaneInlet(Edge& queue) : queue_(queue), flow_(queue.consumer().dataflow) {}

  Buffer lend(std::size_t bytes) override {
    const auto reservation = clear() ? lane->set_aside(bytes) : std::nullopt;
    if (!reservation) {
      return {};
    }
    auto* block = arena_new<ReservationBlock>();
    block->data = reservation->bytes.data();
    block->capacity = static_cast<std::uint32_t>(reservation->bytes.size());
    block->release = ReservationBlock::give_back;
    block->reservation = *reservation;
    block->lane = lane;
    return Buffer(block);
  }

  void push(const Word* time, const RawBatch& batch) override {
    if (clear() && *time >= lane->frontier() &&
        send(*time, batch, lane->loan_if_free(room_needed(batch), false))) {
      queue_.records_pulled += batch.count;
    } else {
      queue_.send(flow_.fabric().index(), time, queue_.keep(batch));
    }
  }

  [[nodiscard]] std::size_t room_needed(const RawBatch& batch) const {
    return reservation_of(batch) != nullptr ? 1 : batch.bytes;
  }

  /// Sends the batch, unless the lane's loan of `room_needed` is empty.
  bool send(Epoch time, const RawBatch& batch, std::span<std::byte> loan) const {
    if (loan.empty()) {
      return false;
    }
    if (ReservationBlock* block = reservation_of(batch)) {
      lane->send(block->reservation, time, batch.count, batch.bytes);
      block->lane.reset();
    } else {
      std::memcpy(loan.data(), batch.data, batch.bytes);
      lane->send(time, batch.count, batch.bytes);
    }
    return true;
  }

  std::shared_ptr<LaneWriter> lane;  // Null before attaching, and once the operator has gone.
  std::unique_ptr<Queued> waiting;   // While there is one, the lane may be its watcher's.

 private:
  [[nodiscard]] bool clear() const { return lane && !waiting && flow_.running() && queue_.empty(); }

  [[nodiscard]] ReservationBlock* reservation_of(const RawBatch& batch) const {
    if (batch.block == nullptr || batch.block->release != ReservationBlock::give_back) {
      return nullptr;
    }
    auto* block = static_cast<ReservationBlock*>(batch.block);
    ensure(block->lane == lane, "a lent buffer is sent once, on its own lane");
    return block;
  }

  Edge& queue_;
  Dataflow& flow_;
};

class Publisher final : public Logic {
 public:
  Publisher(const StreamRef& input, Operator& owner, std::string_view name, const Schema& schema,
            const PublishOptions& options)
      : owner_(owner),
        input_(add_input(input->scope, owner)),
        line_(input->scope, owner),
        name_(name),
        options_(options),
        inlet_(std::make_shared<LaneInlet>(input_)) {
    feed_through(input->scope, input_, input, inlet_);
    owner.waits_for_outside = true;
    if (const Fabric& fabric = owner.dataflow.fabric(); fabric.index() == 0) {
      Membership membership(name, schema, options, fabric.peers());
      unsaid_ = membership.ticket();
      attach(std::move(membership));
    }
  }

  ~Publisher() override {
    idler_.reset();
    inlet_->waiting.reset();
    inlet_->lane.reset();
  }

  bool run() override {
    if (unsaid_) {
      line_.say(*std::exchange(unsaid_, std::nullopt));
    }
    line_.hear([this](Epoch, const std::byte* ticket) {
      if (!lane_) {
        attach(Membership(name_, options_.unix_group, load<Ticket>(ticket), kPublisherLocks));
      }
    });
    if (!lane_) {
      return true;
    }
    line_.enter(kLastTime);
    if (idler_) {
      idler_->resume();
    }
    const bool caught_up = send_queued();
    if (caught_up && !owner_.dataflow.lifetime.pending_failure().empty()) {
      idler_.reset();  // Its thread could wake the worker, so no stall would ever be certain.
    }
    if (const TimeAntichain& frontier = input_.frontier(); !frontier.empty()) {
      lane_->advance_to(std::max(lane_->frontier(), frontier.words()[0]));
      return true;
    }
    // The seat must stay held until every worker shares it.
    if (!caught_up || !line_.all_entered(kLastTime)) {
      return true;
    }
    lane_->close();
    return false;
  }

 private:
  void attach(Membership membership) {
    lane_ = std::make_shared<LaneWriter>(std::move(membership), owner_.dataflow.fabric().index(),
                                         options_);
    idler();
    inlet_->lane = lane_;
  }

  Idler& idler() {
    return idler_
               ? *idler_
               : idler_.emplace(owner_, *lane_, lane_->file().header().room_futex, options_.spin);
  }

  bool send_queued() {
    std::unique_ptr<Queued>& waiting = inlet_->waiting;
    for (;;) {
      const bool retried = waiting != nullptr;
      if (!retried) {
        waiting = input_.pull();
      }
      if (!waiting) {
        return input_.empty();
      }
      const Epoch time = waiting->time[0];
      const bool sent = try_send(time, waiting->batch.raw());
      // A batch that waits for room holds the input's frontier, as it did in the queue.
      if (sent == retried) {
        owner_.dataflow.update(input_.location(), &time, sent ? -1 : 1);
      }
      if (!sent) {
        idler().idle();
        return false;
      }
      idler().worked();
      waiting.reset();
    }
  }

  bool try_send(Epoch time, const RawBatch& batch) {
    if (time < lane_->frontier()) {
      lane_->file().refuse(fmt::format(
          "was complete before time {0} when its last publisher died, and cannot take a record of "
          "time {1}. Start from resume_time, which is {0}, or run `millrace rm {2}`",
          lane_->frontier(), time, name_));
    }
    return inlet_->send(time, batch, lane_->loan(inlet_->room_needed(batch), false, {}));
  }

  Operator& owner_;
  Edge& input_;
  GroupLine line_;
  std::string name_;
  PublishOptions options_;
  std::optional<Ticket> unsaid_;
  std::shared_ptr<LaneInlet> inlet_;
  std::shared_ptr<LaneWriter> lane_;
  std::optional<Idler> idler_;
};

}  // namespace

void add_publisher(const StreamRef& input, std::string_view name, const Schema& schema,
                   const PublishOptions& options, Where where) {
  Operator& owner = add_operator(input->scope, {"Publish " + std::string(name), where});
  owner.logic = std::make_unique<Publisher>(input, owner, name, schema, options);
}

}  // namespace millrace::detail
