// Feeders: how threads that are not workers put records into a dataflow.
//
// A feeder owns a few parcels. Its thread fills them and queues them for the worker, which sends
// the records on and queues the parcels back; when none is back, the thread waits.
#pragma once

#include <millrace/operators/feeder_link.hpp>
#include <millrace/operators/operator_builder.hpp>

namespace millrace {

/// An input for another thread, from `Scope::from`. Hand it to that thread only after the dataflow
/// has been built. One thread at a time may use it, and it may outlive the worker.
///
/// Records travel when a batch is full, and at `flush`, `advance_to` and `close`. The dataflow does
/// not end until the feeder is closed. Once the dataflow is gone, what is sent is dropped.
template <Record T, Timestamp Time = Epoch>
class Feeder {
 public:
  Feeder() = default;
  Feeder(Feeder&&) noexcept = default;
  /// Closes the feeder. During an exception it makes the dataflow fail instead.
  ~Feeder() {
    if (state_ && state_->link->attached()) {
      finish(std::uncaught_exceptions() > exceptions_);
    }
  }

  /// Sends a record at the current time: whole, as a view, or as one value for each field. It waits
  /// while the dataflow has no room, so do not call it on the worker's own thread.
  template <class... Args>
  [[gnu::always_inline]] void send(Args&&... args) {
    state_->filler.put(
        *state_->link, [this](detail::Sealed full) { post(std::move(full)); },
        std::forward<Args>(args)...);
  }

  /// Sends a record unless that might have to wait.
  template <class... Args>
  [[nodiscard]] bool try_send(Args&&... args) {
    return state_->link->has_spare() && (send(std::forward<Args>(args)...), true);
  }

  /// Hands the worker what has been sent.
  void flush() { post(state_->filler.seal()); }

  /// Promises that no more records come at times before `time`, and sends at `time` from now on.
  void advance_to(const Time& time) {
    if (!less_equal(state_->time, time)) {
      detail::fail_time_backwards(detail::kDomain<Time>, detail::encode(state_->time).data(),
                                  detail::encode(time).data());
    }
    detail::Sealed rest = state_->filler.seal();
    state_->link->post(std::move(rest), detail::encode(time));
    state_->time = time;
  }

  /// The time at which records are sent.
  [[nodiscard]] const Time& time() const { return state_->time; }
  /// Whether the dataflow still reads. It is false once that was cancelled or has failed.
  [[nodiscard]] bool connected() const { return state_->link->connected(); }

  /// Promises that no more records come at all.
  void close() { finish(false); }

 private:
  friend class Scope<Time>;

  struct State {
    std::shared_ptr<detail::FeederLink> link = std::make_shared<detail::FeederLink>();
    detail::Filler<T> filler;
    Time time = TimestampTraits<Time>::minimum();
  };

  void post(detail::Sealed batch) {
    if (batch.count != 0) {
      state_->link->post(std::move(batch), detail::encode(state_->time));
    }
  }
  void finish(bool failed) {
    flush();
    state_->link->close(failed);
  }

  Stream<T, Time> attach(const Scope<Time>& scope, Name name) {
    OperatorBuilder<Time> builder(scope, std::move(name));
    auto output = builder.template output<T>();
    state_->link->attach(builder.remote_activator());
    builder.build([reader = detail::FeederReader(state_->link), &port = output.port,
                   capability = builder.capability(output.port),
                   &pool = scope.worker().fabric().pool()]() mutable {
      const auto pass_on = [&](const detail::RawBatch& batch, const detail::Word* next_time) {
        auto session = port.at(capability);
        if constexpr (detail::Boxed<T>) {
          for (const T& record : detail::records_of<T>(batch)) {
            session.give(std::move(const_cast<T&>(record)));
          }
        } else {
          session.give_batch({pool.copy({batch.data, batch.bytes}), batch.count});
        }
        capability.downgrade(detail::decode<Time>(next_time));
        return !port.throttled();
      };
      if (!reader.read(pass_on)) {
        capability.drop();
      }
    });
    return output.stream;
  }

  std::unique_ptr<State> state_ = std::make_unique<State>();
  int exceptions_ = std::uncaught_exceptions();
};

}  // namespace millrace
