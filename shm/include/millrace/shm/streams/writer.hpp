// Publishes a named stream from a program that has no dataflow.
#pragma once

#include <millrace/containers/filler.hpp>
#include <millrace/shm/streams/raw.hpp>

#include <algorithm>

namespace millrace {

template <PortableRecord T>
class Writer;

namespace detail {

template <PortableRecord T>
RawWriter& raw_writer(Writer<T>& writer) {
  return writer.state_->raw;
}

/// Enough for a batch of this one record: its columns, their table and the gaps between them.
template <Columnar T>
std::size_t room_for(const auto& record) {
  std::array<std::size_t, Codec<T>::kColumns> need{};
  Codec<T>::measure(record, need.data());
  std::size_t bytes = 0;
  for (const std::size_t column : need) {
    bytes += column + 48 + Codec<T>::kAlignment;
  }
  return bytes;
}

}  // namespace detail

/// Sends records to the subscribers of a named stream, building them in shared memory.
///
/// It belongs to one thread at a time. Calls that need room wait while the queue is full, and throw
/// `Error` if the last subscriber has gone, unless the options say to wait for another.
template <PortableRecord T>
class Writer {
 public:
  /// Attaches, without waiting for subscribers: records are held for them. Throws `Error` if the
  /// stream has another record type, or has all its publishers already.
  explicit Writer(std::string_view name, const PublishOptions& options = {})
      : state_(std::make_unique<State>(name, options)) {}

  /// Room for `count` records, to be filled and then sent with `send()`. It holds old bytes. Any
  /// other call that sends or advances time takes an unsent loan back.
  [[nodiscard]] std::span<T> loan(std::size_t count = 1)
    requires detail::Flat<T>
  {
    return loan_for(detail::kForever, count);
  }
  /// The same, or an empty span if there is no room now.
  [[nodiscard]] std::span<T> try_loan(std::size_t count = 1)
    requires detail::Flat<T>
  {
    return loan_for({}, count);
  }
  /// The same, or an empty span if there is no room within `timeout`.
  [[nodiscard]] std::span<T> loan_for(std::chrono::nanoseconds timeout, std::size_t count = 1)
    requires detail::Flat<T>
  {
    flush();
    // A count that would overflow is still over the limit after this.
    std::byte* room = state_->raw.loan(std::min(count, kMaxBufferBytes + 1) * sizeof(T), timeout);
    state_->loaned = room != nullptr ? count : 0;
    return {reinterpret_cast<T*>(room), state_->loaned};
  }
  /// Sends the loan, at `time()`.
  void send()
    requires detail::Flat<T>
  {
    if (state_->loaned == 0) [[unlikely]] {
      detail::fail("there is no loan to send: call loan first, and send each loan once");
    }
    const std::size_t count = std::exchange(state_->loaned, 0);
    state_->raw.send(state_->time, count, count * sizeof(T));
  }

  /// Sends one record, or a view of one, now.
  template <class Value = T>
  void send(const Value& record) {
    static_cast<void>(send_for(detail::kForever, record));
  }
  /// The same, or false if there is no room now.
  template <class Value = T>
  [[nodiscard]] bool try_send(const Value& record) {
    return send_for({}, record);
  }
  /// The same, or false if there is no room within `timeout`.
  template <class Value = T>
  [[nodiscard]] bool send_for(std::chrono::nanoseconds timeout, const Value& record) {
    if constexpr (detail::Flat<T>) {
      const std::span<T> room = loan_for(timeout);
      if (room.empty()) {
        return false;
      }
      ::new (room.data()) T(static_cast<T>(record));
      send();
    } else {
      flush();
      if (!state_->raw.prepare(detail::room_for<T>(record), timeout)) {
        return false;
      }
      give(record);
      flush();
    }
    return true;
  }

  /// Adds a record to a batch, which is sent when it is full, and by any other call that sends or
  /// advances time. Give the record whole, as a view, or as one value for each field.
  template <class... Args>
  void give(Args&&... args) {
    State& state = *state_;
    state.loaned = 0;
    try {
      state.filler.put(
          state.buffers, [&](const detail::Sealed& full) { state.ship(full); },
          std::forward<Args>(args)...);
    } catch (...) {
      if (state.filler.empty()) {
        state.filler.seal();  // `flush` would leave it the room that the next loan gets.
      }
      throw;
    }
  }
  /// Sends what was given. It never waits.
  void flush() { state_->flush(); }

  /// The time of what is sent next. It starts at 0, or where a dead predecessor left off.
  [[nodiscard]] Epoch time() const { return state_->time; }
  /// Completes all times before `time`. It never waits.
  void advance_to(Epoch time) {
    flush();
    state_->raw.advance_to(time);
    state_->time = time;
  }
  /// Ends the stream. It never waits: what is unread stays until it is read. The destructor does
  /// the same, except during an exception, when subscribers see the publisher as dead.
  void close() { state_->close(); }

  /// How many subscribers are attached and alive.
  [[nodiscard]] std::size_t subscribers() const { return state_->raw.subscribers(); }
  /// A descriptor for `epoll` or `poll`. After a call has found no room, it becomes readable when
  /// the call is worth repeating. Do not read or close it. The first call starts a thread.
  [[nodiscard]] int descriptor() { return state_->raw.descriptor(); }

 private:
  friend detail::RawWriter& detail::raw_writer<T>(Writer& writer);

  struct State {
    State(std::string_view name, const PublishOptions& options)
        : raw(name, detail::schema_of<T>(), options) {}
    ~State() {
      if (raw.should_close()) {
        flush();
        raw.close_or_warn();
      }
    }
    void ship(const detail::Sealed& batch) { raw.send(time, batch.count, batch.buffer.size()); }
    void flush() {
      loaned = 0;
      if (!filler.empty()) {
        ship(filler.seal());
      }
    }
    void close() {
      flush();
      raw.close();
    }

    detail::RawWriter raw;
    BufferSource& buffers = raw.buffers();
    Epoch time = raw.frontier();
    std::size_t loaned = 0;
    detail::Filler<T> filler;
  };

  std::unique_ptr<State> state_;
};

}  // namespace millrace
