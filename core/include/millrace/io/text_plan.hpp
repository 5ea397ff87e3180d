// What `TextFiles` found out about its paths. Only the count of bytes read changes afterwards.
#pragma once

#include <millrace/error.hpp>
#include <millrace/io/kernel_handles.hpp>
#include <millrace/io/text_files.hpp>

#include <span>

namespace millrace::detail {

/// How much of a file's start shows its encoding.
inline constexpr std::size_t kHeadBytes = 4096;

enum class Compression : std::uint8_t { none, gzip, zstd };

/// By a file's first four bytes.
Compression compression_of(std::string_view head);

struct TextForm {
  std::size_t mark_bytes = 0;  // Of a UTF-8 byte-order mark.
  bool cr_ends_lines = false;
};

/// Throws unless `head` is the start of ASCII-compatible text.
TextForm examine_head(std::string_view head, const std::string& name);

struct TextFile {
  enum class Kind : std::uint8_t {
    parts,   // Read by all workers, up to `size`.
    whole,   // Read by one worker until it ends. Those in /sys lie about their size.
    stream,  // The same, without seeking, and waiting if need be: also those of size 0.
    spent,   // A stream that an earlier path has named.
  };

  [[nodiscard]] OpenFile open() const;
  /// For one that is read in parts: fills `room`, or throws.
  void read_exactly(const OpenFile& opened, std::span<char> room, std::uint64_t offset) const;

  std::string name;     // The path, unless it is standard input.
  int descriptor = -1;  // If the path names one.
  Kind kind = Kind::stream;
  std::uint64_t base = 0;  // Where the descriptor stood; other offsets count from there.
  std::uint64_t size = 0;
  std::uint64_t stamp = 0;  // A hash of its start and of its time of modification.
  bool sized = true;        // False for a pipe, a socket or a device.
  TextForm form;
};

/// The first part of a file that is worker `index`'s, whatever the sizes of the other files. Files
/// count from standard input, if that is among them: under MPI only worker 0 is sure of it.
std::uint64_t first_own_part(const TextPlan& plan, std::size_t file, std::size_t index,
                             std::size_t peers);

struct TextPlan {
  TextOptions options;
  std::vector<TextFile> files;
  std::size_t input_index = 0;   // Of the first file that is standard input, if any is.
  std::size_t first_reader = 0;  // For a file that was taken out of a list: its place there.
  std::shared_ptr<SharedWord> shared_bytes = std::make_shared<SharedWord>();
  SharedWord& bytes_read = *shared_bytes;
};

}  // namespace millrace::detail
