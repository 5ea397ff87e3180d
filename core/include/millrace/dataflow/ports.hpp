// What an operator's logic reads from and sends on. Ports belong to their operator, stay where they
// are for its whole life, and are used only while it runs.
#pragma once

#include <millrace/dataflow/capability.hpp>
#include <millrace/dataflow/wiring.hpp>

#include <iterator>

namespace millrace {

template <Record T, Timestamp Time>
class Stream;
template <Timestamp Time>
class OperatorBuilder;
template <Record T, Timestamp Time>
class OutputPort;

namespace detail {

[[noreturn]] void fail_port(const Operator& owner, std::string_view problem);

/// Where and when a batch was pulled.
struct Receipt {
  const Operator* reader = nullptr;
  std::uint32_t input = 0;
  std::uint64_t activation = 0;
};

}  // namespace detail

/// A batch with its time. Until its operator returns, it also is the right to send at that time.
/// The records may be kept for longer; the right must be retained as a `Capability`.
template <Record T, Timestamp Time = Epoch>
class Received : public Batch<T> {
 public:
  /// @private For the runtime.
  Received(Batch<T> batch, const Time& time, const detail::Receipt& receipt)
      : Batch<T>(std::move(batch)), time_(time), receipt_(receipt) {}

  /// The time of all its records.
  [[nodiscard]] const Time& time() const { return time_; }

 private:
  template <Record, Timestamp>
  friend class OutputPort;

  Time time_;
  detail::Receipt receipt_;
};

/// An operator's input. `for (auto& batch : input)` pulls batches until `next` gives none.
template <Record T, Timestamp Time = Epoch>
class InputPort {
 public:
  /// @private For the runtime.
  explicit InputPort(detail::Edge& edge) : edge_(&edge) {}
  InputPort(const InputPort&) = delete;
  InputPort& operator=(const InputPort&) = delete;

  /// The next batch. There is none while the operator's outputs are out of credit; it is run again
  /// when they have some.
  std::optional<Received<T, Time>> next() {
    const std::unique_ptr<detail::Queued> item = edge_->pull();
    if (!item) {
      return std::nullopt;
    }
    const detail::Operator& reader = edge_->consumer();
    return Received<T, Time>({std::move(item->batch.buffer), item->batch.count},
                             detail::decode<Time>(item->time.data()),
                             {&reader, edge_->port(), reader.activation});
  }

  /// The earliest times that may still arrive. It does not move while the operator runs.
  [[nodiscard]] Frontier<Time> frontier() const { return Frontier<Time>(edge_->frontier()); }
  /// Whether no more records of `time` will arrive.
  [[nodiscard]] bool complete(const Time& time) const { return frontier().complete(time); }

  /// Lets the senders go on although what has arrived stays unread; it then counts as the
  /// operator's state. This happens by itself when an operator reads nothing and waits for no
  /// timer, credit or other thread.
  void put_off() { edge_->put_off(); }

  /// Whether the operator's outputs are out of credit, so that it should return soon.
  [[nodiscard]] bool throttled() const { return edge_->consumer().blocked(); }
  /// Runs this operator again, at once or by a timer.
  [[nodiscard]] const Activator& activator() const { return edge_->consumer().activator; }

  /// For a range-based `for`. Moving on drops the batch before it pulls the next.
  class Iterator {
   public:
    explicit Iterator(InputPort& port) : port_(&port), batch_(port.next()) {}
    Received<T, Time>& operator*() { return *batch_; }
    void operator++() {
      batch_.reset();
      batch_ = port_->next();
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }

   private:
    InputPort* port_;
    std::optional<Received<T, Time>> batch_;
  };
  Iterator begin() { return Iterator(*this); }
  std::default_sentinel_t end() { return {}; }

 private:
  friend class OperatorBuilder<Time>;

  detail::Edge* edge_;
};

/// Sends records on one output at one time. Do not keep it past the operator's return.
template <Record T, Timestamp Time = Epoch>
class Session {
 public:
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  /// Sends a record, given whole, as a view, or as one value for each field.
  template <class... Args>
  [[gnu::always_inline]] void give(Args&&... args) {
    port_->move_to(time_);
    port_->put(std::forward<Args>(args)...);
  }

  /// Sends each item of a range. Trivially copyable records from an array or a view of one go in
  /// bulk. The range must not itself send.
  template <std::ranges::input_range Range>
  [[gnu::always_inline]] void give_all(Range&& records) {
    port_->move_to(time_);
    if constexpr (detail::Flat<T> && std::ranges::random_access_range<Range> &&
                  std::ranges::sized_range<Range>) {
      port_->filler_.put_many(*port_, port_->shipper(), std::ranges::begin(records),
                              std::ranges::size(records));
    } else {
      for (auto&& record : records) {
        port_->put(std::forward<decltype(record)>(record));
      }
    }
  }

  /// Sends a whole batch without copying it.
  void give_batch(Batch<T> batch) {
    port_->move_to(time_);
    port_->flush();
    const std::size_t count = batch.size();
    port_->ship({std::move(batch).buffer(), count});
  }

 private:
  friend class OutputPort<T, Time>;
  Session(OutputPort<T, Time>& port, const Time& time) : port_(&port), time_(time) {}

  OutputPort<T, Time>* port_;
  Time time_;
};

/// An operator's output.
template <Record T, Timestamp Time = Epoch>
class OutputPort final : private detail::OutputBase,
                         private detail::Flushable,
                         private BufferSource {
 public:
  /// A session at the capability's time. It must be one of this output.
  Session<T, Time> at(const Capability<Time>& capability) {
    if (detail::CapabilityAccess::output_of(capability) != this) [[unlikely]] {
      detail::fail_port(owner(), capability ? "used a capability of another output; each output "
                                              "needs its own, from retain"
                                            : "used an empty capability");
    }
    return {*this, capability.time()};
  }

  /// A session at the batch's time, plus the delay that was declared from its input, if any.
  template <Record U>
  Session<T, Time> at(const Received<U, Time>& batch) {
    return {*this, earliest(batch)};
  }

  /// A capability for the time at which `at(batch)` would send.
  template <Record U>
  [[nodiscard]] Capability<Time> retain(const Received<U, Time>& batch) {
    return detail::CapabilityAccess::make<Time>(*this, earliest(batch));
  }

  /// A capability for `time`, which must not be before that.
  template <Record U>
  [[nodiscard]] Capability<Time> retain(const Received<U, Time>& batch, const Time& time) {
    if (const Time least = earliest(batch); !less_equal(least, time)) {
      detail::fail_port(owner(), "asked for time " + to_string(time) +
                                     ", but this batch allows nothing before " + to_string(least));
    }
    return detail::CapabilityAccess::make<Time>(*this, time);
  }

  /// Whether the operator's outputs are out of credit. It should then return; it is run again when
  /// they have some.
  [[nodiscard]] bool throttled() const { return owner().blocked(); }
  /// Runs this operator again, at once or by a timer.
  [[nodiscard]] const Activator& activator() const { return owner().activator; }

 private:
  friend class OperatorBuilder<Time>;
  friend class Session<T, Time>;

  using OutputBase::OutputBase;

  template <Record U>
  Time earliest(const Received<U, Time>& batch) const {
    const detail::Receipt& receipt = batch.receipt_;
    if (receipt.reader != &owner() || receipt.activation != owner().activation) [[unlikely]] {
      detail::fail_port(owner(),
                        "used a batch from an earlier run as the right to send; keep a "
                        "capability from retain(batch) instead");
    }
    if (receipt.input >= paths_.size()) [[likely]] {
      return batch.time();
    }
    const auto& path = paths_[receipt.input];
    const auto time = path ? TimestampTraits<Time>::results_in(*path, batch.time()) : std::nullopt;
    if (!time) {
      detail::fail_port(owner(), "has no path from this batch's input and time to this output");
    }
    return *time;
  }

  void move_to(const Time& time) {
    if (time != time_) [[unlikely]] {
      flush();
      time_ = time;
    }
  }
  struct Shipper {
    OutputPort* port;
    void operator()(detail::Sealed full) const { port->ship(std::move(full)); }
  };
  Shipper shipper() { return {this}; }
  template <class... Args>
  [[gnu::always_inline]] void put(Args&&... args) {
    filler_.put(*this, shipper(), std::forward<Args>(args)...);
  }
  void ship(detail::Sealed batch) {
    if (batch.count != 0) {
      readers.push(detail::encode(time_).data(), batch.raw());
    }
  }
  void flush() override { ship(filler_.seal()); }
  Buffer acquire(std::size_t bytes) override {
    owner().dataflow.flush_later(*this);
    return readers.acquire(owner().dataflow.fabric().pool(), bytes);
  }

  Time time_{};
  detail::Filler<T> filler_;
  // For each input; those past the end have the default, which does not advance time.
  detail::Vec<std::optional<Summary<Time>>> paths_;
};

}  // namespace millrace
