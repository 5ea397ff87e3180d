// Lines to a file, a pipe or a socket.
#pragma once

#include <millrace/containers/buffer.hpp>
#include <millrace/scheduling/activator.hpp>
#include <millrace/support/hidden.hpp>

#include <string>

namespace millrace::detail {

/// A file or pipe that is written without blocking on a slow reader. It belongs to one thread.
class TextWriter {
 public:
  /// Creates or empties the file, and adds `start`.
  TextWriter(const std::string& path, std::string_view start);
  TextWriter(const TextWriter&) = delete;
  TextWriter& operator=(const TextWriter&) = delete;
  ~TextWriter();

  void add(std::string_view text) { pending_ += text; }
  /// Whether enough has been added to be worth a write.
  [[nodiscard]] bool full() const { return pending_.size() >= kBufferBytes; }
  /// Writes what was added. If it returns false, `own` is activated when more can be written.
  bool write(const Activator& own);
  /// Some file systems report a failed write only now.
  void close();

 private:
  struct State;
  Hidden<State> state_;
  std::string pending_;
  std::size_t written_ = 0;
};

}  // namespace millrace::detail
