// The bytes of a capture file, versions 1 and 2. None of this may change: see docs/capture.md.
#pragma once

#include <millrace/capture/file.hpp>

#include <unistd.h>
#include <bit>

namespace millrace::detail {

static_assert(std::endian::native == std::endian::little, "capture files are little-endian");

// As in PNG, the first byte and the line ends show a transfer that took the file for text.
inline constexpr std::string_view kCaptureMagic = "\x89MRC\r\n\x1a\n";
/// The second only adds the names of fields to the header. A part without any has the first.
inline constexpr std::uint32_t kCaptureVersion = 1;
inline constexpr std::uint32_t kNamedCaptureVersion = 2;
inline constexpr std::size_t kPreambleBytes = kCaptureMagic.size() + sizeof(kCaptureVersion);

inline constexpr std::size_t kMaxCaptureParts = std::size_t{1} << 20;
inline constexpr std::size_t kMaxStoredTimeBytes = 512;
inline constexpr std::size_t kMaxFrontierTimes = 4096;

enum class EntryKind : std::uint32_t { header = 1, batch = 2, frontier = 3 };

struct EntryHead {
  std::uint64_t checksum;
  EntryKind kind;
  std::uint32_t count;  // Of records, or of a frontier's times.
  std::uint64_t body_bytes;
};
static_assert(sizeof(EntryHead) == 24);

/// The start of the header's body, before the two texts.
struct HeaderFields {
  std::uint32_t part;
  std::uint32_t parts;
  std::uint32_t time_bytes;
  std::uint32_t time_text_bytes;
};
static_assert(sizeof(HeaderFields) == 16);

/// Of all of `entry` after its checksum field. Chaining shows an entry that is lost or moved.
std::uint64_t entry_checksum(std::span<const std::byte> entry, std::uint64_t previous);

class CaptureFile {
 public:
  CaptureFile() = default;
  CaptureFile(const CaptureFile&) = delete;
  CaptureFile& operator=(const CaptureFile&) = delete;
  ~CaptureFile() {
    if (descriptor >= 0) {
      ::close(descriptor);
    }
  }

  int descriptor = -1;
};

}  // namespace millrace::detail
