// Worker 0 takes the seat and tells the others, and each worker reads its share of the lanes.
//
// When a publisher dies, they read their lanes to the end, agree on the first incomplete time, and
// leave the failure to `drain_then_fail`.
#include <millrace/operators/drain_then_fail.hpp>
#include <millrace/shm/streams/operators.hpp>

#include "streams/group_port.hpp"
#include "streams/stream_reader.hpp"

#include <fmt/core.h>
#include <algorithm>

namespace millrace::detail {

using namespace streams;

namespace {

constexpr Epoch kAttachingStage = 0;
constexpr Epoch kReadingStage = 1;
constexpr Epoch kDrainedStage = 2;

constexpr std::size_t kBatchesPerRun = 64;

class Subscriber final : public Logic {
 public:
  Subscriber(const ScopeCore& scope, Operator& owner, std::string_view name, RecordType type,
             std::string_view type_name, const SubscribeOptions& options)
      : owner_(owner),
        output_(scope, owner, type_name),
        line_(scope, owner),
        faults_(scope, owner, detail::type_name<std::string>()),
        name_(name),
        type_(std::move(type)),
        options_(options) {
    if (owner.dataflow.fabric().index() == 0) {
      Membership membership(name, &type_.schema, options);
      unsaid_ = membership.ticket();
      warn_of_partial_times(*unsaid_);
      attach(std::move(membership));
    }
  }

  StreamRef take_stream() { return std::move(output_.stream); }
  StreamRef take_faults() { return std::move(faults_.stream); }

  bool run() override {
    if (unsaid_) {
      line_.say(*std::exchange(unsaid_, std::nullopt));
    }
    line_.hear([this](Epoch stage, const std::byte* note) {
      if (stage != kAttachingStage) {
        halt_ = std::min(halt_.value_or(kLastTime), load<Epoch>(note));
      } else if (!reader_) {
        attach(Membership(name_, options_.unix_group, load<Ticket>(note), kSubscriberLocks));
      }
    });
    if (reader_ && line_.stage() < kDrainedStage) {
      line_.enter(kReadingStage);
      read();
    }
    if (!line_.all_entered(kDrainedStage)) {
      return true;
    }
    if (halt_ && faults_.held()) {
      give_fault(reader_->report_break(*halt_));
    }
    faults_.drop();
    line_.enter(kLastTime);
    return halt_.has_value();
  }

 private:
  // A plain reader still has what it was given, but a dataflow that failed has lost that.
  void warn_of_partial_times(const Ticket& ticket) const {
    if (ticket.whole_from > ticket.start.time) {
      warn(
          fmt::format("stream \"{}\" resumes at time {}, but the last subscriber had "
                      "records up to time {} from publishers that do not send them again",
                      name_, ticket.start.time, ticket.whole_from - 1));
    }
  }

  void give_fault(std::string_view message) {
    Filler<std::string> filler;
    filler.put(owner_.dataflow.fabric().pool(), [](const Sealed&) {}, message);
    faults_.push(0, filler.seal().raw());
  }

  void attach(Membership membership) {
    const Fabric& fabric = owner_.dataflow.fabric();
    reader_.reset(
        new StreamReader(std::move(membership), type_, options_, fabric.index(), fabric.peers()));
    idler_.emplace(owner_, *reader_, reader_->file().header().news_futex, options_.spin);
  }

  void give(const RawDelivery& delivery) {
    const std::unique_ptr<const RawDelivery, decltype([](auto* given) { release(*given); })> lent(
        &delivery);
    const Buffer pinned = reader_->pin(delivery);
    RawBatch batch = delivery.batch;
    batch.block = pinned.block();
    output_.push(delivery.time, batch);
  }

  void read() {
    idler_->resume();
    reader_->tend(now());
    const Epoch before = reader_->frontier();
    std::size_t batches = 0;
    bool dry = false;
    for (RawDelivery delivery; !dry && batches < kBatchesPerRun && !owner_.blocked();) {
      dry = !reader_->poll(delivery);
      if (!dry) {
        give(delivery);
        ++batches;
      }
    }
    reader_->ended() ? output_.drop() : output_.advance_to(reader_->frontier());
    if (batches != 0 || reader_->frontier() != before) {
      idler_->worked();
    }
    if (!dry) {
      owner_.activator.activate();
    } else if (reader_->ended() || reader_->broken()) {
      if (!reader_->ended()) {
        line_.say(reader_->frontier());
      }
      line_.enter(kDrainedStage);
      idler_.reset();
    } else {
      idler_->idle();
    }
  }

  Operator& owner_;
  HeldOutput output_;
  GroupLine line_;
  HeldOutput faults_;
  std::string name_;
  RecordType type_;
  SubscribeOptions options_;
  std::optional<Ticket> unsaid_;
  std::unique_ptr<StreamReader, ReaderDisposer> reader_;
  std::optional<Idler> idler_;
  std::optional<Epoch> halt_;  // Set if a publisher died: the first time that is incomplete.
};

}  // namespace

StreamRef add_subscriber(const ScopeCore& scope, std::string_view name, RecordType type,
                         std::string_view type_name, const SubscribeOptions& options, Where where) {
  Operator& owner = add_operator(scope, {"Subscribe " + std::string(name), where});
  auto logic =
      std::make_unique<Subscriber>(scope, owner, name, std::move(type), type_name, options);
  StreamRef stream = logic->take_stream();
  const auto faults = Access::make<Stream<std::string>>(logic->take_faults());
  owner.logic = std::move(logic);
  drain_then_fail(*stream, faults, where);
  return stream;
}

}  // namespace millrace::detail
