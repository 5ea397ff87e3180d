// The two ends of a named stream without their record type: what `Writer`, `Reader` and the shell
// tools are made of. Each belongs to one thread at a time.
#pragma once

#include <millrace/containers/batch.hpp>
#include <millrace/containers/schema.hpp>
#include <millrace/shm/streams/options.hpp>
#include <millrace/support/function_ref.hpp>
#include <millrace/support/hidden.hpp>

#include <exception>
#include <memory>

namespace millrace::detail {

using Timeout = std::chrono::nanoseconds;
inline constexpr Timeout kForever = Timeout::max();

class LaneWriter;
class StreamReader;
struct ReadLane;

/// Throws `Error` unless it can name a stream.
void check_stream_name(std::string_view name);

struct RecordType {
  Schema schema;
  std::size_t alignment = 1;
};

template <PortableRecord T>
RecordType record_type() {
  return {schema_of<T>(), Codec<T>::kAlignment};
}

class RawWriter {
 public:
  RawWriter(std::string_view name, const Schema& schema, const PublishOptions& options);
  RawWriter(const RawWriter&) = delete;
  RawWriter& operator=(const RawWriter&) = delete;
  /// Without `close`, subscribers see the publisher as dead.
  ~RawWriter();

  /// Room for the next batch, which replaces any earlier loan. Null after `timeout`.
  std::byte* loan(std::size_t bytes, Timeout timeout);
  /// The same for a builder, which gets room for more records too.
  BufferSource& buffers();
  /// Has the next request to `buffers` for at most `bytes` succeed at once, or returns false.
  bool prepare(std::size_t bytes, Timeout timeout);
  /// Sends the start of the loan. `time` is not before the frontier.
  void send(Epoch time, std::size_t count, std::size_t bytes);

  /// Says that the next batch's last string is a line that had no line feed.
  void mark_unterminated();

  void advance_to(Epoch time);
  [[nodiscard]] Epoch frontier() const;
  void close();
  void close_or_warn() noexcept;
  /// Whether it is open, in the process that opened it, and no exception is on its way past it.
  [[nodiscard]] bool should_close() const;
  [[nodiscard]] std::size_t subscribers() const;
  /// The stream's own, which for a schema from Arrow may be another than it was given.
  [[nodiscard]] Schema schema() const;
  int descriptor();

 private:
  Hidden<LaneWriter> lane_;
  int exceptions_ = std::uncaught_exceptions();
};

/// A batch that was received and checked. Its lane is null if there was none.
struct RawDelivery {
  RawBatch batch;
  Epoch time = 0;
  ReadLane* lane = nullptr;
  std::uint64_t position = 0;
};

/// Gives the batch's memory back to its publisher.
void release(const RawDelivery& delivery) noexcept;

/// Whether its publisher marked it with `mark_unterminated`.
bool is_unterminated(const RawDelivery& delivery);

/// Detaches a reader once its last batch has been released.
struct ReaderDisposer {
  void operator()(StreamReader* reader) const noexcept;
};

class RawReader {
 public:
  /// Without a type, it takes any stream.
  RawReader(std::string_view name, std::optional<RecordType> type, const SubscribeOptions& options);

  RawDelivery receive(Timeout timeout);
  bool wait(Timeout timeout);
  [[nodiscard]] Epoch frontier() const;
  [[nodiscard]] bool ended() const;
  [[nodiscard]] StreamStart start() const;
  void acknowledge(Epoch time);
  /// Null until a publisher has attached.
  [[nodiscard]] const Schema* schema() const;
  int descriptor();

 private:
  std::unique_ptr<StreamReader, ReaderDisposer> reader_;
};

}  // namespace millrace::detail
