// When a watermark with an idle time follows the others. One worker's watermark operators in one
// dataflow share a watch, and the workers' watches talk on a channel of their own.
//
// A watermark is led by its own copies on other workers, and by those whose streams meet its own.
// Once it is behind them and has had no record for a moment, it asks everyone who can send it
// records to wait for the idle time and then answer. If no record has come by the last answer, it
// is idle until one does.
//
// Each waits by a clock that stands still while an operator before the watermark is out of credit,
// and does not answer while records are stuck in a queue there. So a source that is held back is
// not idle, and neither is one whose worker is stuck.
#include <millrace/dataflow/worker_core.hpp>
#include <millrace/operators/watermark.hpp>

#include <algorithm>

namespace millrace::detail {
namespace {

constexpr int kMomentsInIdleTime = 8;

/// Counts the time in which no operator has a reason to wait for credit.
class FreeClock {
 public:
  [[nodiscard]] bool stopped() const { return reasons_ != 0; }
  [[nodiscard]] Clock::time_point read(Clock::time_point now) const {
    return (stopped() ? stopped_at_ : now) - lost_;
  }
  void change(int reasons, Clock::time_point now) {
    lost_ = now - read(now);
    stopped_at_ = now;
    reasons_ += reasons;
  }

 private:
  int reasons_ = 0;
  Clock::time_point stopped_at_;
  Clock::duration lost_{};
};

}  // namespace

class IdleWatch final : public BlockingListener {
 public:
  explicit IdleWatch(Dataflow& flow) : flow_(flow), fabric_(flow.fabric()) {}
  IdleWatch(const IdleWatch&) = delete;
  IdleWatch& operator=(const IdleWatch&) = delete;
  ~IdleWatch() {
    if (channel_) {
      flow_.worker().scheduler.stop_listening(*channel_);
      fabric_.close_channel(*channel_);
    }
  }

  std::size_t add(Operator& own, Location on_time, Ticks least,
                  std::optional<Clock::duration> idle) {
    if (idle && !channel_) {
      channel_ = fabric_.open_channel();
      flow_.worker().scheduler.listen(*channel_, [this](const Header& header, Message& message) {
        hear(header, load<Note>(message.body().data()));
      });
    }
    members_.push_back({&own, on_time, idle, least, least});
    return members_.size() - 1;
  }

  Ticks after_run(std::size_t number, bool had_records, Ticks mark) {
    if (!channel_) {
      return mark;
    }
    connect();
    Member& own = members_[number];
    if (had_records && !own.followers.empty()) {
      own.unshared |= mark > own.greatest;
      raise(own, mark);
    }
    share(number);
    if (!own.idle) {
      return mark;
    }
    const Clock::time_point now = fabric_.now();
    if (had_records) {
      own.last_record = now;
      own.state = State::active;
    }
    if (own.state == State::active && mark < own.leading) {
      ask(number, now);
    }
    answer(number, now);
    return own.state == State::idle ? std::max(mark, own.leading) : mark;
  }

  void blocking_changed(const Operator& blocked, int change) override {
    for (Member& member : members_) {
      if (std::ranges::count(member.upstream, &blocked) != 0) {
        member.clock.change(change, fabric_.now());
        if (!member.clock.stopped() && !member.questions.empty()) {
          member.own->activator.activate();
        }
      }
    }
  }

 private:
  enum class State : std::uint8_t { active, asking, idle };
  enum class Topic : std::uint64_t {  // NOLINT(performance-enum-size): a note has no padding.
    mark,
    question,
    answer
  };

  struct Note {
    Ticks value;  // A watermark, or the number of a question.
    std::uint64_t member;
    Topic topic;
  };

  struct Question {
    std::size_t asker;
    Ticks number;
    Clock::time_point due;  // By the free clock.
  };

  struct Member {
    Operator* own;
    Location on_time;
    std::optional<Clock::duration> idle;
    Ticks greatest;  // Of its watermarks on all workers.
    Ticks leading;   // The same over those that lead it.
    bool unshared = false;
    Vec<Member*> followers;

    Vec<Operator*> upstream;  // With itself.
    bool fed_by_others = false;
    FreeClock clock;
    std::optional<std::uint64_t> pulled_before;  // From queues upstream that were not empty.
    Vec<Question> questions;                     // By when they are due.

    State state = State::active;
    Clock::time_point last_record;
    Ticks question = 0;
    std::size_t unanswered = 0;
    Clock::time_point alarm;
  };

  // The graph is complete only when something first runs.
  void connect() {
    if (std::exchange(connected_, true)) {
      return;
    }
    const Tracker& tracker = flow_.tracker();
    std::vector<std::vector<bool>> reached;
    reached.reserve(members_.size());
    for (const Member& member : members_) {
      reached.push_back(tracker.reached_from(member.on_time));
    }
    for (std::size_t i = 0; i < members_.size(); ++i) {
      if (!members_[i].idle) {
        continue;
      }
      watch_upstream(members_[i]);
      for (std::size_t j = 0; j < members_.size(); ++j) {
        const bool apart =
            std::ranges::equal(reached[i], reached[j], [](bool a, bool b) { return !(a && b); });
        if (!apart &&
            &tracker.domain(members_[i].on_time) == &tracker.domain(members_[j].on_time)) {
          members_[j].followers.push_back(&members_[i]);
        }
      }
    }
  }

  void watch_upstream(Member& member) {
    member.upstream = {member.own};
    for (std::size_t i = 0; i < member.upstream.size(); ++i) {
      Operator& next = *member.upstream[i];
      next.reports_blocking = true;
      member.clock.change(
          static_cast<int>(next.edges_over_credit + next.paused_readers + (next.paused ? 1 : 0)),
          fabric_.now());
      for (const Edge* input : next.inputs) {
        member.fed_by_others |= input->remote();
        for (Operator* producer : input->throttled) {
          if (std::ranges::count(member.upstream, producer) == 0) {
            member.upstream.push_back(producer);
          }
        }
      }
    }
  }

  static void raise(Member& member, Ticks mark) {
    member.greatest = std::max(member.greatest, mark);
    for (Member* follower : member.followers) {
      if (mark > follower->leading) {
        follower->leading = mark;
        follower->own->activator.activate();
      }
    }
  }

  void share(std::size_t number) {
    Member& own = members_[number];
    if (!own.unshared) {
      return;
    }
    // A worker that reads nothing must not make these pile up. But the last run is the last chance.
    if (fabric_.congested() && !own.own->inputs[0]->frontier().empty()) {
      return wake_at(own, fabric_.now() + flow_.tuning().patience);
    }
    own.unshared = false;
    tell_all({own.greatest, number, Topic::mark});
  }

  void tell_all(const Note& note) {
    fabric_.broadcast({*channel_}, std::as_bytes(std::span(&note, 1)));
  }

  void wake_at(Member& member, Clock::time_point time) {
    if (member.alarm <= fabric_.now() || time < member.alarm) {
      member.own->activator.activate_at(member.alarm = time);
    }
  }

  void ask(std::size_t number, Clock::time_point now) {
    Member& own = members_[number];
    const Clock::time_point from = own.last_record + *own.idle / kMomentsInIdleTime;
    if (now < from || (own.fed_by_others && fabric_.congested())) {
      return wake_at(own, now < from ? from : now + flow_.tuning().patience);
    }
    own.state = State::asking;
    own.unanswered = own.fed_by_others ? fabric_.peers() : 1;
    note_question(own, fabric_.index(), ++own.question);
    if (own.fed_by_others) {
      tell_all({own.question, number, Topic::question});
    }
  }

  void note_question(Member& own, std::size_t asker, Ticks number) {
    std::erase_if(own.questions, [=](const Question& old) { return old.asker == asker; });
    own.questions.push_back({asker, number, own.clock.read(fabric_.now()) + *own.idle});
  }

  /// Whether records wait in a queue before it, which has not been seen to move.
  static bool has_stuck_records(Member& own) {
    std::optional<std::uint64_t> pulled;
    for (const Operator* before : own.upstream) {
      for (const Edge* input : before->inputs) {
        if (input->queued_bytes > input->put_off_bytes) {
          pulled = pulled.value_or(0) + input->records_pulled;
        }
      }
    }
    const auto before = std::exchange(own.pulled_before, pulled);
    return pulled && before.value_or(*pulled) == *pulled;
  }

  void answer(std::size_t number, Clock::time_point now) {
    Member& own = members_[number];
    if (own.state != State::asking) {
      std::erase_if(own.questions,
                    [this](const Question& old) { return old.asker == fabric_.index(); });
    }
    if (own.questions.empty() || own.clock.stopped()) {
      return;
    }
    const Clock::time_point free = own.clock.read(now);
    if (own.questions[0].due <= free && has_stuck_records(own)) {
      return wake_at(own, now + std::max(*own.idle / kMomentsInIdleTime, flow_.tuning().patience));
    }
    std::erase_if(own.questions, [&](const Question& question) {
      if (question.due > free) {
        return false;
      }
      if (question.asker == fabric_.index()) {
        note_answer(own, question.number);
      } else {
        const Note note{question.number, number, Topic::answer};
        fabric_.send(question.asker, {*channel_}, {},
                     fabric_.pool().copy(std::as_bytes(std::span(&note, 1))));
      }
      return true;
    });
    if (!own.questions.empty()) {
      wake_at(own, now + (own.questions[0].due - free));
    }
  }

  static void note_answer(Member& own, Ticks number) {
    if (own.state == State::asking && number == own.question && --own.unanswered == 0) {
      own.state = State::idle;
      own.own->activator.activate();
    }
  }

  void hear(const Header& header, const Note& note) {
    if (!flow_.running() || note.member >= members_.size()) {
      return;  // The workers may have built different graphs, which the dataflow reports.
    }
    connect();
    Member& own = members_[note.member];
    if (note.topic == Topic::mark) {
      raise(own, note.value);
    } else if (note.topic == Topic::answer) {
      note_answer(own, note.value);
    } else if (own.idle) {
      note_question(own, header.source, note.value);
      own.own->activator.activate();
    }
  }

  Dataflow& flow_;
  Fabric& fabric_;
  std::optional<std::uint32_t> channel_;  // If any member has an idle time.
  Vec<Member> members_;
  bool connected_ = false;
};

WatermarkTie::WatermarkTie(const StreamCore& on_time, Ticks least,
                           std::optional<Clock::duration> idle) {
  Dataflow& flow = on_time.scope.building();
  watch_ = std::static_pointer_cast<IdleWatch>(flow.blocking_listener.lock());
  if (!watch_) {
    flow.blocking_listener = watch_ = std::make_shared<IdleWatch>(flow);
  }
  number_ = watch_->add(*on_time.producers[0], on_time.location, least, idle);
}

Ticks WatermarkTie::after_run(bool had_records, Ticks mark) {
  return watch_->after_run(number_, had_records, mark);
}

}  // namespace millrace::detail
