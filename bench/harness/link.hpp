// The workloads between two parties, over any link that carries messages of `Words` words:
//
//   link.send(fill)      calls fill(u64* message) on a message, and sends it
//   link.receive(read)   waits for a message, and calls read(const u64* message)
#pragma once

#include <algorithm>
#include <array>
#include <stdexcept>

#include "data.hpp"

namespace bench {

inline constexpr std::size_t line_words = 8;

/// Calls `body.operator()<Words>()` for the size in `bytes=`, which must be one of `Bytes`.
template <std::size_t... Bytes>
void with_message_size(const Args& args, auto&& body) {
  const u64 bytes = args.number("bytes");
  if (!((bytes == Bytes && (body.template operator()<Bytes / sizeof(u64)>(), true)) || ...)) {
    throw std::runtime_error("no message type of " + args.text("bytes") + " bytes");
  }
}

/// Side 0 writes a message's first cache line, and side 1 answers with each word plus one.
/// The mean comes from one pass and the percentiles from a second, which reads the clock.
template <class Watch = Stopwatch>
Report roundtrip(const Args& args, u64 side, auto& link) {
  const u64 rounds = args.number("rounds");
  const u64 first_clocked = args.number("warmup") + rounds;
  u64 checksum = 0;
  const auto trip = [&](u64 round) {
    std::array<u64, line_words> line{};
    const auto read = [&](const u64* words) { std::copy_n(words, line_words, line.begin()); };
    if (side == 1) link.receive(read);
    link.send([&](u64* words) {
      for (u64 at = 0; at < line_words; ++at) {
        words[at] = 1 + (side == 0 ? round % period + at : line[at]);
      }
    });
    if (side == 0) link.receive(read);
    checksum += sum(line);
  };
  Report report = time_rounds<Watch>(args, trip);
  if (side == 1) {
    for (u64 round = 0; round < rounds; ++round) trip(round);
    return {.allocations = report.allocations};
  }
  report.latencies_ns.resize(rounds);
  for (u64 round = 0; round < rounds; ++round) {
    const Stopwatch watch;
    trip(first_clocked + round);
    report.latencies_ns[round] = watch.ns();
  }
  report.checksum = checksum;
  return report;
}

/// Side 0 writes every word of each message, and side 1 reads them all and keeps the time.
template <std::size_t Words, class Watch = Stopwatch>
Report stream(const Args& args, u64 side, auto& link) {
  if (side == 0) {
    const Report report = time_rounds<Watch>(args, [&](u64 round) {
      link.send([&](u64* words) { std::iota(words, words + Words, round % period); });
    });
    return {.allocations = report.allocations};
  }
  u64 checksum = 0;
  Report report = time_rounds<Watch>(
      args, [&](u64) { link.receive([&](const u64* words) { checksum += sum({words, Words}); }); });
  report.checksum = checksum;
  return report;
}

}  // namespace bench
