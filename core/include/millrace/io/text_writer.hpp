// Lines to a file, a pipe or a socket.
#pragma once

#include <millrace/containers/buffer.hpp>
#include <millrace/dataflow/saved_part.hpp>
#include <millrace/support/hidden.hpp>

#include <string>

namespace millrace::detail {

/// A file or pipe that is written without blocking on a slow reader. It belongs to one thread.
class TextWriter {
 public:
  /// Creates or empties the file, and adds `start`.
  TextWriter(const std::string& path, std::string_view start);
  /// Cuts a regular file back to its first `bytes`, and adds `start`.
  TextWriter(const std::string& path, std::uint64_t bytes, std::string_view start);
  TextWriter(const TextWriter&) = delete;
  TextWriter& operator=(const TextWriter&) = delete;
  ~TextWriter();

  void add(std::string_view text) { pending_ += text; }
  /// Whether enough has been added to be worth a write.
  [[nodiscard]] bool full() const { return pending_.size() >= kBufferBytes; }
  /// Writes what was added. If it returns false, `own` is activated when more can be written.
  bool write(const Activator& own);
  /// What the file holds.
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  /// Some file systems report a failed write only now.
  void close();

 private:
  struct State;
  Hidden<State> state_;
  std::string pending_;
  std::size_t written_ = 0;
  std::uint64_t bytes_ = 0;
};

/// The file of a sink, which worker 0 has. A checkpoint holds its length.
class TextOutput final : public SavedPart {
 public:
  /// With checkpoints it throws unless `path` is a file, and opens that only at `begin`.
  TextOutput(const Operator& owner, const std::string& path, std::string_view start);

  std::optional<TextWriter> file;

 private:
  void save(Saving& saving) override;
  void restore(Notes& notes) override;
  void begin() override;
  /// Of the last bytes before `bytes_`.
  [[nodiscard]] std::uint64_t end_hash() const;

  const Operator& owner_;
  std::string path_;
  std::string start_;
  bool writes_;
  std::uint64_t bytes_ = 0;
  std::uint64_t hash_ = 0;
};

}  // namespace millrace::detail
