// Text to read: a list of files, pipes and sockets, and one line of them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace millrace {
namespace detail {
struct TextPlan;
class TextReader;

/// Set before `main` in a program that has a reader of compressed files.
extern bool reads_compressed_files;
}  // namespace detail

/// How text is read.
struct TextOptions {
  /// Workers take turns at parts of this size, from 1 byte to 1 TiB.
  std::size_t part_bytes = std::size_t{1} << 20;
  /// The longest line or, when reading pieces, the longest word: from 1 byte to 2,000 MiB.
  std::size_t longest_bytes = std::size_t{1} << 30;
};

/// Files of UTF-8 or other ASCII-compatible text, for `Scope::read_lines` and its relatives.
///
/// Make it before `execute`: a bad path then fails at once, and all workers go by the same sizes.
/// Any thread may use it, and copies are the same list.
class TextFiles {
 public:
  /// `-` is standard input, and `/dev/fd/N` is that open descriptor, which may be a socket.
  /// Throws for a path that cannot be read, a folder, and UTF-16, UTF-32 or compressed text. In a
  /// program that calls `read_csv` or `read_json`, gzip and zstd are left to the reader.
  explicit TextFiles(const std::vector<std::string>& paths, const TextOptions& options = {});

  /// The size of all files together; nothing if a pipe or the like is among them.
  [[nodiscard]] std::optional<std::uint64_t> total_bytes() const;
  /// What the workers have read so far, in this process and in those forked from it.
  [[nodiscard]] std::uint64_t bytes_read() const;

  /// @private For the runtime.
  [[nodiscard]] const std::shared_ptr<const detail::TextPlan>& plan() const { return plan_; }

  /// @private For the runtime. They count their bytes as part of this list's.
  [[nodiscard]] std::vector<TextFiles> one_by_one() const;

 private:
  std::shared_ptr<const detail::TextPlan> plan_;
};

/// A line and its place. It is valid only in the call that is given it.
class Line {
 public:
  /// The line without its ending.
  [[nodiscard]] std::string_view text() const { return text_; }
  /// Which of the paths it comes from, counting from 0.
  [[nodiscard]] std::size_t file() const;
  /// Whether its file has no line before it.
  [[nodiscard]] bool first() const;
  /// Its number in its file, from 1. This may read all of the file before it, so it is for reports.
  [[nodiscard]] std::uint64_t number() const;
  /// As in `edges.txt:12`.
  [[nodiscard]] std::string where() const;
  /// Throws an `Error` with the place, `problem` and the start of the line.
  [[noreturn]] void fail(std::string_view problem) const;

 private:
  friend class detail::TextReader;
  explicit Line(detail::TextReader& reader) : reader_(&reader) {}

  detail::TextReader* reader_;
  std::string_view text_;
  std::uint64_t in_part_ = 0;  // Its number in its part, from 1.
};

}  // namespace millrace
