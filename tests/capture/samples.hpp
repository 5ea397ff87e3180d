// Files and records that the tests of capture and its fuzzer share.
#pragma once

#include "capture/format.hpp"
#include "temporary_folder.hpp"

#include <fstream>
#include <sstream>

namespace samples {

struct Reading {
  bool valid;
  std::optional<std::int32_t> level;
  std::variant<std::int16_t, double> value;
  std::array<char, 4> unit;
  bool operator==(const Reading&) const = default;
};

/// The record of data/version-1.mrc. It has every kind of column.
struct Event {
  std::string name;
  std::vector<std::string> tags;
  std::optional<std::string> note;
  std::variant<std::uint8_t, std::string> code;
  Reading reading;
  bool operator==(const Event&) const = default;
};
using EventTime = millrace::Product<std::chrono::milliseconds, std::uint32_t>;

inline std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

inline void write_file(const std::string& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

/// Corrects the checksums of changed bytes, so that the checks behind them are reached.
inline void reseal(std::string& bytes) {
  using namespace millrace::detail;
  std::uint64_t checksum = bytes.size() < kPreambleBytes ? 0 : load<std::uint32_t>(&bytes[8]);
  for (std::size_t at = kPreambleBytes; at + sizeof(EntryHead) <= bytes.size();) {
    const auto head = load<EntryHead>(&bytes[at]);
    if (head.body_bytes > bytes.size() - at - sizeof(head)) {
      return;
    }
    const auto entry = std::as_bytes(std::span(bytes)).subspan(at, sizeof(head) + head.body_bytes);
    checksum = entry_checksum(entry, checksum);
    std::memcpy(&bytes[at], &checksum, sizeof(checksum));
    at += entry.size();
  }
}

}  // namespace samples

/// Reads any bytes as a capture, and aborts if what is accepted is not sound. For libFuzzer.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
