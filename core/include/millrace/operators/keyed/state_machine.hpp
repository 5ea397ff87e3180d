// A state for each key, which sees that key's records and its timer in order of time.
//
// A record is handled as soon as all earlier times are complete, and kept until then. A timer fires
// once its own time is complete too.
#pragma once

#include <millrace/operators/operator_builder.hpp>
#include <millrace/state/pace.hpp>
#include <millrace/state/per_time.hpp>
#include <millrace/state/table.hpp>
#include <millrace/state/timers.hpp>

namespace millrace {
namespace detail {

template <class T, class KeyOf, class Context, class OnRecord, class OnTimer>
class StateMachine;

[[noreturn]] void fail_timer_too_early(const std::string& wanted, const std::string& now);

}  // namespace detail

/// One key of a state machine, as its functions get it. It is valid until the function returns.
template <Record Key, std::default_initializable State, Record Out, Timestamp Time = Epoch>
class KeyContext {
 public:
  KeyContext(const KeyContext&) = delete;
  KeyContext& operator=(const KeyContext&) = delete;

  /// The key.
  [[nodiscard]] const Key& key() const { return *key_; }
  /// Its state, which starts as `State{}`.
  [[nodiscard]] State& state() const { return *state_; }
  /// The time of the record or of the timer.
  [[nodiscard]] const Time& time() const { return time_; }
  /// Whether the input has ended. All timers then fire, so one that repeats should stop.
  [[nodiscard]] bool input_ended() const { return input_ended_; }

  /// Sends a record at `time()`: whole, as a view, or as one value for each field.
  template <class... Args>
  void give(Args&&... args) {
    session_->give(std::forward<Args>(args)...);
  }

  /// Sets the key's one timer, or moves it. It fires after all records of its time, which must not
  /// be before `time()`, and must be after it if a timer is firing.
  void set_timer(const Time& due) {
    if (due < time_ || (due == time_ && firing_)) [[unlikely]] {
      detail::fail_timer_too_early(to_string(due), to_string(time_));
    }
    timer_ = due;
  }
  /// Removes the timer, if there is one.
  void cancel_timer() { timer_.reset(); }

  /// Forgets the key, its state and its timer once the function returns. A state with a `clear`
  /// method is emptied by that, and its memory serves another key.
  void drop() { dropped_ = true; }

 private:
  template <class, class, class, class, class>
  friend class detail::StateMachine;
  KeyContext() = default;

  const Key* key_ = nullptr;
  State* state_ = nullptr;
  Session<Out, Time>* session_ = nullptr;
  Time time_{};
  std::optional<Time> timer_;
  bool firing_ = false;
  bool input_ended_ = false;
  bool dropped_ = false;
};

namespace detail {

struct DropKey {
  void operator()(auto& context) const { context.drop(); }
};

template <class T, class KeyOf, class Key, class State, class Out, class Time, class OnRecord,
          class OnTimer>
class StateMachine<T, KeyOf, KeyContext<Key, State, Out, Time>, OnRecord, OnTimer> {
 public:
  StateMachine(OperatorBuilder<Time>& builder, KeyOf key_of, OnRecord on_record, OnTimer on_timer)
      : key_of_(std::move(key_of)),
        on_record_(std::move(on_record)),
        on_timer_(std::move(on_timer)),
        slots_(builder.template listed_state<Slots>("keys")),
        early_(builder.template listed_state<kit::PerTime<Time, kit::Store<T>>>("early records")),
        timers_(builder.template listed_state<Timers<Time>>("timers")) {
    keep_state<Time>(builder.own(), {"keys", Reach::all_times},
                     Keeper{builder.own(), key_of_, slots_, early_, timers_});
  }

  void operator()(InputPort<T, Time>& input, OutputPort<Out, Time>& output) {
    input_ended_ = input.frontier().empty();
    if (catch_up(input, output)) {
      for (auto& batch : input) {
        read(batch, input.frontier().reached(batch.time()), output);
      }
    }
    timers_.settle();
  }

 private:
  using Context = KeyContext<Key, State, Out, Time>;
  struct Slot {
    State state{};
    std::optional<Time> timer;
  };
  using Slots = kit::Table<Key, Slot, kit::Erase::allowed>;

  struct Keeper {
    using Form = ValueForm<State>;
    using Entry = SavedEntry<Slots, std::pair<typename Form::type, std::optional<Time>>>;
    using Series = Types<Entry, T>;

    void save(Saving& saving) {
      save_table<Entry>(saving, 0, slots, [this](std::uint32_t index) {
        const Slot& slot = slots.value(index);
        return std::pair<const State&, const std::optional<Time>&>(slot.state, slot.timer);
      });
      save_times<Time>(saving, early,
                       [&](kit::Store<T>& own) { save_list(saving, 1, own.list()); });
    }
    void load(const Piece& piece) {
      if (piece.series == 1) {
        load_list<T>(piece, state_of<Time>(piece, early, owner), key_of);
        return;
      }
      load_table<Entry>(
          piece, [this]() -> Slots& { return slots; },
          [](Slot& slot, const auto& saved) {
            Form::set(slot.state, saved.first);
            slot.timer = saved.second;
          });
    }
    void restore(Notes& /*notes*/) {
      const auto start = restored_capability<Time>(owner);
      slots.for_each([&](std::uint32_t index) {
        if (const std::optional<Time>& timer = slots.value(index).timer) {
          timers.add({*timer, index}, start);
        }
      });
    }

    const Operator& owner;
    KeyOf key_of;
    Slots& slots;
    kit::PerTime<Time, kit::Store<T>>& early;
    Timers<Time>& timers;
  };

  /// Handles the kept records and the timers whose turn has come. Returns false if it has paused.
  bool catch_up(const InputPort<T, Time>& input, OutputPort<Out, Time>& output) {
    kit::Pace pace(output);
    const auto replay = [&](const Capability<Time>& now, kit::Store<T>& records,
                            std::size_t& done) {
      auto session = output.at(now);
      for (; done < records.size(); ++done) {
        if (pace.pause()) {
          return false;
        }
        handle(records[done], now, session);
      }
      return true;
    };
    while (true) {
      if (!early_.empty() && (timers_.empty() || early_.first() <= timers_.next_time())) {
        if (!input.frontier().reached(early_.first())) {
          return true;
        }
        if (!early_.finish(early_.first(), replay)) {
          return false;
        }
      } else if (timers_.empty() || !input.complete(timers_.next_time())) {
        return true;
      } else if (pace.pause()) {
        return false;
      } else {
        const std::uint32_t index = timers_.pop();
        slots_.value(index).timer.reset();
        auto session = output.at(timers_.capability());
        call(on_timer_, index, timers_.capability(), session, true);
      }
    }
  }

  void read(const Received<T, Time>& batch, bool its_turn, OutputPort<Out, Time>& output) {
    if (its_turn) {
      const Capability<Time> now = output.retain(batch);
      auto session = output.at(now);
      for (const auto& record : batch) {
        handle(record, now, session);
      }
    } else {
      kit::Store<T>& store = early_.at(batch.time(), output, batch);
      for (std::size_t i = 0; i < batch.size(); ++i) {
        store.add(batch, i);
      }
    }
  }

  void handle(Argument<T> record, const Capability<Time>& now, Session<Out, Time>& session) {
    call([&](Context& context) { on_record_(context, record); }, slots_.add(key_of_(record)).index,
         now, session, false);
  }

  void call(auto&& function, std::uint32_t index, const Capability<Time>& now,
            Session<Out, Time>& session, bool firing) {
    Slot& slot = slots_.value(index);
    Context context;
    context.key_ = &slots_.key(index);
    context.state_ = &slot.state;
    context.session_ = &session;
    context.time_ = now.time();
    context.timer_ = slot.timer;
    context.firing_ = firing;
    context.input_ended_ = input_ended_;
    function(context);

    if (context.dropped_) {
      context.timer_.reset();
      detail::reset(slot.state);
      slots_.erase(index);
    }
    if (context.timer_ != slot.timer) {
      if (slot.timer) {
        timers_.remove({*slot.timer, index});
      }
      if (context.timer_) {
        timers_.add({*context.timer_, index}, now);
      }
      slot.timer = context.timer_;
    }
  }

  KeyOf key_of_;
  OnRecord on_record_;
  OnTimer on_timer_;
  Slots& slots_;  // An erased slot is left as a new key needs it.
  kit::PerTime<Time, kit::Store<T>>& early_;
  Timers<Time>& timers_;
  bool input_ended_ = false;
};

}  // namespace detail
}  // namespace millrace
