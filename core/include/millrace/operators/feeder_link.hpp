// What a feeder's thread and its worker share, without the records' type.
#pragma once

#include <millrace/containers/filler.hpp>
#include <millrace/progress/time_domain.hpp>
#include <millrace/scheduling/activator.hpp>
#include <millrace/support/hidden.hpp>

namespace millrace::detail {

/// All but `attach` is for the feeder's thread.
class FeederLink final : public BufferSource {
 public:
  FeederLink();
  ~FeederLink();

  void attach(RemoteActivator worker);
  [[nodiscard]] bool attached() const;
  [[nodiscard]] bool connected() const;

  /// An empty parcel, once there is one.
  Buffer acquire(std::size_t bytes) override;
  /// Whether `acquire` would not wait.
  bool has_spare();
  /// Queues the batch, which may be empty, and the time that the feeder is at after it.
  void post(Sealed batch, std::span<const Word> next_time);
  void close(bool failed);

 private:
  friend class FeederReader;
  struct State;
  Hidden<State> state_;
};

/// The worker's end. Its destruction frees a feeder that waits.
class FeederReader {
 public:
  explicit FeederReader(std::shared_ptr<FeederLink> link) : link_(std::move(link)) {}
  FeederReader(FeederReader&&) noexcept = default;
  ~FeederReader();

  /// Calls `each(batch, next_time)` for queued parcels while it returns true. Returns false once
  /// the feeder is closed and all has been read, and throws if the feeder's thread failed.
  bool read(FunctionRef<bool(const RawBatch&, const Word*)> each);

 private:
  std::shared_ptr<FeederLink> link_;
};

}  // namespace millrace::detail
