// Random dataflows as plain data, and what each of their operators must give.
#pragma once

#include "simulator/random.hpp"

#include <array>
#include <compare>
#include <cstddef>
#include <string>
#include <vector>

namespace simulator {

using millrace::detail::Random;
using U64 = std::uint64_t;

inline constexpr std::size_t kMostLoops = 8;
inline constexpr std::size_t kMostDepth = 2;

/// A time in any scope: the epoch, and a counter for each nested scope. Unused ones are zero.
using Stamp = std::array<U64, kMostDepth + 1>;

struct Item {
  U64 value = 0;
  std::array<std::uint8_t, kMostLoops> rounds{};  // How often it has gone round each loop.
  auto operator<=>(const Item&) const = default;
};

struct Event {
  Stamp time{};
  Item item;
  auto operator<=>(const Event&) const = default;
};

enum class Kind : std::uint8_t {
  input,      // `events`, from an `Input`.
  source,     // `events`, from an operator with a capability and timers.
  transform,  // `transform`, inlined.
  expand,     // The same through a range.
  exchange,
  gather,
  broadcast,  // Followed by a filter that keeps one copy.
  balance,
  concat,
  dawdle,   // Passes one batch on for each run, some after a timer.
  hoard,    // Keeps everything until its time is complete.
  sum,      // One item for each time and key, when the time is complete.
  delay,    // Moves items to the next time.
  join,     // A concat that ignores its second input until the first is ahead.
  reduce,   // Like `sum`, by the keyed operator.
  match,    // A keyed join within each time.
  running,  // Each key's sum so far, by `running` or by a state machine. Like the next three, it
  window,   // is in the outermost scope. This one sums in sliding windows.
  session,
  watermark,  // Windows by an event time that may be later. Only a probe follows it.
  open,       // Starts a nested scope, which `first` enters.
  enter,      // Another stream enters the open scope.
  leave,      // `first` leaves, and the scope ends.
  feedback,   // What the `again` node `first` gives, at the next time.
  again,      // Lets items go round the feedback `second`, a few times each.
  probe,
};

struct Node {
  Kind kind;
  std::size_t depth;  // Of its output.
  std::size_t first = 0;
  std::size_t second = 0;
  U64 salt = 0;  // All that is random about it.
  std::size_t loop = 0;
  std::vector<Event> events;  // Of an input or source, by time.
  std::vector<Event> output;  // The reference's, over all workers.

  [[nodiscard]] U64 hash(const Item& item) const { return Random::mix(item.value ^ salt); }
  [[nodiscard]] U64 key(const Item& item) const { return hash(item) % (1 + salt % 5); }
  /// Of a window; for a session, the gap.
  [[nodiscard]] U64 size() const { return 1 + (salt >> 8) % 3; }
  [[nodiscard]] U64 slide() const { return 1 + (salt >> 16) % size(); }
  [[nodiscard]] U64 event_time(U64 time, const Item& item) const {
    return time + (kind == Kind::watermark ? hash(item) / 8 % 4 : 0);
  }
  /// A join's keys are sparse, or it would square its streams.
  [[nodiscard]] U64 join_key(const Item& item) const { return hash(item) % (4 + salt % 60); }
  /// What a `transform`, `expand` or `again` node makes of an item.
  [[nodiscard]] std::vector<Item> transform(Item item) const;
};

/// Adds an item to a sum.
void add(Item& sum, const Item& item);

struct Plan {
  static Plan draw(Random& random);
  [[nodiscard]] std::string text() const;

  U64 epochs = 0;
  std::vector<Node> nodes;  // Only a feedback refers to a later one.
};

}  // namespace simulator
