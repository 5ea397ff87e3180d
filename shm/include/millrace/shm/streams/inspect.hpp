// Looking at named streams from outside, and tidying up after them, for the shell tools.
#pragma once

#include <millrace/shm/streams/raw.hpp>

#include <vector>

namespace millrace::detail {

enum class StreamState : std::uint8_t {
  waiting,  // For a publisher.
  live,
  ended,   // Cleanly, and not yet read by all.
  broken,  // A publisher died.
  unreadable,
};

std::string_view to_string(StreamState state);

struct StreamInfo {
  std::string name;
  StreamState state = StreamState::unreadable;
  std::string problem;  // Why it is unreadable.
  std::string schema;
  std::string fields;          // `Schema::names`.
  bool in_use = false;         // Some live program is attached.
  std::size_t publishers = 0;  // Alive, as are the subscribers.
  std::size_t subscribers = 0;
  std::size_t lanes = 0;
  std::optional<Epoch> frontier;  // None once every publisher has closed.
  std::uint64_t batches = 0;      // Sent, as are the records.
  std::uint64_t records = 0;
  std::uint64_t lag_batches = 0;  // Not yet released by the slowest subscriber, or held for one.
  std::uint64_t memory_bytes = 0;
};

/// The streams that this user can open, by name. It takes no lock, and so delays none of them.
std::vector<StreamInfo> list_streams();

/// Removes the streams that dead programs left, and returns their names. It spares those that are
/// in use, and those that ended cleanly and are still unread.
std::vector<std::string> collect_dead_streams();

/// Throws `Error` if there is no such stream, or if a live program is attached to it.
void remove_stream(std::string_view name);

/// Copies batches out of a stream without subscribing. It never writes to the stream, and misses
/// whatever is overwritten before it looks.
class Peeker {
 public:
  explicit Peeker(std::string_view name, std::string_view unix_group = {});
  Peeker(const Peeker&) = delete;
  Peeker& operator=(const Peeker&) = delete;
  ~Peeker();

  /// Calls `visit` for some of the batches sent since the last call, which were checked. Returns
  /// false once the stream has ended, and throws `Error` if a publisher died.
  bool sample(FunctionRef<void(const Schema&, Epoch, const RawBatch&)> visit);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace millrace::detail
