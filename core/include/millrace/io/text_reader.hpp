// One worker's share of some text files, without types. It belongs to that worker's thread.
//
// A record (a line, or a word) belongs to the part in which it starts, so a worker skips the end of
// its predecessor's last record and reads on past its own part to finish its own.
#pragma once

#include <millrace/io/stop_signal.hpp>
#include <millrace/io/text_files.hpp>
#include <millrace/scheduling/activator.hpp>
#include <millrace/support/hidden.hpp>

namespace millrace::detail {

class Operator;

enum class Cut : std::uint8_t { lines, white_space };

class TextReader {
 public:
  enum class Status : std::uint8_t {
    more,     ///< `text()` holds whole records, or nothing while one is unfinished.
    waiting,  ///< A pipe is empty. The activator is called when that changes.
    ended,
  };

  TextReader(const TextFiles& files, Cut cut, std::size_t index, std::size_t peers,
             std::optional<StopSignal> stop = {}, bool follows = false);
  TextReader(const TextReader&) = delete;
  TextReader& operator=(const TextReader&) = delete;
  ~TextReader();

  /// Makes it a part of the checkpoints of `owner`, which are taken between reads.
  static void keep(const std::shared_ptr<TextReader>& reader, Operator& owner);

  /// Reads once, and never blocks on a pipe.
  Status read(const Activator& activator);
  [[nodiscard]] std::string_view text() const { return text_; }

  template <class Each>
  void for_each_line(Each&& each) {
    while (!text_.empty()) {
      const std::size_t end = cr_ends_lines_ ? text_.find_first_of("\r\n") : text_.find('\n');
      line_.text_ = text_.substr(0, end);
      text_.remove_prefix(std::min(end, text_.size() - 1) + 1);
      if (line_.text_.ends_with('\r')) {
        line_.text_.remove_suffix(1);
      }
      ++line_.in_part_;
      if (line_.text_.size() > longest_bytes_) [[unlikely]] {
        fail_too_long();
      }
      each(std::as_const(line_));
    }
  }

 private:
  friend class millrace::Line;
  struct State;
  class Saved;

  [[noreturn]] void fail_too_long() const;

  Hidden<State> state_;
  std::string_view text_;
  Line line_{*this};
  std::size_t longest_bytes_;
  bool cr_ends_lines_ = false;
};

}  // namespace millrace::detail
