// Worker 0 takes the seat and tells the others, and each worker reads its share of the lanes.
//
// When a publisher dies, they read their lanes to the end, agree on the first incomplete time, and
// leave the failure to `drain_then_fail`.
#include <millrace/dataflow/missing_start.hpp>
#include <millrace/operators/drain_then_fail.hpp>
#include <millrace/shm/streams/operators.hpp>

#include "streams/subscription.hpp"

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
    options_.acknowledges = false;
    if (is_saved(owner)) {
      check_stream_name(name);
      saved_ = std::make_shared<Subscription>(owner, output_, name, type_.schema, options);
      add_part(owner, saved_);
    } else if (options.acknowledges) {
      fail_port(owner, "cannot acknowledge without checkpoints: run it with --checkpoint");
    } else if (owner.dataflow.fabric().index() == 0) {
      take_seat();
    }
  }

  StreamRef take_stream() { return std::move(output_.stream); }
  StreamRef take_faults() { return std::move(faults_.stream); }

  bool run() override {
    if (saved_ && saved_->was_ended()) {
      line_.enter(kDrainedStage);
    } else if (saved_ && reader_ == nullptr && owner_.dataflow.fabric().index() == 0) {
      take_seat();
    }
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
      if (!std::exchange(judged_, true)) {
        judge_start();
      }
      idler_->resume();
      if (saved_ && !saved_->check()) {
        owner_.activator.activate();
      } else if (!owner_.paused) {
        read();
      }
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
  void take_seat() {
    Membership membership(name_, &type_.schema, options_, saved_ ? saved_->token() : 0);
    unsaid_ = membership.ticket();
    attach(std::move(membership));
  }

  // A plain reader still has what its predecessor was given, but a dataflow has lost that.
  void judge_start() const {
    const Ticket& ticket = reader_->ticket();
    const Epoch whole_from =
        saved_ ? saved_->whole_from().value_or(0) : std::max(ticket.start.time, ticket.whole_from);
    if (whole_from == 0) {
      return;
    }
    const bool ragged = whole_from > ticket.start.time;
    const auto [withholds, misleads] = note_missing_start(owner_, whole_from, ragged);
    if (owner_.dataflow.fabric().index() != 0 || (saved_ && saved_->was_attached())) {
      return;
    }
    const std::string lack =
        ragged ? fmt::format(
                     "stream \"{}\" resumes at time {}, but the last subscriber had records "
                     "up to time {} from publishers that do not send them again",
                     name_, ticket.start.time, whole_from - 1)
               : fmt::format("stream \"{}\" does not send the times before {} {}", name_,
                             whole_from, ticket.restarted ? "again" : "to this late subscriber");
    if (saved_ && ticket.remade && !options_.on_start) {
      saved_->give_up_seat(false);
      fail(fmt::format(
          "stream \"{0}\" has only what a publisher kept for an earlier subscriber, and "
          "this one has no checkpoint of it. To start afresh, stop the publisher, "
          "remove its checkpoint folder too, and run `millrace rm {0}`",
          name_));
    }
    if (misleads != nullptr && ticket.restarted && !options_.on_start) {
      if (saved_) {
        saved_->give_up_seat(false);
      }
      fail(
          fmt::format("{}, so operator {} would pass partial results off as whole. Start the "
                      "pipeline afresh, with --checkpoint for a stage that is to be restarted; or "
                      "give SubscribeOptions::on_start, to go on all the same",
                      lack, misleads->label()));
    }
    if (withholds != nullptr) {
      warn(fmt::format("{}: operator {} withholds the windows that began before time {}", lack,
                       withholds->label(), whole_from));
    } else if (ragged || (!options_.on_start && (ticket.restarted || misleads != nullptr))) {
      warn(lack);
    }
  }

  void give_fault(std::string_view message) {
    Filler<std::string> filler;
    filler.put(owner_.dataflow.fabric().pool(), [](const Sealed&) {}, message);
    faults_.push(0, filler.seal().raw());
  }

  void attach(Membership membership) {
    const Fabric& fabric = owner_.dataflow.fabric();
    if (saved_) {
      saved_->prepare(membership);
    }
    reader_ =
        new StreamReader(std::move(membership), type_, options_, fabric.index(), fabric.peers());
    (saved_ ? saved_->reader : own_reader_).reset(reader_);
    if (saved_) {
      saved_->watch(*reader_);
    }
    idler_.emplace(owner_, *reader_, reader_->file().header().news_futex, options_.spin);
  }

  void give(const RawDelivery& delivery) {
    const std::unique_ptr<const RawDelivery, decltype([](auto* given) { release(*given); })> lent(
        &delivery);
    if (saved_ && saved_->holds(delivery)) {
      return;
    }
    const Buffer pinned = reader_->pin(delivery);
    RawBatch batch = delivery.batch;
    batch.block = pinned.block();
    output_.push(delivery.time, batch);
  }

  void read() {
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
    dry &= !saved_ || saved_->pass_on();
    const std::optional<Epoch> held = saved_ ? saved_->earliest() : std::nullopt;
    const bool ended = reader_->ended() && !held;
    ended ? output_.drop()
          : output_.advance_to(std::min(reader_->frontier(), held.value_or(kLastTime)));
    if (batches != 0 || reader_->frontier() != before) {
      idler_->worked();
    }
    if (!dry) {
      owner_.activator.activate();
    } else if (ended || reader_->broken()) {
      if (!ended) {
        line_.say(output_.time());
      }
      line_.enter(kDrainedStage);
      idler_.reset();
    } else if (!reader_->ended()) {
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
  std::shared_ptr<Subscription> saved_;  // With checkpoints. It then owns the reader.
  Subscription::Reader own_reader_;
  StreamReader* reader_ = nullptr;
  bool judged_ = false;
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
