// Owners of what the kernel hands out.
#pragma once

#include <sys/types.h>
#include <atomic>
#include <csignal>
#include <cstdint>
#include <utility>

namespace millrace::detail {

/// Puts a placeholder in each of the descriptors 0 to 2 that is closed. It can be neither read nor
/// written, and keeps a file of ours from that number, where the program would print over it.
void occupy_standard_descriptors();
/// As `open`, but never to one of those, and closed by `exec`.
int open_file(const char* path, int flags, mode_t mode = 0);

/// Writing to a broken pipe, or past the limit on a file's size, sends the thread a signal that
/// would kill the program. While this exists, such a write only fails.
class WriteSignalsHeld {
 public:
  WriteSignalsHeld();
  WriteSignalsHeld(const WriteSignalsHeld&) = delete;
  WriteSignalsHeld& operator=(const WriteSignalsHeld&) = delete;
  ~WriteSignalsHeld();

 private:
  sigset_t held_{};
  sigset_t before_{};
};

/// Owns a file descriptor, or -1.
class OpenFile {
 public:
  OpenFile() = default;
  explicit OpenFile(int number) : number_(number) {}
  OpenFile(OpenFile&& other) noexcept : number_(other.release()) {}
  OpenFile& operator=(OpenFile other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~OpenFile();

  [[nodiscard]] int get() const { return number_; }
  int release() { return std::exchange(number_, -1); }

 private:
  int number_ = -1;
};

/// A word that processes forked later share.
class SharedWord {
 public:
  SharedWord();
  SharedWord(const SharedWord&) = delete;
  SharedWord& operator=(const SharedWord&) = delete;
  ~SharedWord();

  std::atomic<std::uint64_t>* operator->() const { return word_; }

 private:
  std::atomic<std::uint64_t>* word_;
};

}  // namespace millrace::detail
