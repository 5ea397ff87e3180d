// Worker 0 takes the seat and tells the others, and each worker reads its share of the lanes.
//
// An error stops a dataflow at once. So when a publisher dies, the workers first drain their lanes,
// then let the operators downstream finish with those records, and only then fail.
#include <millrace/shm/streams/operators.hpp>

#include "streams/group_port.hpp"
#include "streams/stream_reader.hpp"

#include <algorithm>

namespace millrace::detail {

using namespace streams;

namespace {

constexpr Epoch kAttachingStage = 0;
constexpr Epoch kReadingStage = 1;
constexpr Epoch kDrainedStage = 2;

constexpr std::size_t kBatchesPerRun = 64;
constexpr Timeout kSettlePoll = std::chrono::milliseconds(1);
// Another input may hold an operator back for ever.
constexpr Timeout kSettlePatience = std::chrono::seconds(2);

/// Tells when the operators after one have done what they can with the times before `halt`.
class Aftermath {
 public:
  Aftermath(const Operator& source, Epoch halt) : flow_(source.dataflow), halt_(halt) {
    std::vector<bool> reached(flow_.graph.nodes.size());
    reached[source.node] = true;
    for (bool grew = true; std::exchange(grew, false);) {
      for (std::size_t node = 0; node < reached.size(); ++node) {
        for (const NodeId input : flow_.graph.nodes[node].inputs) {
          grew = grew || (reached[input] && !reached[node]);
          reached[node] = reached[node] || reached[input];
        }
      }
    }
    for (const auto& other : flow_.operators()) {
      if (other.get() != &source && reached[other->node]) {
        edges_.insert(edges_.end(), other->inputs.begin(), other->inputs.end());
      }
    }
  }

  bool settled() {
    const Instant time = now();
    bool queued = false;
    bool behind = false;
    std::uint64_t digest = 0;
    for (const Edge* edge : edges_) {
      const TimeDomain& domain = flow_.tracker().domain(edge->location());
      const std::span<const Word> frontier = edge->frontier().words();
      behind = behind || (&domain == &kDomain<Epoch> && !frontier.empty() && frontier[0] < halt_);
      bool counted = false;
      for (const Location location : {edge->approach(), edge->location()}) {
        flow_.tracker().counts(location).for_each(domain, [&](const Word* at, std::int64_t count) {
          digest = millrace::hash(std::tuple(digest, *at, count));
          return counted = true;
        });
      }
      queued = queued || counted || !edge->empty();
      digest += edge->records_pulled;
      if (counted && edge->consumer().waits_for_outside) {
        last_change_ = time;
      }
    }
    if (std::exchange(digest_, digest) != digest) {
      last_change_ = time;
    }
    return queued ? time - last_change_ > kSettlePatience
                  : !behind || time - start_ > kSettlePatience;
  }

 private:
  const Dataflow& flow_;
  Epoch halt_;
  std::vector<const Edge*> edges_;
  std::uint64_t digest_ = 0;
  Instant start_ = now();
  Instant last_change_ = start_;
};

class Subscriber final : public Logic {
 public:
  Subscriber(const ScopeCore& scope, Operator& owner, std::string_view name, RecordType type,
             std::string_view type_name, const SubscribeOptions& options)
      : owner_(owner),
        output_(scope, owner, type_name),
        line_(scope, owner),
        name_(name),
        type_(std::move(type)),
        options_(options) {
    if (owner.dataflow.fabric().index() == 0) {
      Membership membership(name, &type_.schema, options);
      unsaid_ = membership.ticket();
      attach(std::move(membership));
    }
  }

  StreamRef take_stream() { return std::move(output_.stream); }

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
    if (halt_) {
      wind_down();
      return true;
    }
    line_.enter(kLastTime);
    return false;
  }

 private:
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

  void wind_down() {
    if (line_.all_entered(kLastTime)) {
      reader_->fail_broken(*halt_);
    }
    if (!aftermath_) {
      aftermath_.emplace(owner_, *halt_);
      owner_.dataflow.track_exactly();
    }
    // Twice, so that operators with no output have had a turn since their frontier moved.
    const bool settled = aftermath_->settled();
    if (std::exchange(settled_before_, settled) && settled) {
      line_.enter(kLastTime);
    } else if (line_.stage() != kLastTime && !owner_.activator.pending()) {
      owner_.activator.activate_after(kSettlePoll);
    }
  }

  Operator& owner_;
  HeldOutput output_;
  GroupLine line_;
  std::string name_;
  RecordType type_;
  SubscribeOptions options_;
  std::optional<Ticket> unsaid_;
  std::unique_ptr<StreamReader, ReaderDisposer> reader_;
  std::optional<Idler> idler_;
  std::optional<Epoch> halt_;  // Set if a publisher died: the first time that is incomplete.
  std::optional<Aftermath> aftermath_;
  bool settled_before_ = false;
};

}  // namespace

StreamRef add_subscriber(const ScopeCore& scope, std::string_view name, RecordType type,
                         std::string_view type_name, const SubscribeOptions& options, Where where) {
  Operator& owner = add_operator(scope, {"Subscribe " + std::string(name), where});
  auto logic =
      std::make_unique<Subscriber>(scope, owner, name, std::move(type), type_name, options);
  StreamRef stream = logic->take_stream();
  owner.logic = std::move(logic);
  return stream;
}

}  // namespace millrace::detail
