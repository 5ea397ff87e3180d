// Subscribes to a named stream from a program that has no dataflow.
#pragma once

#include <millrace/shm/streams/raw.hpp>

namespace millrace {

template <PortableRecord T>
class Reader;

/// Records of one time, read where their publisher wrote them, as a range of `View<T>`.
///
/// Deliveries may be released in any order, on their reader's thread. The publisher can get one
/// queue's length ahead of the oldest that is held, so copy what must be kept for long.
template <PortableRecord T>
class Delivery {
 public:
  /// Holds no records.
  Delivery() = default;
  /// Leaves `other` without records.
  Delivery(Delivery&& other) noexcept
      : raw_(std::exchange(other.raw_, {})), records_(std::exchange(other.records_, {})) {}
  /// Releases the records that it held.
  Delivery& operator=(Delivery other) noexcept {
    std::swap(raw_, other.raw_);
    std::swap(records_, other.records_);
    return *this;
  }
  /// Releases its records.
  ~Delivery() { release(); }

  /// Whether it holds records. If so, it holds at least one.
  explicit operator bool() const { return raw_.lane != nullptr; }
  /// The time of all its records.
  [[nodiscard]] Epoch time() const { return raw_.time; }
  /// How many records it holds.
  [[nodiscard]] std::size_t size() const { return records_.size(); }
  /// A view of one record, valid until the release.
  decltype(auto) operator[](std::size_t index) const { return records_[index]; }
  /// The first of its records.
  [[nodiscard]] auto begin() const { return records_.begin(); }
  /// The end of its records.
  [[nodiscard]] auto end() const { return records_.end(); }

  /// Gives the memory back to the publisher, as the destructor does.
  void release() noexcept {
    if (raw_.lane != nullptr) {
      detail::release(raw_);
      raw_.lane = nullptr;
      records_ = {};
    }
  }

 private:
  friend class Reader<T>;
  explicit Delivery(const detail::RawDelivery& raw)
      : raw_(raw), records_(detail::records_of<T>(raw.batch)) {}

  detail::RawDelivery raw_;
  detail::Records<T> records_;
};

/// Receives the records of a named stream, in order for each publishing worker.
///
/// It belongs to one thread at a time. If a publisher dies, calls that receive or wait give all
/// that it sent and then throw `Error`. They also throw if the stream's memory is damaged.
template <PortableRecord T>
class Reader {
 public:
  /// Attaches, without waiting for a publisher. Throws `Error` if the stream has another type.
  explicit Reader(std::string_view name, const SubscribeOptions& options = {})
      : raw_(name, detail::record_type<T>(), options) {}

  /// The next records, or none once the stream has ended.
  [[nodiscard]] Delivery<T> receive() { return receive_for(detail::kForever); }
  /// The same, or none if there are none now.
  [[nodiscard]] Delivery<T> try_receive() { return receive_for({}); }
  /// The same, or none if there are none within `timeout`.
  [[nodiscard]] Delivery<T> receive_for(std::chrono::nanoseconds timeout) {
    return Delivery<T>(raw_.receive(timeout));
  }

  /// Waits until there are records to receive, the frontier moves or the stream has ended.
  void wait() { raw_.wait(detail::kForever); }
  /// The same, or false after `timeout`.
  bool wait_for(std::chrono::nanoseconds timeout) { return raw_.wait(timeout); }

  /// The earliest time that may still be received. Only calls that receive or wait move it.
  [[nodiscard]] Epoch frontier() const { return raw_.frontier(); }
  /// Whether every publisher has closed the stream, and all its records have been received.
  [[nodiscard]] bool ended() const { return raw_.ended(); }
  /// The time at which this subscriber came in, and what it missed.
  [[nodiscard]] StreamStart start() const { return raw_.start(); }

  /// With `SubscribeOptions::acknowledges`: all records before `time` are safe, and a successor
  /// starts there. It must not be past `frontier()`. At the end, that gives up the subscription.
  void acknowledge(Epoch time) { raw_.acknowledge(time); }

  /// A descriptor for `epoll` or `poll`. When it is readable, call `try_receive` until that gives
  /// nothing. Do not read or close it. The first call starts a thread.
  [[nodiscard]] int descriptor() { return raw_.descriptor(); }

 private:
  detail::RawReader raw_;
};

}  // namespace millrace
