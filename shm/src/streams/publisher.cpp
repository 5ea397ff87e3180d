// Worker 0 takes the seat and tells the others. After that each worker deals only with its own
// lane.
#include <millrace/shm/streams/operators.hpp>

#include "streams/group_port.hpp"
#include "streams/lane_writer.hpp"

#include <fmt/core.h>

namespace millrace::detail {

using namespace streams;

namespace {

class Publisher final : public Logic {
 public:
  Publisher(const StreamRef& input, Operator& owner, std::string_view name, const Schema& schema,
            const PublishOptions& options)
      : owner_(owner),
        input_(add_input(input->scope, owner)),
        line_(input->scope, owner),
        name_(name),
        options_(options) {
    feed(input->scope, input_, input);
    owner.waits_for_outside = true;
    if (const Fabric& fabric = owner.dataflow.fabric(); fabric.index() == 0) {
      Membership membership(name, schema, options, fabric.peers());
      unsaid_ = membership.ticket();
      attach(std::move(membership));
    }
  }

  bool run() override {
    if (unsaid_) {
      line_.say(*std::exchange(unsaid_, std::nullopt));
    }
    line_.hear([this](Epoch, const std::byte* ticket) {
      if (!lane_) {
        attach(Membership(name_, options_.group, load<Ticket>(ticket), kPublisherLocks));
      }
    });
    if (!lane_) {
      return true;
    }
    line_.enter(kLastTime);
    idler_->resume();
    const bool caught_up = send_queued();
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
    lane_.emplace(std::move(membership), owner_.dataflow.fabric().index(), options_);
    idler_.emplace(owner_, *lane_, lane_->file().header().room_futex, options_.spin);
  }

  bool send_queued() {
    for (;;) {
      const bool retried = waiting_.has_value();
      if (!retried) {
        waiting_ = input_.pull();
      }
      if (!waiting_) {
        return input_.empty();
      }
      const Epoch time = waiting_->time[0];
      const bool sent = try_send(time, waiting_->batch.raw());
      // A batch that waits for room holds the input's frontier, as it did in the queue.
      if (sent == retried) {
        owner_.dataflow.update(input_.location(), &time, sent ? -1 : 1);
      }
      if (!sent) {
        idler_->idle();
        return false;
      }
      idler_->worked();
      waiting_.reset();
    }
  }

  bool try_send(Epoch time, const RawBatch& batch) {
    if (time < lane_->frontier()) {
      lane_->file().refuse(fmt::format(
          "was complete before time {0} when its last publisher died, and cannot take a record of "
          "time {1}. Start from resume_time, which is {0}, or run `millrace rm {2}`",
          lane_->frontier(), time, name_));
    }
    const std::span<std::byte> room = lane_->loan(batch.bytes, false, {});
    if (room.empty()) {
      return false;
    }
    std::memcpy(room.data(), batch.data, batch.bytes);
    lane_->send(time, batch.count, batch.bytes);
    return true;
  }

  Operator& owner_;
  Edge& input_;
  GroupLine line_;
  std::string name_;
  PublishOptions options_;
  std::optional<Ticket> unsaid_;
  std::optional<Queued> waiting_;
  std::optional<LaneWriter> lane_;
  std::optional<Idler> idler_;
};

}  // namespace

void add_publisher(const StreamRef& input, std::string_view name, const Schema& schema,
                   const PublishOptions& options, Where where) {
  Operator& owner = add_operator(input->scope, {"Publish " + std::string(name), where});
  owner.logic = std::make_unique<Publisher>(input, owner, name, schema, options);
}

}  // namespace millrace::detail
