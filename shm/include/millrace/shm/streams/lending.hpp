// A subscriber for programs that keep batches as long as they like, and drop them on any thread.
//
// A batch stays where its publisher wrote it for as long as that takes at most half of a lane's
// buffers; further ones are copies. Small batches of one time that wait together become one.
#pragma once

#include <millrace/shm/streams/raw.hpp>

namespace millrace::detail {

/// It belongs to one thread at a time, and what it lends may outlive it.
class LendingReader {
 public:
  struct Lent {
    RawBatch batch;
    Epoch time = 0;
    std::shared_ptr<const void> owner;  // Keeps the batch. It is null if there was none.
  };

  LendingReader(std::string_view name, const SubscribeOptions& options);
  LendingReader(const LendingReader&) = delete;
  LendingReader& operator=(const LendingReader&) = delete;
  ~LendingReader();

  /// The next batch. It returns without one when the frontier moves, at the end, and after
  /// `timeout`.
  Lent receive(Timeout timeout);
  /// Null if no publisher has attached within `timeout`.
  const Schema* schema(Timeout timeout);
  [[nodiscard]] Epoch frontier() const;
  [[nodiscard]] bool ended() const;
  [[nodiscard]] StreamStart start() const;
  void acknowledge(Epoch time);

 private:
  struct Pins;
  struct Pin;

  Lent lend(std::span<const RawDelivery> deliveries);

  std::unique_ptr<StreamReader, ReaderDisposer> reader_;
  std::shared_ptr<Pins> pins_;
};

}  // namespace millrace::detail
