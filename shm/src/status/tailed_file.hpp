// A file that grows in front of its closing text, so that it is well formed after every write,
// however the program ends.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace millrace::detail {

class TailedFile {
 public:
  /// Replaces the file by `head` and `tail`. `flag` is for errors. `tail` must outlive it.
  TailedFile(std::string_view flag, std::string path, std::string_view head, std::string_view tail);
  TailedFile(const TailedFile&) = delete;
  TailedFile& operator=(const TailedFile&) = delete;
  ~TailedFile();

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int descriptor() const { return descriptor_; }

  /// Writes both texts and the tail at `offset`. If it cannot, it ends the file at `offset`, and
  /// returns the `errno`. It allocates nothing.
  [[nodiscard]] int write(std::uint64_t offset, std::string_view first,
                          std::string_view second = {}) const;
  /// Drops all after `offset`, and puts the tail there.
  void end_at(std::uint64_t offset) const;

 private:
  std::string path_;
  std::string_view tail_;
  std::uint64_t size_limit_;
  int descriptor_;
};

}  // namespace millrace::detail
