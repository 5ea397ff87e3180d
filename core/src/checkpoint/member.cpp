// One worker's part in the checkpoints of one dataflow. leader.hpp has the protocol.
#include <millrace/containers/hash.hpp>
#include <millrace/dataflow/worker_core.hpp>

#include "checkpoint/identity.hpp"
#include "checkpoint/leader.hpp"

#include <fmt/core.h>

namespace millrace::detail {
namespace {

// How long inputs may take to get to the start of a time.
constexpr auto kAlignPatience = std::chrono::milliseconds(250);
constexpr auto kLastAlignPatience = std::chrono::seconds(5);

/// Whether an operator of the user's has finished. If so, it must not see its input end again.
class SavedEnd final : public SavedPart {
 public:
  explicit SavedEnd(Operator& owner) : SavedPart(""), owner_(owner) { lasts = true; }

  void save(Saving& saving) override { saving.note.add(retired_ || !owner_.logic ? 1 : 0); }
  void restore(Notes& notes) override {
    retired_ = std::ranges::all_of(notes.by_worker, &ByteReader::number);
    if (retired_) {
      owner_.logic = std::make_unique<Retired>(std::move(owner_.logic));
    }
  }

 private:
  struct Retired final : Logic {
    explicit Retired(std::unique_ptr<Logic> own) : former(std::move(own)) {}
    bool run() override { return false; }
    std::unique_ptr<Logic> former;  // The operator's states may refer to it.
  };

  Operator& owner_;
  bool retired_ = false;
};

/// What one worker's dataflows share.
struct SharedFolder final : CheckpointFolder {
  SharedFolder(WorkerCore& own, const CheckpointOptions& given) : worker(own), options(given) {}
  std::unique_ptr<Checkpoints> open() override;

  WorkerCore& worker;
  const CheckpointOptions& options;
  OpenFile lock;
  std::size_t dataflows = 0;
  std::size_t unstopped = 0;
  Activator stopped;  // A dataflow that waits for the others to stop.
};

class CheckpointMember final : public Checkpoints {
 public:
  explicit CheckpointMember(SharedFolder& folder)
      : folder_(folder),
        options_(folder.options),
        fabric_(folder.worker.scheduler.fabric()),
        letters_(folder.worker.scheduler),
        opening_(
            open_checkpoints(folder.worker, options_, ++folder.dataflows, letters_, folder.lock)),
        number_(opening_.next_number) {
    ++folder_.unstopped;
  }
  ~CheckpointMember() override {
    if (!stopped_at_ && --folder_.unstopped == 0) {
      folder_.stopped.activate();
    }
  }

  void add(Operator& owner, NodeId node, std::shared_ptr<SavedPart> part) override {
    parts_.push_back({&owner, node, std::move(part)});
  }

  void seal(Dataflow& flow) override {
    flow_ = &flow;
    for (const auto& own : flow.operators()) {
      if (own->reach == Reach::named_state) {
        add(*own, own->node, std::make_shared<SavedEnd>(*own));
      }
    }
    check_all_is_saved(flow, parts_);
    Manifest identity = identify(flow, parts_);
    letters_.reader = flow.activator();
    queue_.emplace(options_, folder_.worker.control, flow.activator());
    log_.emplace(opening_.folder, fabric_, *queue_);
    if (opening_.resumed) {
      restore(*opening_.resumed, identity);
    }
    if (fabric_.index() == 0) {
      const bool aligns = any_part([](SavedPart& part) { return part.unused_time().has_value(); });
      leader_.emplace(std::move(identity), opening_, aligns, letters_, *queue_, fabric_);
    }
    flow.frozen = true;
    if (std::exchange(opening_.resumed, std::nullopt)) {
      begin();
    }
  }

  void before_run() override {
    // The first run lets each operator take up its saved time, before any is paused.
    if (std::exchange(first_run_, false)) {
      return flow_->run_again();
    }
    for (; !letters_.orders.empty(); letters_.orders.pop_front()) {
      obey(letters_.orders.front());
    }
  }

  bool after_run(bool idle, bool complete) override {
    if (stopped_at_ && folder_.unstopped == 0) {
      fail(fmt::format("{}{} in {}", kStoppedText, *stopped_at_, options_.folder));
    }
    if (task_ == Subject::align) {
      try_to_align();
    } else if (task_ == Subject::settle) {
      try_to_freeze(idle, complete);
    } else if (task_ == Subject::spoiled && !idle) {
      reply({.subject = Subject::spoiled});
    } else if (task_ == Subject::save && queue_->done()) {
      reply({.text = std::move(written_.bytes)});
    }
    ask_when_due(complete);
    if (leader_) {
      leader_->run(any_part([](SavedPart& part) { return part.defers(); }));
    }
    return finished_;
  }

  void want() override {
    urgent_ = true;
    flow_->run_again();
  }
  [[nodiscard]] std::uint64_t lineage() const override { return opening_.lineage; }

 private:
  void each_part(FunctionRef<void(SavedPart&)> visit) const {
    for (const OwnedPart& own : parts_) {
      if (own.alive()) {
        visit(*own.part);
      }
    }
  }
  bool any_part(FunctionRef<bool(SavedPart&)> test) const {
    bool any = false;
    each_part([&](SavedPart& part) { any |= test(part); });
    return any;
  }

  void restore(const Manifest& saved, const Manifest& own) {
    check_same_dataflow(saved, own, opening_.folder, fabric_);
    if (!opening_.damage.empty()) {
      if (any_part([](SavedPart& part) { return part.irrevocable; })) {
        fail(
            fmt::format("{}. Other programs may have acted on it through a named stream, so the "
                        "checkpoint before cannot take its place",
                        opening_.damage));
      }
      if (fabric_.index() == 0) {
        warn(fmt::format("{}. Going on from checkpoint {}", opening_.damage, saved.number));
      }
    }
    LoadedLog loaded = load_logs(opening_.folder, saved, parts_, fabric_);
    if (saved.workers.size() == fabric_.peers()) {
      log_->go_on(saved.workers[fabric_.index()], std::move(loaded));
    }
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      Notes notes{{}, fabric_.index(), fabric_.peers()};
      for (const Manifest::Worker& worker : saved.workers) {
        notes.by_worker.emplace_back(worker.shares[i].note);
      }
      parts_[i].part->restore(notes);
    }
  }

  void begin() {
    begun_ = first_run_ = true;
    each_part([](SavedPart& part) { part.begin(); });
    go_on();
  }

  void pause(bool paused) {
    for (const auto& own : flow_->operators()) {
      own->pause(paused);
    }
    each_part([&](SavedPart& part) { part.pause(paused); });
  }

  void go_on() {
    flow_->frozen = false;
    pause(false);
  }

  void reply(Letter letter) {
    letter.round = order_.round;
    letters_.to_leader(letter);
    task_.reset();
  }

  void obey(const Letter& order) {
    order_ = order;
    task_ = order.subject;
    const bool stopping = (order.flags & Letter::kStopping) != 0;
    if (order.subject == Subject::ask) {
      Word time = 0;
      each_part([&](SavedPart& part) { time = std::max(time, part.unused_time().value_or(0)); });
      each_part([&](SavedPart& part) { part.stop_at(time); });
      reply({.value = time});
    } else if (order.subject == Subject::align) {
      each_part([&](SavedPart& part) { part.stop_at(order.value); });
      align_by_ = fabric_.now() + (stopping ? kLastAlignPatience : kAlignPatience);
    } else if (order.subject == Subject::settle) {
      flow_->frozen = false;
      pause(true);
    } else if (order.subject == Subject::save) {
      save(order.value, stopping);
    } else if (order.subject == Subject::committed) {
      committing_ = false;
      finished_ = (order.flags & Letter::kComplete) != 0;
      begun_ ? each_part([&](SavedPart& part) { part.committed(finished_); }) : begin();
    } else if (order.subject == Subject::give_up) {
      saved_activity_ = activity_;
      due_.reset();
      asked_ = false;
      go_on();
    } else {
      flow_->frozen = true;
      stopped_at_ = order.value;
      --folder_.unstopped;
      folder_.stopped = flow_->activator();
    }
  }

  void save(std::uint64_t number, bool stopping) {
    written_ = {};
    log_->save(number, parts_).write(written_);
    number_ = number + 1;
    saved_activity_ = activity_;
    due_.reset();
    asked_ = urgent_ = false;
    saved_complete_ = froze_complete_;
    committing_ = true;
    if (begun_ && !stopping) {
      go_on();
    }
  }

  void try_to_align() {
    const bool behind = any_part([&](SavedPart& part) { return !part.stop_at(order_.value); });
    if (!behind || alarm_.passed(align_by_, fabric_.now(), flow_->activator())) {
      reply({.flags = behind ? Letter::kFailed : 0});
    }
  }

  void try_to_freeze(bool idle, bool complete) {
    if (!idle || !flow_->deferred().empty() || flow_->progress.has_news() ||
        std::ranges::any_of(flow_->operators(), &Operator::blocked) ||
        any_part([](SavedPart& part) { return !part.settled(); })) {
      return;
    }
    std::uint32_t net_sent = 0;
    std::string stuck;
    for (const auto& edge : flow_->edges()) {
      if (edge->queued_bytes > edge->put_off_bytes) {
        return;  // Its operator waits for a timer, or for another thread.
      }
      stuck = stuck.empty() && !edge->empty() ? edge->consumer().label() : stuck;
      net_sent += edge->net_sent();
    }
    check_capabilities();
    flow_->frozen = true;
    activity_ = activity();
    froze_complete_ = complete;
    ByteWriter more;
    more.add(net_sent);
    more.add(stuck);
    reply({.value = frontiers(), .flags = complete ? Letter::kComplete : 0, .text = more.bytes});
    task_ = Subject::spoiled;
  }

  void check_capabilities() const {
    for (const auto& own : flow_->operators()) {
      if (own->reach == Reach::named_state && own->holds_capability() && !own->states) {
        refuse_checkpoints(*own,
                           "it keeps a capability outside its named state. Keep it in a "
                           "Notifications or a kit::PerTime from OperatorBuilder::state");
      }
    }
  }

  [[nodiscard]] std::uint64_t frontiers() const {
    std::uint64_t digest = 0;
    for (const auto& edge : flow_->edges()) {
      const TimeDomain& domain = flow_->tracker().domain(edge->location());
      std::uint64_t times = 0;  // Their order may differ between workers.
      edge->frontier().for_each(domain, [&](const Word* time) {
        times += 1 + (domain.one_encoding ? hash_bytes(time, domain.words * sizeof(Word))
                                          : millrace::hash(domain.to_string(time)));
      });
      digest = combine(digest, times);
    }
    return digest;
  }

  [[nodiscard]] std::uint64_t activity() const {
    std::uint64_t digest = frontiers();
    for (const auto& edge : flow_->edges()) {
      digest += edge->records_pulled;
    }
    each_part([&](SavedPart& part) { digest = combine(digest, part.progress()); });
    return digest;
  }

  // An idle worker sets no timer, so that a stall is still found.
  void ask_when_due(bool complete) {
    if (options_.stop && !asked_to_stop_ && options_.stop->requested()) {
      asked_to_stop_ = true;
      letters_.to_leader({.subject = Subject::wanted, .flags = Letter::kStopping});
    }
    if (asked_ || committing_ || finished_ || flow_->frozen) {
      return;
    }
    const Clock::time_point now = fabric_.now();
    if (!due_ && activity() != saved_activity_) {
      due_ = now + std::min(options_.every, Clock::time_point::max() - now);
    }
    if (urgent_ || (complete && !saved_complete_) ||
        (due_ && *due_ != Clock::time_point::max() &&
         alarm_.passed(*due_, now, flow_->activator()))) {
      asked_ = true;
      letters_.to_leader({.subject = Subject::wanted, .value = number_});
    }
  }

  SharedFolder& folder_;
  const CheckpointOptions& options_;
  Fabric& fabric_;
  Letterbox letters_;
  Opening opening_;
  Dataflow* flow_ = nullptr;
  std::vector<OwnedPart> parts_;
  std::optional<DiskQueue> queue_;
  std::optional<LogWriter> log_;
  std::optional<CheckpointLeader> leader_;
  Alarm alarm_;

  Letter order_;
  std::optional<Subject> task_;  // What it has yet to say about that.
  Clock::time_point align_by_;
  ByteWriter written_;

  std::uint64_t number_;        // Of the next checkpoint.
  std::uint64_t activity_ = 0;  // When it last froze.
  std::uint64_t saved_activity_ = 0;
  std::optional<Clock::time_point> due_;
  std::optional<std::uint64_t> stopped_at_;
  bool froze_complete_ = false;
  bool saved_complete_ = false;  // It is for the last worker that completes to ask again.
  bool begun_ = false;
  bool first_run_ = false;
  bool urgent_ = false;
  bool asked_ = false;
  bool asked_to_stop_ = false;
  bool committing_ = false;
  bool finished_ = false;
};

std::unique_ptr<Checkpoints> SharedFolder::open() {
  return std::make_unique<CheckpointMember>(*this);
}

}  // namespace

std::unique_ptr<CheckpointFolder> CheckpointFolder::make(WorkerCore& worker,
                                                         const CheckpointOptions& options) {
  return std::make_unique<SharedFolder>(worker, options);
}

}  // namespace millrace::detail
