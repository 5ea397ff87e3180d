// Files and pipes for tests of sources and sinks.
#pragma once

#include "support/groups.hpp"

#include <unistd.h>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace support {

using Strings = std::vector<std::string>;

/// A folder that is removed with all in it.
class Scratch {
 public:
  Scratch() : folder_(std::filesystem::temp_directory_path() / "millrace-sources-XXXXXX") {
    expect(::mkdtemp(folder_.data()) != nullptr);
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  [[nodiscard]] std::string path(const std::string& name) const { return folder_ + '/' + name; }
  std::string write(const std::string& name, std::string_view text) const {
    std::ofstream(path(name), std::ios::binary) << text;
    return path(name);
  }
  [[nodiscard]] std::string read(const std::string& name) const {
    std::ostringstream text;
    text << std::ifstream(path(name), std::ios::binary).rdbuf();
    return text.str();
  }

 private:
  std::string folder_;
};

/// Both ends of a pipe. Worker processes inherit them, so close the writing end before forking.
struct Pipe {
  Pipe() { expect(::pipe(ends) == 0); }
  Pipe(const Pipe&) = delete;
  ~Pipe() {
    close(0);
    close(1);
  }

  [[nodiscard]] std::string path(int end) const { return "/dev/fd/" + std::to_string(ends[end]); }
  void write(std::string_view text) const {
    expect(::write(ends[1], text.data(), text.size()) == static_cast<ssize_t>(text.size()));
  }
  void close(int end) {
    if (ends[end] >= 0) {
      ::close(std::exchange(ends[end], -1));
    }
  }

  int ends[2] = {-1, -1};
};

inline Strings sorted(Strings strings) {
  std::sort(strings.begin(), strings.end());
  return strings;
}

}  // namespace support
