// What an operator's logic reads from and sends on. Ports belong to their operator, stay where they
// are for its whole life, and are used only while it runs.
#pragma once

#include <millrace/dataflow/capability.hpp>
#include <millrace/dataflow/wiring.hpp>

#include <iterator>

namespace millrace {

namespace detail {

/// Where and when a batch was pulled.
struct Receipt {
  const Operator* reader = nullptr;
  std::uint32_t input = 0;
  std::uint64_t activation = 0;
};

/// The edge's next batch, with its time and its receipt. It has no records if there is none.
Sealed pull(Edge& edge, Word* time, Receipt& receipt);

/// The part of an `OutputPort` that needs no types.
class OutputCore : public OutputBase, private Flushable, private BufferSource {
 public:
  /// How an input reaches it: with no delay if there is no map.
  struct Path {
    const TimeMap* map;
    bool exists;
  };

  OutputCore(Operator& owner, Location location);
  ~OutputCore() override;

  /// For `append`.
  struct Renew {
    OutputCore& output;
    void operator()(const std::size_t* need) const { output.renew(need); }
  };
  void renew(const std::size_t* need);
  void flush() final;
  void ship(Sealed batch) const;

  /// Turns the time of a batch into the earliest at which that allows it to send.
  void earliest(const Receipt& receipt, Word* time) const {
    if (receipt.reader != &owner() || receipt.activation != owner().activation ||
        receipt.input < paths.size()) [[unlikely]] {
      follow_path(receipt, time);
    }
  }
  /// Throws unless a batch of time `sent` allows it to send at `wanted`.
  void check_allowed(const Receipt& receipt, const Word* sent, const Word* wanted) const;
  [[noreturn]] void fail_capability(bool held) const;

  SmallVec<Path> paths;  // For each input; those past the end have no delay.

 protected:
  /// `time` is that of the records in `filler`.
  void use(FillerCore& filler, const Word* time) {
    core_filler_ = &filler;
    core_time_ = time;
  }

 private:
  void follow_path(const Receipt& receipt, Word* time) const;
  Buffer acquire(std::size_t bytes) final;

  FillerCore* core_filler_ = nullptr;
  const Word* core_time_ = nullptr;
  std::uint8_t time_words_;
  // After a small batch of flat records, the next starts in a buffer of that size, and can be
  // queued as it is.
  bool in_small_buffer_ = false;
  std::uint16_t small_bytes_ = 0;
};

}  // namespace detail

template <Record T, Timestamp Time>
class OutputPort;

/// A batch with its time. Until its operator returns, it also is the right to send at that time.
/// The records may be kept for longer; the right must be retained as a `Capability`.
template <Record T, Timestamp Time = Epoch>
class Received : public Batch<T> {
 public:
  /// The time of all its records.
  [[nodiscard]] const Time& time() const { return time_; }

  /// @private For the runtime: it drops its records, and takes the edge's next if there are any.
  [[gnu::noinline]] bool pull(detail::Edge& edge) {
    Batch<T>& batch = *this;
    batch = {};
    if (edge.empty() && !edge.remote() && edge.consumer().activation % 2 != 0) {
      return false;
    }
    detail::TimeWords<Time> words{};
    detail::Sealed next = detail::pull(edge, words.data(), receipt_);
    batch = {std::move(next.buffer), next.count};
    time_ = detail::decode<Time>(words.data());
    return next.count != 0;
  }
  /// @private For the runtime.
  [[nodiscard]] const detail::Receipt& receipt() const { return receipt_; }

 private:
  Time time_{};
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
    Received<T, Time> batch;
    return batch.pull(*edge_) ? std::optional(std::move(batch)) : std::nullopt;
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
    explicit Iterator(InputPort& port) : edge_(port.edge_), pulled_(batch_.pull(*edge_)) {}
    Received<T, Time>& operator*() { return batch_; }
    void operator++() { pulled_ = batch_.pull(*edge_); }
    bool operator==(std::default_sentinel_t /*end*/) const { return !pulled_; }

   private:
    detail::Edge* edge_;
    Received<T, Time> batch_;
    bool pulled_;
  };
  Iterator begin() { return Iterator(*this); }
  std::default_sentinel_t end() { return {}; }

  /// @private For the runtime.
  [[nodiscard]] detail::Edge& edge() const { return *edge_; }

 private:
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
      const auto items = std::ranges::begin(records);
      if constexpr (std::ranges::contiguous_range<Range> &&
                    std::same_as<std::ranges::range_value_t<Range>, T>) {
        port_->put_parts(
            std::ranges::size(records), [&](T* to, std::size_t first, std::size_t part) {
              std::memcpy(static_cast<void*>(to), std::to_address(items) + first, part * sizeof(T));
            });
      } else {
        give_each(std::ranges::size(records), [&](std::size_t i) -> decltype(auto) {
          return items[static_cast<std::ranges::range_difference_t<Range>>(i)];
        });
      }
    } else {
      for (auto&& record : records) {
        port_->put(std::forward<decltype(record)>(record));
      }
    }
  }

  /// @private For the runtime: sends the flat records `make(i)` for each `i` below `count`.
  template <std::invocable<std::size_t> Make>
  [[gnu::always_inline]] void give_each(std::size_t count, Make&& make) {
    port_->move_to(time_);
    port_->put_parts(count, [&](T* __restrict to, std::size_t first, std::size_t part) {
      for (std::size_t i = 0; i < part; ++i) {
        ::new (to + i) T(make(first + i));
      }
    });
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
class OutputPort final : private detail::OutputCore {
 public:
  /// A session at the capability's time. It must be one of this output.
  Session<T, Time> at(const Capability<Time>& capability) {
    if (detail::CapabilityAccess::output_of(capability) != this) [[unlikely]] {
      fail_capability(static_cast<bool>(capability));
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
    check_allowed(batch.receipt(), detail::encode(batch.time()).data(),
                  detail::encode(time).data());
    return detail::CapabilityAccess::make<Time>(*this, time);
  }

  /// Whether the operator's outputs are out of credit. It should then return; it is run again when
  /// they have some.
  [[nodiscard]] bool throttled() const { return owner().blocked(); }
  /// Runs this operator again, at once or by a timer.
  [[nodiscard]] const Activator& activator() const { return owner().activator; }

  /// @private For the runtime. The caller hands it to its operator.
  static OutputPort& make(detail::Operator& owner, detail::Location location) {
    return *new OutputPort(owner, location);
  }
  /// @private For the runtime.
  [[nodiscard]] detail::OutputCore& core() { return *this; }

 private:
  friend class Session<T, Time>;

  OutputPort(detail::Operator& owner, detail::Location location) : OutputCore(owner, location) {
    use(filler_, time_.data());
  }

  template <Record U>
  Time earliest(const Received<U, Time>& batch) const {
    auto words = detail::encode(batch.time());
    OutputCore::earliest(batch.receipt(), words.data());
    return detail::decode<Time>(words.data());
  }

  void move_to(const Time& time) {
    if (time != detail::decode<Time>(time_.data())) [[unlikely]] {
      flush();
      time_ = detail::encode(time);
    }
  }
  template <class... Args>
  [[gnu::always_inline]] void put(Args&&... args) {
    detail::append<T>(filler_.own_cursors(), Renew{*this}, std::forward<Args>(args)...);
  }
  /// Appends flat records by `write(to, first, count)`, with one look at the room for as many as
  /// fit.
  template <class Write>
  [[gnu::always_inline]] void put_parts(std::size_t count, Write&& write) {
    for (std::size_t first = 0; first != count;) {
      if (filler_.array.at == filler_.array.end) [[unlikely]] {
        renew(nullptr);
      }
      const std::span<T> room = filler_.template room<T>();
      const std::size_t part = std::min(count - first, room.size());
      write(room.data(), first, part);
      filler_.template filled<T>(part);
      first += part;
    }
  }

  detail::TimeWords<Time> time_ = detail::encode(Time{});
  detail::Filler<T> filler_;
};

}  // namespace millrace
