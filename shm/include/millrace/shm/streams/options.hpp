// The choices that publishers and subscribers of a named stream have.
#pragma once

#include <millrace/progress/timestamp.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace millrace {

/// What a publisher does when its queue is full and its last subscriber has gone.
enum class WhenDeserted : std::uint8_t {
  fail,  ///< Throw `Error`.
  wait,  ///< Hold what is unread for the next subscriber.
};

/// For `Writer` and `Stream::publish`.
struct PublishOptions {
  /// Nothing is dropped before this many subscribers have attached: 0 to 31. With 0, records that
  /// find no subscriber are dropped.
  std::size_t subscribers = 1;
  /// How many programs publish this stream: 1 to 64. All must state the same number.
  std::size_t publishers = 1;
  /// Which of them this one is, so that a restart resumes its own work. By default, any free one.
  std::optional<std::size_t> index;
  /// What it does when its queue is full and its last subscriber has gone.
  WhenDeserted when_deserted = WhenDeserted::fail;
  /// The room for unread records, for each publishing worker: from 128 KiB to 32 GiB. It is raised
  /// to hold four records.
  std::size_t memory_bytes = std::size_t{1} << 20;
  /// The limit on one loan or one record of variable size: at most 2 GiB.
  std::size_t largest_bytes = std::size_t{16} << 20;
  /// How long it polls for room before it sleeps.
  std::chrono::nanoseconds spin = std::chrono::microseconds(50);
  /// A Unix group, by name or number, whose members may use the stream. Both sides must name it.
  std::string unix_group;
  /// How long attaching waits for a program that is stuck half-way through attaching.
  std::chrono::nanoseconds attach_timeout = std::chrono::seconds(10);
  /// The size of the batches that `Writer::give` fills, up to `largest_bytes`. Larger ones suit a
  /// subscriber that pays much for each, as Python does.
  std::size_t batch_bytes = std::size_t{32} << 10;
};

/// Where a subscriber came in.
struct StreamStart {
  /// It gets every record of this time and of later ones, and none of earlier ones.
  Epoch time = 0;
  /// It missed the times from this one up to, but not including, `time`. Earlier ones were
  /// complete for the last subscriber with the same `id`.
  Epoch missed_from = 0;
};

/// For `Reader` and `Scope::subscribe`.
struct SubscribeOptions {
  /// Tells subscribers apart, so that one that restarts learns what it missed.
  std::string id;
  /// Called once attached; in a dataflow, on every worker, before its first record.
  std::function<void(const StreamStart&)> on_start;
  /// It is an error if some publisher has still not attached after this long.
  std::chrono::nanoseconds publisher_timeout = std::chrono::nanoseconds::max();
  /// How long it polls for news before it sleeps.
  std::chrono::nanoseconds spin = std::chrono::microseconds(50);
  /// As in `PublishOptions`.
  std::string unix_group;
  /// As in `PublishOptions`.
  std::chrono::nanoseconds attach_timeout = std::chrono::seconds(10);
  /// For a `Reader`: publishers keep each record until `acknowledge` has covered it, and a
  /// successor with the same `id` gets it again. A dataflow does that when it takes checkpoints.
  bool acknowledges = false;
};

/// The first time that the stream's publisher number `index` did not complete before it died: where
/// its successor must start. It is 0 if there is no such stream.
[[nodiscard]] Epoch resume_time(std::string_view name, std::size_t index = 0);

}  // namespace millrace
