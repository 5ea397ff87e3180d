// The bytes of a log, version 1. None of this may change: see docs/checkpoint-format.md.
#pragma once

#include <millrace/containers/hash.hpp>

#include "capture/format.hpp"

namespace millrace::detail {

enum LogKind : std::uint32_t {  // NOLINT(performance-enum-size): it is stored.
  kLoggedRecords = 1,
  kLoggedErasures = 2,
  kLoggedSections = 3,
};

/// The start of an entry. A time and then the body follow it, each padded to 8 bytes.
struct LogHead {
  [[nodiscard]] std::uint64_t body_at() const { return sizeof(LogHead) + padded(time_bytes); }
  [[nodiscard]] std::uint64_t bytes() const { return body_at() + padded(body_bytes); }
  static std::uint64_t padded(std::uint64_t size) { return (size + 7) / 8 * 8; }

  std::uint64_t checksum;
  std::uint32_t kind;
  std::uint32_t count;
  std::uint64_t section;
  std::uint32_t part;
  std::uint32_t series;
  std::uint32_t tag;
  std::uint32_t time_bytes;
  std::uint64_t body_bytes;
};
static_assert(sizeof(LogHead) == 48);

/// With this as the seed of its checksum, an entry matches only where it was written.
inline std::uint64_t log_seed(std::uint64_t log, std::size_t worker, std::uint64_t offset) {
  return log << 48 ^ std::uint64_t{worker} << 38 ^ offset;
}

}  // namespace millrace::detail
