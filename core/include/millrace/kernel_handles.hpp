// Owners of what the kernel hands out.
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace millrace::detail {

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
