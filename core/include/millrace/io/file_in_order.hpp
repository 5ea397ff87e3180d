// One file, pipe or socket that is read from its start to its end, and never waited for.
//
// A file that is followed has no end. When its path leads to another file that has begun to fill,
// its writer has moved on: the rest of the old one is read, and then the new one. When the bytes
// that were read last are no longer there, it was cut short in place, and is read anew.
#pragma once

#include <millrace/io/descriptor_watch.hpp>
#include <millrace/io/text_plan.hpp>

#include <array>
#include <deque>

namespace millrace::detail {

/// It belongs to one thread.
class FileInOrder {
 public:
  enum class Status : std::uint8_t {
    more,
    waiting,  ///< The activator is called when it is worth another try.
    ended,
    restarted,  ///< A followed file has ended, and what comes next is another's start.
    cut,        ///< The same, but it may have ended in the middle of a record.
    stopped,
  };

  /// `file` must outlive it.
  FileInOrder(const TextFile& file, bool follows, std::optional<StopSignal> stop);

  /// Adds to `filled` what it has put into `room`.
  Status read(std::span<char> room, std::size_t& filled, const Activator& own);

  // For checkpoints, of a regular file.

  /// Tells a file from its successors: its number, and a hash of the bytes before some offset.
  struct Identity {
    std::uint64_t inode = 0;
    std::uint64_t hash = 0;
  };
  /// Of the next byte, in the file that it reads now.
  [[nodiscard]] std::uint64_t offset() const { return position_ - file_.base; }
  void seek(std::uint64_t offset);
  std::size_t read_at(std::span<char> room, std::uint64_t position) const;
  [[nodiscard]] Identity identity(std::uint64_t offset) const;
  /// Opens the file that had this identity at `offset`, under any name in the same folder.
  bool find_again(const Identity& wanted, std::uint64_t offset);

 private:
  static constexpr std::size_t kRememberedBytes = 64;

  Status read_pipe(std::span<char> room, std::size_t& filled, const Activator& own);
  Status follow(std::span<char> room, std::size_t& filled, const Activator& own);
  void note_successor();
  void note_stop();

  const TextFile& file_;
  OpenFile opened_;
  std::optional<StopSignal> stop_;
  kit::DescriptorWatch watch_;
  bool follows_;
  std::uint64_t position_;
  std::optional<std::uint64_t> left_before_stop_;
  std::deque<OpenFile> successors_;
  std::string last_read_;
  Clock::time_point next_look_;
};

/// For a file that was cut short: says that `rest` is dropped, unless it is empty.
void warn_of_cut(std::string_view file, std::string_view rest);

/// Throws unless the source has one file to follow.
void check_followable(const TextPlan& plan);

}  // namespace millrace::detail
