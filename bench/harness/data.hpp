// The workloads' inputs and arithmetic, so that every system does the same work.
// bench/peers/harness/src/data.rs is the same in Rust.
#pragma once

#include <millrace/containers/hash.hpp>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "harness.hpp"

namespace bench {

using millrace::hash;

/// Inputs repeat after this many rounds, so a slow system can run a fraction of the rounds and
/// still be checked.
inline constexpr u64 period = 100;
/// Text comes in pieces, as it does from a file. They are called lines, since each ends in a
/// newline.
inline constexpr u64 words_per_line = 1000;
/// The open-loop workload notes the latency of one record in this many.
inline constexpr u64 latency_sample = 1024;

/// A random number that depends only on `index`.
inline u64 draw(u64 index) { return hash(hash(hash(index + 1))); }

/// The first of the `records` consecutive numbers that a worker sends in a round.
inline u64 first_record(u64 round, u64 worker, u64 workers, u64 records) {
  return (round % period * workers + worker) * records;
}

/// The maps of `chain`. Neighbours use exclusive-or and addition, so no two fold into one.
template <int Stage>
inline constexpr auto chain_map =
    [](u64 x) { return Stage % 2 == 0 ? x ^ (x >> (Stage + 3)) : x + (x << (Stage + 4)); };

/// The filter of `chain`. It keeps three records in four, unpredictably.
inline constexpr auto chain_keeps = [](u64 x) { return (x & 3) != 0; };

/// The sum of what `chain` makes of `count` records from `first`, as one loop.
inline u64 chain_sum(u64 first, u64 count) {
  u64 total = 0;
  for (u64 record = first; record < first + count; ++record) {
    u64 x = chain_map<3>(chain_map<2>(chain_map<1>(chain_map<0>(record))));
    x = chain_map<7>(chain_map<6>(chain_map<5>(chain_map<4>(x))));
    total += chain_keeps(x) ? x : 0;
  }
  return total;
}

/// Where the second exchange of `two-hops` sends a record, whichever worker the first chose.
inline u64 second_route(u64 x) { return hash(hash(x)); }

/// A record of `loop`. Its trail is the sum of the keys that it was routed by.
struct Walker {
  u64 key;
  u64 trail;
};

inline Walker next_lap(Walker walker) { return {hash(walker.key + 1), walker.trail + walker.key}; }

/// The key, below `keys`, of a worker's event at `time` in `windows`.
inline u64 event_key(u64 time, u64 worker, u64 workers, u64 keys) {
  return (draw(time * workers + worker) >> 32) * keys >> 32;
}

/// What one result of `windows` adds to the checksum. Partial counts do not add up to the same.
inline u64 window_checksum(u64 start, u64 key, u64 count) {
  return hash(hash(hash(start) + key) + count);
}

inline u64 sum(std::span<const u64> values) {
  return std::accumulate(values.begin(), values.end(), u64{0});
}

/// One worker's text: `records` words, drawn from `keys` spellings. A word's
/// frequency falls with its rank as in Zipf's law, and rare words are longer.
std::string generate_text(const Args& args, u64 worker);

/// The text of every worker, one after the other.
std::string generate_all_text(const Args& args);

std::vector<std::string_view> split_lines(std::string_view text);

}  // namespace bench
