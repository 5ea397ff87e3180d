// Inputs: how a worker's own code puts records into a dataflow.
#pragma once

#include <millrace/operators/input_core.hpp>

namespace millrace {
namespace detail {

template <class T, class Time>
class InputState final : public InputCore {
 public:
  void start() {
    add_initial_capability();
    capability = CapabilityAccess::make<Time>(*output_, TimestampTraits<Time>::minimum(), true);
    capability.downgrade(time);
  }

  void ship_rest() override {
    if (const Sealed batch = filler.seal(); batch.count != 0) {
      ship(encode(time).data(), batch.raw());
    }
  }
  void release() override {
    filler.seal();
    capability.drop();
  }

  void move_on(const Word* saved) override {
    if (saved == nullptr) {
      return capability.drop();
    }
    capability.downgrade(time = std::max(time, decode<Time>(saved)));
  }

  Filler<T> filler;
  Time time = TimestampTraits<Time>::minimum();
  Capability<Time> capability;
};

}  // namespace detail

/// One worker's end of a stream that `Scope::from` starts. It stays on that worker's thread; other
/// threads use a `Feeder`. A time is complete only when every worker's input has moved past it.
///
/// Once the dataflow has been cancelled, what is sent is dropped.
template <Record T, Timestamp Time = Epoch>
class Input {
 public:
  Input() = default;
  Input(Input&&) noexcept = default;
  /// Closes the input. During an exception it makes the dataflow fail instead.
  ~Input() {
    if (state_ && std::uncaught_exceptions() > exceptions_) {
      state_->abandon();
    } else if (state_) {
      state_->close_quietly();
    }
  }

  /// Sends a record at the current time: whole, as a view, or as one value for each field.
  ///
  /// When a batch fills, it may step the worker, and it waits while the dataflow has no room.
  /// Inside an operator it does neither.
  template <class... Args>
  [[gnu::always_inline]] void send(Args&&... args) {
    put(true, std::forward<Args>(args)...);
  }

  /// Sends a record unless the dataflow has no room. It may step the worker, and never waits.
  template <class... Args>
  [[nodiscard]] bool try_send(Args&&... args) {
    if (state_->full()) [[unlikely]] {
      state_->step();
      if (state_->full()) {
        return false;
      }
    }
    put(false, std::forward<Args>(args)...);
    return true;
  }

  /// Sends many records, waiting as `send` does. Inlined operators read trivially copyable ones
  /// where they lie.
  void send_all(std::span<const T> records) {
    if constexpr (detail::Flat<T>) {
      constexpr std::size_t kRun = std::max<std::size_t>(kBufferBytes / sizeof(T), 1);
      while (records.size() * 8 > kRun && state_->check_open()) {
        state_->ship_rest();
        const std::span<const T> run = records.first(std::min(records.size(), kRun));
        records = records.subspan(run.size());
        state_->ship(detail::encode(time()).data(),
                     {std::as_bytes(run).data(), run.size_bytes(), run.size(), nullptr});
        state_->pace(true);
      }
    }
    for (const T& record : records) {
      send(record);
    }
  }

  /// Promises that no more records come at times before `time`, and sends at `time` from now on.
  void advance_to(const Time& time) {
    if (!less_equal(state_->time, time)) [[unlikely]] {
      detail::fail_time_backwards(detail::kDomain<Time>, detail::encode(state_->time).data(),
                                  detail::encode(time).data());
    }
    if (state_->attached() && state_->check_open()) {
      const bool had_records = !state_->filler.empty();
      state_->ship_rest();
      if (state_->capability) {
        state_->capability.downgrade(time);
      }
      state_->time = time;
      if (had_records) {
        state_->pace(true);
      }
    }
    state_->time = time;
  }

  /// Where to go on from: `time()`, which a checkpoint may have moved on. Send all of that time, in
  /// the same order as before; what the checkpoint has of it is dropped. It is nothing if the input
  /// had been closed. With checkpoints, call it once the dataflow is built, before anything is
  /// sent.
  std::optional<Time> resume() { return state_->resume() ? std::optional(time()) : std::nullopt; }

  /// The time at which records are sent.
  [[nodiscard]] const Time& time() const { return state_->time; }

  /// Promises that no more records come at all.
  void close() { state_->close(); }

 private:
  friend class Scope<Time>;

  template <class... Args>
  [[gnu::always_inline]] void put(bool wait, Args&&... args) {
    State& state = *state_;
    const auto ship = [&state, wait](const detail::Sealed& full) {
      state.ship(detail::encode(state.time).data(), full.raw());
      state.pace(wait);
    };
    state.filler.put(state, ship, std::forward<Args>(args)...);
  }

  using State = detail::InputState<T, Time>;
  std::shared_ptr<State> state_ = std::make_shared<State>();
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace millrace
