// The files of checkpoints. Tests put a disk in its place that fills up, or loses what was not
// synced. Any thread may use it, and every failure throws an `Error` that names the file.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace millrace::detail {

class Disk {
 public:
  static Disk& real();
  virtual ~Disk() = default;

  /// Returns whether it is new. The folder above it must exist.
  virtual bool make_folder(const std::string& path);
  /// At offset 0, it first creates or empties the file.
  virtual void write(const std::string& path, std::uint64_t offset, std::string_view bytes);
  /// Makes a file's bytes durable, or a folder's names.
  virtual void sync(const std::string& path);
  virtual void rename(const std::string& from, const std::string& to);
  virtual void remove(const std::string& path);

  /// The names in a folder, or none if there is no such folder.
  static std::vector<std::string> list(const std::string& folder);
  /// Returns how much of `room` it has filled: less only at the file's end.
  static std::size_t read(const std::string& path, std::uint64_t offset, std::span<char> room);
};

/// The folder that holds `path`.
std::string folder_of(const std::string& path);

}  // namespace millrace::detail
